"""What a model takes and gives, from its class and its configuration."""

import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, cast

from .channel import MAX_RANK, MAX_TENSORS
from .errors import ModelError
from .tensors import TYPES, Spec

SWITCHES = {"true": True, "on": True, "false": False, "off": False}


@dataclass(frozen=True)
class Declaration:
    inputs: list[Spec]
    outputs: list[Spec]
    rows_independent: bool
    streams: bool
    takes_parameters: bool
    notes: list[str]
    any_output_shapes: bool = False
    max_batch_size: int = 0
    description: str = f"Python {sys.version_info.major}.{sys.version_info.minor}"

    def report(self) -> dict[str, Any]:
        return asdict(self)


def _read_spec(kind: str, name: object, entry: object) -> Spec:
    match entry:
        case [str(datatype), [*shape]] if (
            isinstance(name, str)
            and name.isprintable()
            and name
            and datatype in TYPES
            and len(shape) <= MAX_RANK
            and all(type(size) is int and (0 < size < 2**63 or size == -1) for size in shape)
        ):
            return Spec(name, datatype, tuple(cast(list[int], shape)))
    raise ModelError(
        f"Model.{kind} has {name!r}: {entry!r}; write a type and a shape, such as "
        f'("FP32", [-1, 384]), where -1 is any size. The types are {", ".join(TYPES)}'
    )


def _read_specs(model: object, kind: str, configured: list[dict[str, Any]]) -> list[Spec]:
    from_file = [Spec(each["name"], each["type"], tuple(each["shape"])) for each in configured]
    declared = getattr(model, kind, None)
    if not isinstance(declared, Mapping):
        if from_file:
            return from_file
        raise ModelError(
            f"the model's {kind} are not declared: list them in the configuration, or give the "
            f'class a dict such as {kind} = {{"text": ("BYTES", [-1])}}'
        )
    if not 1 <= len(declared) <= MAX_TENSORS:
        raise ModelError(f"Model.{kind} must have 1 to {MAX_TENSORS} entries")
    own = [_read_spec(kind, name, entry) for name, entry in declared.items()]
    if from_file and set(from_file) != set(own):
        raise ModelError(f"the configuration's {kind} differ from Model.{kind}, {dict(declared)}")
    return from_file or own


def _rows_independent(model: object, options: dict[str, str]) -> bool:
    if (text := options.get("rows_independent")) is not None:
        if text.lower() not in SWITCHES:
            raise ModelError(f"options.rows_independent is {text!r}, and must be true or false")
        return SWITCHES[text.lower()]
    declared = getattr(model, "rows_independent", False)
    if not isinstance(declared, bool):
        raise ModelError(f"Model.rows_independent is {declared!r}, and must be True or False")
    return declared


def _is_generator(call: Callable[..., Any]) -> bool:
    """A decorator such as torch.no_grad() may hide one."""
    return inspect.isgeneratorfunction(call) or inspect.isgeneratorfunction(inspect.unwrap(call))


def declare(model: Any, setup: dict[str, Any]) -> Declaration:
    if not callable(model):
        raise ModelError("the class Model has no method __call__")
    call = model.__call__
    if str(getattr(call, "__module__", "")).startswith("torch.") and hasattr(model, "forward"):
        call = model.forward  # A torch.nn.Module passes its arguments on to that.
    if inspect.iscoroutinefunction(call) or inspect.isasyncgenfunction(call):
        raise ModelError("Model.__call__ is async, and must be a plain method or a generator")
    inputs = _read_specs(model, "inputs", setup["inputs"])
    outputs = _read_specs(model, "outputs", setup["outputs"])

    signature = inspect.signature(call)
    names = [spec.name for spec in inputs]
    takes_parameters = "parameters" in signature.parameters and "parameters" not in names
    try:
        signature.bind(**dict.fromkeys(names + ["parameters"] * takes_parameters))
    except TypeError as error:
        raise ModelError(f"Model.__call__ does not take the inputs {names}: {error}") from None
    defaults = {n for n, each in signature.parameters.items() if each.default is not each.empty}
    inputs = [Spec(each.name, each.type, each.shape, each.name in defaults) for each in inputs]

    streams = _is_generator(call)
    rows = _rows_independent(model, setup["options"])
    notes = []
    if rows and (streams or any(each.shape[:1] != (-1,) for each in inputs + outputs)):
        rows = False
        notes.append(
            f"model {setup['name']} is never batched, despite rows_independent: it streams, or has "
            "a tensor whose first size is not -1"
        )
    return Declaration(inputs, outputs, rows, streams, takes_parameters, notes)
