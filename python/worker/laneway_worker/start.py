"""Prepares the process, loads the model, and serves it."""

import dataclasses
import faulthandler
import inspect
import os
import signal
import sys
import types
from pathlib import Path
from typing import Any

from .channel import Channel
from .errors import ModelError, describe, log_traceback

LATER_LANE_NICENESS = 10


def _outlast_signals() -> None:
    """A service manager may signal every process at once. The server drains, then ends this one.

    The signals are caught and not ignored, so that the model's own children can be ended by them.
    """
    numbers = [signal.SIGTERM, signal.SIGINT, signal.SIGHUP]

    def set_all(action: Any) -> None:
        for number in numbers:
            signal.signal(number, action)

    set_all(lambda *_: None)
    os.register_at_fork(after_in_child=lambda: set_all(signal.SIG_DFL))


def _takes_options(model_class: type) -> bool:
    """A dataclass's own fields, and the arguments of torch.nn.Module, are no place for them."""
    owner = next(each for each in model_class.__mro__ if "__init__" in vars(each))
    if owner.__module__.partition(".")[0] in ("builtins", "torch"):
        return False
    names = list(inspect.signature(vars(owner)["__init__"]).parameters)[1:]
    return names[:1] == ["options"] if dataclasses.is_dataclass(model_class) else bool(names)


def _run_file(file: str, package: str = "") -> types.ModuleType:
    """Runs the file as a module, from its source, so that no stale bytecode can stand for it."""
    sys.argv = [file]
    sys.path[0] = str(Path(file).parent)
    # Under its own name, if that is free, a process that the model spawns can import it too.
    name = Path(file).stem
    if name in sys.modules or not name.isidentifier():
        name = "laneway_model"
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = file
    module.__package__ = package
    exec(compile(Path(file).read_bytes(), file, "exec", dont_inherit=True), vars(module))
    return module


def _load(file: str, options: dict[str, str]) -> Any:
    model_class = getattr(_run_file(file), "Model", None)
    if not isinstance(model_class, type):
        raise ModelError("it has no class named Model")
    return model_class(options) if _takes_options(model_class) else model_class()


def main() -> None:
    library, file = sys.argv[1:]
    channel = Channel(library)
    setup = channel.setup
    faulthandler.enable()
    _outlast_signals()
    if not setup["urgent"]:
        os.nice(LATER_LANE_NICENESS)
    try:
        # These need NumPy, whose absence the server should hear of.
        if "triton" in setup:
            from .triton.loading import load

            declared, serve = load(channel, file, _run_file)
        else:
            from .declaration import declare
            from .runner import Runner

            model = _load(file, {**setup["options"], "device": setup["device"]})
            declared = declare(model, setup)
            serve = Runner(channel, model, declared, file).serve
    except ModelError as error:
        channel.refuse(f"{file}: {error}")
        sys.exit(1)
    except (Exception, SystemExit) as error:
        log_traceback(error, setup["name"])
        where = f" (the interpreter is {sys.executable}; the key `python` names another)"
        if isinstance(error, ImportError) and error.name == "triton_python_backend_utils":
            where = " (serve a model that was written for Triton with --model-repository)"
        channel.refuse(describe(error, file) + (where if isinstance(error, ImportError) else ""))
        sys.exit(1)
    channel.report(declared.report())
    serve()
