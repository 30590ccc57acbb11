"""Log lines, on standard error."""

import json
import logging
from dataclasses import dataclass
from datetime import UTC, datetime

LEVELS = {"debug": logging.DEBUG, "info": logging.INFO, "warn": logging.WARNING, "error": logging.ERROR}
FORMATS = ("text", "logfmt", "json")


@dataclass(frozen=True)
class LogSettings:
    level: str = "info"
    format: str = "text"


class _Formatter(logging.Formatter):
    def __init__(self, settings: LogSettings) -> None:
        super().__init__()
        self.settings = settings

    def format(self, record: logging.LogRecord) -> str:
        level = "warn" if record.levelno == logging.WARNING else record.levelname.lower()
        message = record.getMessage()
        if self.settings.format == "text":
            return message if level == "info" else f"{level}: {message}"
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        if self.settings.format == "json":
            return json.dumps({"time": time, "level": level, "msg": message})
        return f"time={time} level={level} msg={json.dumps(message, ensure_ascii=False)}"


def configure(settings: LogSettings) -> None:
    """Send our own log lines to standard error, and drop all others.

    A library's lines and warnings can quote a path, a header or a row.
    """
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(settings))
    ours = logging.getLogger("mmc_exporter")
    ours.handlers = [handler]
    ours.setLevel(LEVELS[settings.level])
    logging.getLogger().handlers = [logging.NullHandler()]
    logging.captureWarnings(True)


def current() -> LogSettings:
    """The settings in use, for a child process to follow."""
    formatters = (handler.formatter for handler in logging.getLogger("mmc_exporter").handlers)
    return next((formatter.settings for formatter in formatters if isinstance(formatter, _Formatter)), LogSettings())
