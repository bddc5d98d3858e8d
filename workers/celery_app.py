"""The Celery app, as in `celery -A hangtag.workers.celery_app inspect ping`."""

from typing import Any

from celery import Celery, bootsteps
from kombu import Exchange, Queue
from redis.connection import parse_url

from hangtag.shared.ledger.client import SOCKET_SECONDS, Stage, key
from hangtag.shared.settings import Settings

STAGE_TASKS: dict[Stage, str] = {"gpu": "hangtag.detect_garments", "cpu": "hangtag.build_records"}
ENQUEUE_TASK, ENQUEUE_QUEUE = "hangtag.enqueue", key("enqueue")
RESULT_SECONDS = 600  # a sender collects its answer at once, and the rest would fill Redis


def make_app(redis_url: str, *queues: str) -> Any:
    where: dict[str, Any] = parse_url(redis_url)  # type: ignore[no-untyped-call]
    # Left to itself, Celery would not check the server's certificate.
    tls = {"ssl_cert_reqs": "required"} | {k: v for k, v in where.items() if k.startswith("ssl_")}
    url = redis_url.partition("?")[0].replace("rediss:", "redis:", 1)
    secure = redis_url.startswith("rediss:")
    # Given in these ways, the URL is not overridden by the CELERY_* variables of another program.
    app = Celery("hangtag", backend=url.replace("redis:", "rediss:", secure), set_as_current=False)
    app.conf.update(
        broker_url=url,  # for tools that only show it
        broker_read_url=url,
        broker_write_url=url,
        broker_use_ssl=tls if secure else None,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_channel_error_retry=True,
        broker_transport_options={
            # The ledger's leases do the redelivering. Celery's own copy of each message would
            # be a write, which loses the message when Redis is full.
            "ack_emulation": False,
            "socket_timeout": SOCKET_SECONDS,
            "socket_connect_timeout": SOCKET_SECONDS,
            "socket_keepalive": True,
        },
        redis_backend_use_ssl=tls if secure else None,
        redis_socket_timeout=SOCKET_SECONDS,
        redis_socket_connect_timeout=SOCKET_SECONDS,
        result_expires=RESULT_SECONDS,
        accept_content=["json"],
        task_queues=[Queue(name, Exchange(""), name, no_declare=True) for name in queues],
        task_default_queue=queues[0],
        task_acks_late=True,
        worker_send_task_events=True,
        worker_prefetch_multiplier=1,
        worker_enable_prefetch_count_reduction=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
    )
    return app


class NoWorker(bootsteps.Step):  # type: ignore[misc]
    """A worker of this app would know no task, and would drop every message."""

    def __init__(self, *_: object, **__: object) -> None:
        raise SystemExit("Start workers with `hangtag worker gpu` and `hangtag worker cpu`.")


def __getattr__(name: str) -> Any:
    """`app` is for Celery's tools. It is made on first use, as it reads HANGTAG_REDIS_URL."""
    if name != "app":
        raise AttributeError(name)
    app = globals()["app"] = make_app(Settings.load().redis_url, ENQUEUE_QUEUE)
    app.steps["worker"].add(NoWorker)
    app.set_default()
    return app
