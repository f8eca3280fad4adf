"""Just enough HTTP/2 to be a client that stalls, as no gRPC library will on request."""

import collections
import contextlib
import socket
import struct

from protocol import PATIENCE

DATA, HEADERS, RST_STREAM, SETTINGS, PING, GOAWAY, WINDOW_UPDATE = 0, 1, 3, 4, 6, 7, 8
END_STREAM = ACK = 1
END_HEADERS = 4
INITIAL_WINDOW_SIZE = 4
FIRST_WINDOW = 65535
LARGEST_FRAME = 16384


def framed(wire, claimed=None):
    """A gRPC message, which may claim to be longer than it is."""
    return struct.pack(">BI", 0, claimed or len(wire)) + wire


class Connection:
    """It never opens its own windows, so the server can send it only the start of its replies."""

    def __init__(self, address):
        host, port = address.rsplit(":", 1)
        self.socket = socket.create_connection((host, int(port)), PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.reader = self.socket.makefile("rb")
        self.last_stream = -1
        self.settings = {INITIAL_WINDOW_SIZE: FIRST_WINDOW}
        self.credit = collections.Counter({0: FIRST_WINDOW})
        self.socket.sendall(
            b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, SETTINGS, 0, 0, 0, 0, 0])
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.reader.close()
        self.socket.close()

    def send(self, kind, flags, stream, payload=b""):
        head = len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream)
        self.socket.sendall(head + payload)

    def receive(self):
        """The next frame's kind and payload. Raises ConnectionError if the server has closed."""
        head = self.reader.read(9)
        if len(head) < 9:
            raise ConnectionResetError
        kind, flags, stream = struct.unpack(">BBI", head[3:])
        payload = self.reader.read(int.from_bytes(head[:3], "big"))
        if kind == SETTINGS and not flags & ACK:
            self.settings |= dict(struct.iter_unpack(">HI", payload))
            with contextlib.suppress(
                ConnectionError
            ):  # What it said before closing is still to read.
                self.send(SETTINGS, ACK, 0)
        elif kind == WINDOW_UPDATE:
            self.credit[stream] += int.from_bytes(payload, "big")
        return kind, payload

    def await_frame(self, wanted):
        return next(payload for kind, payload in iter(self.receive, None) if kind == wanted)

    def await_end(self):
        with contextlib.suppress(ConnectionError):
            self.await_frame(None)

    def begin(self, rpc="ModelInfer", headers=None):
        fields = {":method": "POST", ":scheme": "http", ":authority": "test"}
        fields[":path"] = f"/inference.GRPCInferenceService/{rpc}"
        fields |= {"content-type": "application/grpc", "te": "trailers", **(headers or {})}
        block = b""
        for name, value in fields.items():
            block += b"\0" + b"".join(bytes([len(t)]) + t for t in [name.encode(), value.encode()])
        self.last_stream += 2
        self.send(HEADERS, END_HEADERS, self.last_stream, block)
        return self.last_stream

    def room(self, stream):
        own = self.settings[INITIAL_WINDOW_SIZE] + self.credit[stream]
        return min(own, self.credit[0], LARGEST_FRAME)

    def upload(self, stream, data, end=False):
        """Waits for flow control as it goes."""
        rest = memoryview(data)
        while rest:
            while self.room(stream) <= 0:
                self.receive()
            part, rest = rest[: self.room(stream)], rest[self.room(stream) :]
            self.credit.subtract({0: len(part), stream: len(part)})
            self.send(DATA, END_STREAM if end and not rest else 0, stream, part)
