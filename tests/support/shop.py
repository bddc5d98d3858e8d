"""An image server on localhost that misbehaves as shops do."""

import threading
import time
from collections import Counter
from contextlib import suppress
from email.utils import formatdate, parsedate_to_datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from zlib import crc32

from tests.support.helpers import IMAGES

PHOTO = (IMAGES / "t-shirt.jpg").read_bytes()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        self.server.connections += 1
        with suppress(OSError):
            super().handle()

    def answer(self, status=200, body=b"", length=None, **headers):
        self.send_response(status)
        self.send_header("Content-Length", len(body) if length is None else length)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def answer_file(self, body, query):
        """With an ETag, unless the query has `validator=date` or `validator=none`."""
        if (kind := query.get("validator", "tag")) == "tag":
            validator = {"ETag": f'"{crc32(body):x}"'}
            unchanged = self.headers["If-None-Match"] == validator["ETag"]
        else:
            validator = {"Last_Modified": formatdate(self.server.modified, usegmt=True)}
            since = self.headers["If-Modified-Since"]
            unchanged = since and parsedate_to_datetime(since).timestamp() >= self.server.modified
        self.server.statuses.append(304 if unchanged else 200)
        if unchanged:
            self.answer(304, **validator)
        else:
            self.answer(body=body, **({} if kind == "none" else validator))

    def drip(self, chunk, pause):
        self.close_connection = True
        while not self.server.closing.wait(pause):
            self.wfile.write(chunk)

    def do_GET(self):
        url, server = urlsplit(self.path), self.server
        name, query = unquote(url.path[1:]), dict(parse_qsl(url.query))
        server.requests.append((time.monotonic(), self.path, self.headers))
        server.visits[self.path] += 1
        if name in server.files:
            # Decoders ignore what follows an image, so each copy is the same photo in new bytes.
            self.answer_file(server.files[name] + query.get("copy", "").encode(), query)
        elif name.isdigit():
            self.answer(int(name))
        elif name == "busy" and server.visits[self.path] == 1:
            self.answer(int(query.get("status", 429)), Retry_After=query.get("wait", "1"))
        elif name == "busy":
            self.answer(body=server.files["t-shirt.jpg"])
        elif name == "redirect":
            self.answer(302, Location=query.get("to", server.moved_to or self.path))
        elif name == "page":
            self.answer(body=b"<!DOCTYPE html><title>Sold out</title>", Content_Type="image/jpeg")
        elif name == "half":
            self.answer(body=PHOTO[: len(PHOTO) // 2])
        elif name == "cut":
            self.answer(body=PHOTO[:1000], length=len(PHOTO))
            self.close_connection = True
        elif name == "drip":
            self.answer(length=len(PHOTO))
            self.drip(b"x", 0.1)
        elif name == "drip-headers":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nServer: ")
            self.drip(b"x", 0.1)
        elif name == "endless":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n")
            self.drip(b"x" * 65536, 0)
        else:
            self.answer(404)


class Shop(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, host="127.0.0.1"):
        super().__init__((host, 0), Handler)
        self.url = f"http://{host}:{self.server_port}"
        self.files = {path.name: path.read_bytes() for path in IMAGES.iterdir()}
        self.requests, self.visits, self.connections = [], Counter(), 0
        self.statuses, self.modified, self.moved_to = [], int(time.time()) - 3600, ""
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()
