"""Workers' logs: one JSON object a line, without credentials or query strings."""

import logging
import re
import sys
from datetime import UTC, datetime

import msgspec

_USERINFO = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"\?[^\s\"'=?]+=[^\s\"']*")


def redacted(text: str) -> str:
    return _QUERY.sub("?...", _USERINFO.sub("", text))


class JsonFormatter(logging.Formatter):
    """Values logged as `extra={"fields": {...}}` become keys of their own."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        clean = {name: redacted(v) if isinstance(v, str) else v for name, v in entry.items()}
        return msgspec.json.encode(clean).decode()


def log_as_json() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonFormatter())
    logging.getLogger("hangtag").handlers.clear()
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
