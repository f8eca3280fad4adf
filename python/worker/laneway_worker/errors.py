"""Says what went wrong in a model: briefly for the client, and in full for the log."""

import json
import os
import sys
import traceback
from datetime import datetime, timezone

from .channel import Code


class ModelError(Exception):
    """A mistake that Laneway has found in a model, and so one with no traceback worth showing."""

    def __init__(self, cause: str, code: Code = Code.INTERNAL) -> None:
        super().__init__(cause)
        self.code = code


def describe(error: BaseException, file: str) -> str:
    """Its type and text, and the line of the model's file that led to it."""
    text = f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError) and str(error.filename).endswith(".py"):
        return f"{error.filename}:{error.lineno}: {type(error).__name__}: {error.msg}"
    lines = [
        line
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_code.co_filename == file
    ]
    return f"{file}:{lines[-1]}: {text}" if lines else f"{file}: {text}"


def log_traceback(error: BaseException, model: str) -> None:
    log("".join(traceback.format_exception(error)), model, "error")


def log(text: str, model: str, level: str) -> None:
    """Writes in the server's form. A client's text may be in it, and must not pass for a record."""
    if os.environ.get("LANEWAY_LOG") == "json":
        time = datetime.now(timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        record = {"time": time, "level": level, "message": f"model {model} | {text.rstrip()}"}
        sys.stderr.write(json.dumps(record, separators=(",", ":")) + "\n")
        return
    lines = text.rstrip("\n").split("\n")
    shown = ("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line) for line in lines)
    sys.stderr.write("".join(f"model {model} | {line}\n" for line in shown))
