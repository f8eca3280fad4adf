"""Just enough HTTP/2 for gRPC, whose own client will not stall, and costs more than the server."""

import asyncio
import socket
import struct
from collections.abc import Iterator
from typing import Self

from .wire import SERVICE

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, RST_STREAM, SETTINGS, PING, WINDOW_UPDATE = 0, 1, 3, 4, 6, 8
END_STREAM, ACK, END_HEADERS = 1, 1, 4
INITIAL_WINDOW_SIZE = 4
FIRST_WINDOW, LARGEST_WINDOW, LARGEST_FRAME = 65535, 2**31 - 1, 16384


def framed(wire: bytes) -> bytes:
    return struct.pack(">BI", 0, len(wire)) + wire


class Connection:
    """Its windows open once, so it can take 2 GiB of replies at most."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._last_stream = -1
        self._stream_window = FIRST_WINDOW
        self._credit = {0: FIRST_WINDOW}  # The connection's, and each stream's beyond that window.
        self._received: dict[int, bytearray] = {}
        self.ended: set[int] = set()

    @classmethod
    async def open(cls, address: str, window: int = LARGEST_WINDOW) -> Self:
        """With a `window` of 0, the server can send no reply."""
        host, _, port = address.rpartition(":")
        made = cls(*await asyncio.open_connection(host, port))
        made._writer.write(PREFACE)
        made._write(SETTINGS, 0, 0, struct.pack(">HI", INITIAL_WINDOW_SIZE, window))
        made._write(WINDOW_UPDATE, 0, 0, (LARGEST_WINDOW - FIRST_WINDOW).to_bytes(4))
        await made.receive()  # The server's settings.
        return made

    def drop(self, reset: bool = False) -> None:
        if reset and not self._writer.is_closing():
            own = self._writer.get_extra_info("socket")
            own.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self._writer.transport.abort()

    def _write(self, kind: int, flags: int, stream: int, payload: bytes = b"") -> None:
        head = len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, stream)
        self._writer.write(head + payload)

    def begin(self, rpc: str, headers: dict[str, str] | None = None) -> int:
        """Each name and value is under 127 bytes."""
        fields = {":method": "POST", ":scheme": "http", ":authority": "localhost"}
        fields |= {":path": SERVICE + rpc, "content-type": "application/grpc", "te": "trailers"}
        fields |= headers or {}
        block = "".join(f"\0{len(key):c}{key}{len(text):c}{text}" for key, text in fields.items())
        stream = self._last_stream = self._last_stream + 2
        self._credit[stream] = 0
        self._received[stream] = bytearray()
        self._write(HEADERS, END_HEADERS, stream, block.encode())
        return stream

    async def send(self, stream: int, data: bytes, end: bool = False) -> None:
        sent = 0
        while sent < len(data):
            room = min(self._credit[0], self._stream_window + self._credit[stream], LARGEST_FRAME)
            if room <= 0:
                await self.receive()
                continue
            part = data[sent : sent + room]
            self._write(DATA, 0, stream, part)
            sent += len(part)
            self._credit[0] -= len(part)
            self._credit[stream] -= len(part)
        if end:
            self._write(DATA, END_STREAM, stream)

    async def receive(self) -> None:
        """Takes one frame. Raises EOFError or ConnectionError once the server has gone."""
        head = await self._reader.readexactly(9)
        kind, flags, stream = struct.unpack_from(">BBI", head, 3)
        payload = await self._reader.readexactly(int.from_bytes(head[:3]))
        if kind == DATA:
            self._received[stream] += payload
        elif kind == WINDOW_UPDATE:
            self._credit[stream] += int.from_bytes(payload)
        elif kind == RST_STREAM or (kind == HEADERS and flags & END_STREAM):
            self.ended.add(stream)
        elif kind == PING and not flags & ACK:
            self._write(PING, ACK, 0, payload)
        elif kind == SETTINGS and not flags & ACK:
            settings = dict(struct.iter_unpack(">HI", payload))
            self._stream_window = settings.get(INITIAL_WINDOW_SIZE, self._stream_window)
            self._write(SETTINGS, ACK, 0)

    def replies(self, stream: int) -> Iterator[bytes]:
        """Takes those that have come whole."""
        data = self._received[stream]
        while len(data) >= (end := 5 + int.from_bytes(data[1:5])):
            reply = bytes(data[5:end])
            del data[:end]
            yield reply
