"""What a model asks of the server. server/service/model_calls.h describes the frames."""

import itertools
import json
import os
import queue
import socket
import struct
import threading
from typing import Any

from .values import TritonModelException

_SIZES = struct.Struct("2Q")
_MAX_HEAD_BYTES = 1 << 20
_UNAVAILABLE = 14

Reply = tuple[dict[str, Any], bytes]
Replies = queue.SimpleQueue[Reply]


class Server:
    """Any thread may call anything."""

    def __init__(self, setup: dict[str, Any]) -> None:
        self.setup = setup
        self.lane = 0  # Of the latest request that the model was given.
        self._pid = os.getpid()
        self._socket = socket.socket(fileno=setup["triton"]["calls_fd"])
        self._socket.set_inheritable(False)
        self._ids = itertools.count(1)
        self._sending = threading.Lock()
        self._awaited: dict[int, Replies] = {}
        threading.Thread(target=self._read, name="laneway-replies", daemon=True).start()

    def tell(self, verb: str, number: int, data: bytes = b"", /, **fields: Any) -> None:
        """For what has no reply."""
        if os.getpid() != self._pid:
            raise TritonModelException("a process that the model forked cannot call the server")
        head = json.dumps(
            {"verb": verb, "id": number, **fields}, allow_nan=False, ensure_ascii=False
        ).encode()
        if len(head) > _MAX_HEAD_BYTES or len(data) > self.setup["max_message"]:
            raise TritonModelException("the request is larger than max_message")
        with self._sending:
            self._socket.sendall(_SIZES.pack(len(head), len(data)) + head)
            self._socket.sendall(data)

    def begin(self, verb: str, data: bytes = b"", /, **fields: Any) -> tuple[int, Replies]:
        """The call's number, and its replies, of which all but the last have `more`."""
        number = next(self._ids)
        replies = self._awaited[number] = Replies()
        try:
            self.tell(verb, number, data, **fields)
        except BaseException:
            self._awaited.pop(number, None)
            raise
        return number, replies

    def ask(self, verb: str, /, **fields: Any) -> Any:
        head, _ = self.begin(verb, **fields)[1].get()
        if "error" in head:
            raise TritonModelException(head["error"])
        return head["value"]

    def _read(self) -> None:
        with self._socket.makefile("rb") as incoming:
            try:
                while True:
                    head_bytes, data_bytes = _SIZES.unpack(incoming.read(_SIZES.size))
                    head = json.loads(incoming.read(head_bytes))
                    take = self._awaited.__getitem__ if head.get("more") else self._awaited.pop
                    take(head["id"]).put((head, incoming.read(data_bytes)))
            except (OSError, ValueError, struct.error):
                for replies in list(self._awaited.values()):
                    replies.put(({"code": _UNAVAILABLE, "error": "the server has gone"}, b""))


_connected: list[Server] = []


def connect(setup: dict[str, Any]) -> None:
    _connected.append(Server(setup))


def server() -> Server:
    return _connected[0]
