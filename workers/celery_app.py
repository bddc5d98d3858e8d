"""Celery, set up to deliver the ledger's tickets: each one runs the stage's task once."""

from collections.abc import Callable
from typing import Any

from celery import Celery
from kombu import Exchange, Queue
from redis.connection import parse_url

from hangtag.shared.ledger.client import SOCKET_SECONDS, Stage, key


def celery_app(stage: Stage, redis_url: str, task: Callable[[], None]) -> Any:
    where: dict[str, Any] = parse_url(redis_url)  # type: ignore[no-untyped-call]
    # Left to itself, Celery would not check the server's certificate.
    tls = {"ssl_cert_reqs": "required"} | {k: v for k, v in where.items() if k.startswith("ssl_")}
    app = Celery("hangtag")
    app.set_default()  # the pool's threads look tasks up there
    app.conf.update(
        # Unlike broker_url, this is not overridden by the CELERY_BROKER_URL of another program.
        broker_read_url=redis_url.partition("?")[0].replace("rediss:", "redis:", 1),
        broker_write_url=redis_url.partition("?")[0].replace("rediss:", "redis:", 1),
        broker_use_ssl=tls if redis_url.startswith("rediss:") else None,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_channel_error_retry=True,
        broker_transport_options={
            # The ledger's leases do the redelivering. Celery's own copy of each message would
            # be a write, which ends the worker when Redis is full.
            "ack_emulation": False,
            "socket_timeout": SOCKET_SECONDS,
            "socket_connect_timeout": SOCKET_SECONDS,
            "socket_keepalive": True,
        },
        accept_content=["json"],
        task_queues=[Queue(key(stage), Exchange(""), key(stage), no_declare=True)],
        task_default_queue=key(stage),
        task_acks_late=True,
        task_ignore_result=True,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
    )
    app.task(name=f"hangtag.{stage}", shared=False)(task)
    return app
