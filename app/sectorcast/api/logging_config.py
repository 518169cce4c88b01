"""Logging configuration: one JSON object per line, or text on a terminal."""

import logging
import sys
from contextvars import ContextVar
from typing import Any

from sectorcast.settings import Settings

current_request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


class _RequestIdFilter(logging.Filter):
    def filter(self, record: logging.LogRecord) -> bool:
        request_id = current_request_id.get()
        record.request_id = request_id
        record.tag = f" [{request_id}]" if request_id else ""
        return True


def build_log_config(settings: Settings) -> dict[str, Any]:
    """The argument of `logging.config.dictConfig`."""
    json_formatter = {
        "()": "pythonjsonlogger.json.JsonFormatter",
        "fmt": "%(levelname)s %(name)s %(process)s %(message)s",
        "rename_fields": {"levelname": "level", "name": "logger", "exc_info": "exception"},
        "timestamp": "time",
        "reserved_attrs": [*vars(logging.makeLogRecord({})), "tag", "color_message"],
    }
    text_formatter = {"format": "%(asctime)s %(levelname)-7s %(message)s%(tag)s"}
    use_text = settings.log_format == "text" or (settings.log_format == "auto" and sys.stderr.isatty())
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "filters": {"request": {"()": _RequestIdFilter}},
        "formatters": {"line": text_formatter if use_text else json_formatter},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "line", "filters": ["request"]}},
        "root": {"handlers": ["stderr"], "level": "WARNING"},
        "loggers": {name: {"level": settings.log_level.upper()} for name in ("sectorcast", "uvicorn")},
    }
