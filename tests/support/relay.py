"""An address on localhost in front of a server, as a load balancer or a name in DNS is."""

import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

from tools.servers import wait_for

DENIED = b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"
REFUSAL = b"HTTP/1.1 403 Forbidden\r\nConnection: close\r\nContent-Length: %d\r\n\r\n" % len(DENIED)


class Handler(BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.port)) as behind:
            for end in (self.request, behind):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self.answers, args=[behind], daemon=True).start()
            refused = False
            while data := self.request.recv(65536):
                if self.server.refused and self.server.refused in data:
                    refused = True
                    self.request.sendall(REFUSAL + DENIED)
                if not refused:
                    behind.sendall(self.server.on_request(data))
            behind.shutdown(socket.SHUT_RDWR)

    def answers(self, behind):
        with suppress(OSError):
            while data := self.server.on_answer(behind.recv(65536)):
                self.request.sendall(data)
        with suppress(OSError):
            self.request.shutdown(socket.SHUT_RDWR)


class Relay(ThreadingTCPServer):
    """New connections go to `port`. A request that holds `refused` gets S3's 403."""

    daemon_threads, request_queue_size = True, 256

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), Handler)
        self.port, self.refused = port, None
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.on_request = self.on_answer = lambda data: data
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def s3_through(relay):
    return dict.fromkeys(("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"), f"http://{relay.address}")


def follow(replica, primary):
    primary.client.config_set("repl-diskless-sync-delay", 0)
    replica.client.replicaof("127.0.0.1", primary.port)
    wait_for(lambda: replica.client.info("replication")["master_link_status"] == "up")


def fail_over(old, new):
    """The old primary keeps its clients, and answers their writes with READONLY."""
    new.client.replicaof("NO", "ONE")
    follow(old, new)
