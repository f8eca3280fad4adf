"""The tensors, errors and responses that a model handles."""

import ctypes
import json
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..tensors import TYPES, to_host

# In the order of Triton's numbers for them, from 1.
DATATYPES = (
    *("BOOL", "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16", "INT32", "INT64"),
    *("FP16", "FP32", "FP64", "BYTES", "BF16"),
)
_DLPACK_CPU = 1


class TritonModelException(Exception):  # noqa: N818
    pass


class TritonError:
    UNKNOWN, INTERNAL, NOT_FOUND, INVALID_ARG = range(4)
    UNAVAILABLE, UNSUPPORTED, ALREADY_EXISTS, CANCELLED = range(4, 8)

    def __init__(self, message: str | bytes, code: int = INTERNAL) -> None:
        self._message = as_text(message)
        self._code = code

    def message(self) -> str:
        return self._message

    def code(self) -> int:
        return self._code


def as_text(value: object) -> str:
    """A name often comes from a BYTES tensor."""
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def datatype_of(dtype: np.dtype[Any]) -> str:
    if dtype.kind in "OSU":
        return "BYTES"
    if dtype.name == "bfloat16":
        return "BF16"
    for name in DATATYPES:
        if TYPES[name] == dtype:
            return name
    raise TritonModelException(f"a tensor cannot have the dtype {dtype}")


class _HostCapsule:
    """NumPy imports from an object, and not from a bare capsule."""

    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __dlpack__(self, **_: object) -> object:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU, 0


def _open_capsule(capsule: object) -> Any:
    """Only a library with GPU arrays can read one that lies on a GPU, or holds BF16."""
    if "torch" in sys.modules:
        return sys.modules["torch"].from_dlpack(capsule)
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )(capsule, b"dltensor")
    # A DLTensor begins with the address of its data, and the kind of its device.
    if ctypes.c_int32.from_address(pointer + ctypes.sizeof(ctypes.c_void_p)).value == _DLPACK_CPU:
        return np.from_dlpack(_HostCapsule(capsule)).copy()  # type: ignore[arg-type,unused-ignore]
    if "cupy" in sys.modules:
        return sys.modules["cupy"].from_dlpack(capsule)
    raise TritonModelException("a capsule on a GPU needs torch or cupy; pass the tensor itself")


class Tensor:
    """Its elements are always in the host's memory. Those of BF16 are held as FP32."""

    def __init__(self, name: str | bytes, array: NDArray[Any], datatype: str = "") -> None:
        self._name = as_text(name)
        self._array = np.asarray(array)
        self.datatype = datatype or datatype_of(self._array.dtype)

    @staticmethod
    def from_dlpack(name: str | bytes, value: Any) -> "Tensor":
        if isinstance(value, Tensor):
            return Tensor(name, value.as_numpy(), value.datatype)
        if not hasattr(value, "__dlpack__"):
            value = _open_capsule(value)
        is_bf16 = "bfloat16" in str(getattr(value, "dtype", ""))
        return Tensor(name, to_host(value), "BF16" if is_bf16 else "")

    def name(self) -> str:
        return self._name

    def as_numpy(self) -> NDArray[Any]:
        return self._array

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def triton_dtype(self) -> int:
        return DATATYPES.index(self.datatype) + 1

    def is_cpu(self) -> bool:
        return True

    def to_dlpack(self) -> object:
        return self.__dlpack__()

    def __dlpack__(self, **_: object) -> object:
        if self.datatype == "BYTES":
            raise TritonModelException("DLPack has no type for strings")
        array = np.require(self._array, requirements=["C", "W"])
        if self.datatype == "BF16" and "torch" in sys.modules:
            return sys.modules["torch"].from_numpy(array.astype(np.float32)).bfloat16().__dlpack__()
        return array.__dlpack__()

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU, 0

    def copy_to_send(self) -> NDArray[Any]:
        """As in Triton, an element of BYTES that is not bytes is sent as its str."""
        if self.datatype != "BYTES":
            return self._array.copy()
        elements = [
            bytes(each) if isinstance(each, bytes) else str(each).encode()
            for each in self._array.flat
        ]
        return np.array(elements, object).reshape(self._array.shape)


def as_parameters(given: dict[str, Any] | str | None) -> dict[str, Any]:
    parameters = json.loads(given or "{}") if isinstance(given, str) else dict(given or {})
    for name, value in parameters.items():
        if not isinstance(name, str) or not isinstance(value, bool | int | float | str):
            raise TritonModelException(f"the parameter {name!r} must be a bool, a number or a str")
    return parameters


class InferenceResponse:
    def __init__(
        self,
        output_tensors: Iterable[Tensor] | None = None,
        error: TritonError | str | None = None,
        parameters: dict[str, Any] | None = None,
    ) -> None:
        self._outputs = list(output_tensors or ())
        if not all(isinstance(each, Tensor) for each in self._outputs):
            raise TritonModelException("each of output_tensors must be a Tensor")
        self._error = TritonError(error) if isinstance(error, str) else error
        self._parameters = as_parameters(parameters)

    def output_tensors(self) -> list[Tensor]:
        return self._outputs

    def has_error(self) -> bool:
        return self._error is not None

    def error(self) -> TritonError | None:
        return self._error

    def parameters(self) -> str:
        return json.dumps(self._parameters)
