"""Bare connections for both protocols, each with one call in flight.

A request is encoded beforehand and takes one system call, and a reply is only delimited. So neither
protocol pays for a client library, which would cost more than the server does.
"""

import abc
import re
import socket
import struct

from tools.soak import http2
from tools.soak.wire import SERVICE

CONTENT_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)


class Connection(abc.ABC):
    def __init__(self, address: str) -> None:
        host, _, port = address.rpartition(":")
        self.socket = socket.create_connection((host, int(port)))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._input = b""

    @abc.abstractmethod
    def send(self) -> None:
        """Begins a call."""

    def receive(self) -> bytes | None:
        """Reads once. Returns the reply if that ends the call; it is empty if the call failed."""
        if not (data := self.socket.recv(65536)):
            raise ConnectionError("the server closed a connection")
        self._input += data
        return self._take_reply()

    @abc.abstractmethod
    def _take_reply(self) -> bytes | None: ...


class Http(Connection):
    def __init__(self, address: str, path: str, body: bytes, headers: dict[str, object]) -> None:
        super().__init__(address)
        fields = {"Host": address, "Content-Length": len(body), **headers}
        lines = [f"POST {path} HTTP/1.1", *(f"{name}: {value}" for name, value in fields.items())]
        self._request = "\r\n".join([*lines, "", ""]).encode() + body

    def send(self) -> None:
        self.socket.sendall(self._request)

    def _take_reply(self) -> bytes | None:
        head, ended, body = self._input.partition(b"\r\n\r\n")
        if not ended:
            return None
        if not (length := CONTENT_LENGTH.search(head)):
            raise RuntimeError(f"a reply has no Content-Length: {head!r}")
        if len(body) < int(length[1]):
            return None
        self._input = b""
        return body if head.startswith(b"HTTP/1.1 200") else b""


def frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return struct.pack(">IBI", len(payload) << 8 | kind, flags, stream) + payload


class Grpc(Connection):
    """Calls ModelInfer. The request must fit one frame, and so the server's windows."""

    def __init__(self, address: str, request: bytes) -> None:
        super().__init__(address)
        fields = {":method": "POST", ":scheme": "http", ":authority": address, "te": "trailers"}
        fields |= {":path": SERVICE + "ModelInfer", "content-type": "application/grpc"}
        # As in gRPC's own client, the first call puts its headers in HPACK's table, whose entries
        # are numbered from 62, and later calls only refer to them.
        spelled = (f"\x40{len(key):c}{key}{len(text):c}{text}" for key, text in fields.items())
        self._headers = "".join(spelled).encode()
        self._references = bytes(0x80 | (62 + age) for age in reversed(range(len(fields))))
        self._message = http2.framed(request)
        self._stream = -1
        self._reply = b""
        window = (http2.LARGEST_WINDOW - http2.FIRST_WINDOW).to_bytes(4)
        settings = frame(http2.SETTINGS, 0, 0) + frame(http2.WINDOW_UPDATE, 0, 0, window)
        self.socket.sendall(http2.PREFACE + settings)

    def send(self) -> None:
        self._stream += 2
        self.socket.sendall(
            frame(http2.HEADERS, http2.END_HEADERS, self._stream, self._headers)
            + frame(http2.DATA, http2.END_STREAM, self._stream, self._message)
        )
        self._headers, self._reply = self._references, b""

    def _take_reply(self) -> bytes | None:
        ended = False
        while len(self._input) >= (end := 9 + int.from_bytes(self._input[:3])):
            kind, flags, payload = self._input[3], self._input[4], self._input[9:end]
            self._input = self._input[end:]
            if kind == http2.DATA:
                self._reply += payload
            elif kind == http2.HEADERS and flags & http2.END_STREAM:
                ended = True
            elif kind in (http2.PING, http2.SETTINGS) and not flags & http2.ACK:
                self.socket.sendall(frame(kind, http2.ACK, 0, payload * (kind == http2.PING)))
        return self._reply[5:] if ended else None
