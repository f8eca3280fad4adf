"""Turns a slot's bytes into NumPy arrays, and what a model returns into a slot's bytes."""

from collections.abc import Generator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .channel import ALIGNMENT, MAX_RANK, PLACE, Code, Slot
from .errors import ModelError

_NUMBERS = ["BOOL", *(f"{kind}{bits}" for kind in ("INT", "UINT") for bits in (8, 16, 32, 64))]
# What a model sees of each type. NumPy has no BF16, and FP32 holds all its values.
TYPES: dict[str, np.dtype[Any]] = {
    **{name: np.dtype(name.lower()) for name in _NUMBERS},
    **{f"FP{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    "BF16": np.dtype("float32"),
    "BYTES": np.dtype(object),
}
_NO_SIZES = (0,) * MAX_RANK
_DLPACK_CPU = 1


@dataclass(frozen=True)
class Spec:
    name: str
    type: str
    shape: tuple[int, ...]
    optional: bool = False


def _split(data: memoryview) -> NDArray[Any]:
    elements, at = [], 0
    while at < len(data):
        end = at + 4 + int.from_bytes(data[at : at + 4], "little")
        elements.append(bytes(data[at + 4 : end]))
        at = end
    return np.array(elements, object)


def unpack(data: memoryview, datatype: str) -> NDArray[Any]:
    """A flat copy."""
    if datatype == "BYTES":
        return _split(data)
    if datatype == "BF16":
        return (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).view(np.float32)
    return np.frombuffer(data, TYPES[datatype]).copy()


def read_inputs(slot: Slot, specs: list[Spec]) -> dict[str, Any]:
    """Copies them, since a model may keep an input, and the slot will hold other messages."""
    inputs = {}
    for i, spec in enumerate(specs):
        place = PLACE.unpack_from(slot.input_places, i * PLACE.size)
        if place[-1]:
            continue
        flat = unpack(slot.inputs[place[0] : place[0] + place[1]], spec.type)
        inputs[spec.name] = flat.reshape(place[3 : 3 + place[2]])
    return inputs


def to_host(value: Any) -> NDArray[Any]:
    if type(value) is np.ndarray:
        return value
    # PyTorch exports no tensor that needs gradients, and NumPy imports no BF16.
    if hasattr(value, "detach"):
        value = value.detach()
        if "bfloat16" in str(value.dtype):
            value = value.float()
    if hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] != _DLPACK_CPU:
        return np.from_dlpack(value, device="cpu")
    return np.asarray(value)


def _exact_integers(values: object, datatype: str) -> NDArray[Any]:
    """NumPy would make floats of a list whose integers need both INT64 and UINT64."""
    given = np.array(values, object)
    limits = np.iinfo(TYPES[datatype])
    numbers = [each.item() if hasattr(each, "item") else each for each in given.flat]
    for number in numbers:
        if not limits.min <= number <= limits.max or int(number) != number:
            raise ModelError(f"has the value {number}, which {datatype} cannot hold")
    return np.array([int(each) for each in numbers], TYPES[datatype]).reshape(given.shape)


def _join(array: NDArray[Any]) -> bytes:
    pieces = []
    for element in array.flat:
        data = element.encode() if isinstance(element, str) else element
        if not isinstance(data, bytes):
            raise ModelError(f"holds a {type(element).__name__}, and BYTES takes str or bytes")
        pieces += [len(data).to_bytes(4, "little"), data]
    return b"".join(pieces)


def _convert(array: NDArray[Any], datatype: str) -> NDArray[Any]:
    """Floats may be rounded. Any other change of a value is an error."""
    dtype = TYPES[datatype]
    if array.dtype == dtype and datatype != "BF16":
        return array
    if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        raise ModelError(f"has the dtype {array.dtype}, and is declared {datatype}")
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
        if datatype == "BF16":
            bits = converted.view(np.uint32)
            rounded = (bits + np.uint32(0x7FFF) + ((bits >> 16) & 1)) & np.uint32(0xFFFF0000)
            converted = np.where(np.isnan(converted), np.float32("nan"), rounded.view(np.float32))
        lost = np.isinf(converted) != np.isinf(array) if dtype.kind == "f" else converted != array
    if lost.any():
        raise ModelError(f"has the value {array[lost].flat[0]}, which {datatype} cannot hold")
    return (converted.view(np.uint32) >> 16).astype(np.uint16) if datatype == "BF16" else converted


def pack(value: Any, spec: Spec) -> tuple[tuple[int, ...], Any]:
    """Its shape, and a flat buffer of its bytes."""
    # NumPy's own string types drop the zeros at a string's end.
    array = np.array(value, object) if spec.type == "BYTES" else to_host(value)
    if isinstance(value, list | tuple) and "INT" in spec.type and array.dtype.kind in "fO":
        array = _exact_integers(value, spec.type)
    if array.ndim == 0 and all(size in (1, -1) for size in spec.shape):
        array = array.reshape([1] * len(spec.shape))
    if array.shape == (0,) and spec.shape[:1] == (-1,) and -1 not in spec.shape[1:]:
        array = array.reshape(0, *spec.shape[1:])  # An empty list has no rows to show their shape.
    shape = array.shape
    if len(shape) != len(spec.shape) or any(
        wanted not in (size, -1) for size, wanted in zip(shape, spec.shape, strict=True)
    ):
        raise ModelError(f"has the shape {list(shape)}, and is declared {list(spec.shape)}")
    if spec.type == "BYTES":
        return shape, _join(array)
    return shape, _convert(array, spec.type).ravel().view(np.uint8).data


def write_outputs(slot: Slot, specs: list[Spec], values: object, room: int, whole: bool) -> None:
    """Unless the reply is `whole`, it is one part, which may leave outputs out."""
    if isinstance(values, Generator):
        raise ModelError(
            "the model returned a generator: to stream, use `yield from` in __call__, and "
            "functools.wraps in its decorators"
        )
    if not isinstance(values, Mapping):
        raise ModelError(f"the model gave a {type(values).__name__}, and not a dict of outputs")
    end = found = 0
    for i, spec in enumerate(specs):
        if spec.name not in values:
            if whole:
                raise ModelError(f"the output {spec.name!r} is missing from {list(values)}")
            PLACE.pack_into(slot.output_places, i * PLACE.size, 0, 0, 0, *_NO_SIZES, 1)
            continue
        try:
            shape, data = pack(values[spec.name], spec)
        except ModelError as error:
            raise ModelError(f"the output {spec.name!r} {error}") from None
        except (TypeError, ValueError, BufferError, RuntimeError) as error:
            raise ModelError(f"the output {spec.name!r} is no tensor: {error}") from None
        room -= len(data)
        if room < 0:
            raise ModelError("the outputs are larger than max_message", Code.RESOURCE_EXHAUSTED)
        offset = -(-end // ALIGNMENT) * ALIGNMENT
        end = offset + len(data)
        slot.outputs[offset:end] = data
        sizes = shape + _NO_SIZES[len(shape) :]
        PLACE.pack_into(
            slot.output_places, i * PLACE.size, offset, len(data), len(shape), *sizes, 0
        )
        found += 1
    if found != len(values):
        names = [spec.name for spec in specs]
        unknown = next(name for name in values if name not in names)
        raise ModelError(f"the model gave the output {unknown!r}, and declares only {names}")
