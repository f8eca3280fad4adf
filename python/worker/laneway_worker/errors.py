"""Says what went wrong in a model: briefly for the client, and in full for the log."""

import sys
import traceback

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
    log("".join(traceback.format_exception(error)), model)


def log(text: str, model: str) -> None:
    """Each line begins with the model's name, since a client's text may be in it."""
    lines = text.rstrip("\n").split("\n")
    shown = ("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line) for line in lines)
    sys.stderr.write("".join(f"model {model} | {line}\n" for line in shown))
