"""Log lines as JSON objects on standard error, so that no text can forge a line."""

import json
import logging
import traceback
from datetime import UTC, datetime

STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "color_message"}


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {
            "time": time.replace("+00:00", "Z"),
            "level": record.levelname.lower(),
            "event": record.getMessage(),
            **{name: value for name, value in vars(record).items() if name not in STANDARD_FIELDS},
            "pid": record.process,
        }
        if record.exc_info and (error := record.exc_info[1]):
            # Without the message, in which a library may quote a row's values.
            line["error"] = type(error).__qualname__
            line["traceback"] = "".join(traceback.format_tb(error.__traceback__))
        return json.dumps(line, default=str, separators=(",", ":"))


def configure_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("service").setLevel(logging.INFO)
    logging.captureWarnings(True)
