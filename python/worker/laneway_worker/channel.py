"""The connection to the server, through the library that gpu/python/bridge.cc defines."""

import ctypes
import enum
import json
import struct
from dataclasses import dataclass
from typing import Any

# A tensor's offset, bytes and rank, its eight sizes, and whether it is absent.
PLACE = struct.Struct("12q")
ALIGNMENT = 256
MAX_RANK = 8
MAX_TENSORS = 256
BEGIN, RESUME, STOP = range(3)
LAST, MORE, NO_PART_YET = range(3)  # How a step ends.


class Code(enum.IntEnum):
    INVALID_ARGUMENT = 3
    RESOURCE_EXHAUSTED = 8
    INTERNAL = 13


@dataclass(frozen=True)
class Slot:
    """The shared memory of one batch."""

    input_places: memoryview
    inputs: memoryview
    parameters: memoryview
    output_places: memoryview
    outputs: memoryview


def _view(address: int, size: int) -> memoryview:
    return memoryview((ctypes.c_char * size).from_address(address)).cast("B")


def _encode(text: str) -> bytes:
    return text.replace("\0", "\\x00").encode(errors="backslashreplace")


class Channel:
    def __init__(self, library: str) -> None:
        self._library = ctypes.CDLL(library)
        self._library.laneway_open.restype = ctypes.c_char_p
        description = self._library.laneway_open()
        if description is None:
            raise SystemExit("this program is started by `laneway serve`")
        self.setup: dict[str, Any] = json.loads(description)
        self._slots = [
            Slot(**{name: _view(*where) for name, where in slot.items()})
            for slot in self.setup["slots"]
        ]
        # The step, lane, generation and bytes of parameters of the latest batch.
        self.head = (ctypes.c_uint64 * 4)()

    def refuse(self, cause: str) -> None:
        self._library.laneway_refuse(_encode(cause))

    def report(self, declaration: dict[str, Any]) -> None:
        self._library.laneway_report(json.dumps(declaration).encode())

    def next(self) -> Slot | None:
        """Waits for a batch, without the GIL. None once the server has gone."""
        index: int = self._library.laneway_next(self.head)
        return self._slots[index] if index >= 0 else None

    def finish(self, more: int, seconds: float = -1) -> None:
        """`seconds` is the compute time of outputs that another thread has made."""
        self._library.laneway_finish(more, ctypes.c_double(seconds))

    def fail(self, code: Code, cause: str) -> None:
        self._library.laneway_fail(int(code), _encode(cause))
