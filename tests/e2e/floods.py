"""Clients that would take all of a server's memory. Each ends once it has asked for `volume`."""

import contextlib

import numpy as np
from http2 import HEADERS, Connection, framed
from protocol import request

MIB = 2**20
CALL_BYTES = 8000  # Less than gRPC keeps for a call.


def zeros(size, **options):
    return request("echo", x=np.zeros(size, np.uint8), **options)


def stall_uploads(connection, volume):
    start = framed(bytes(4 * MIB), claimed=5 * MIB)
    for _ in range(volume // len(start)):
        connection.upload(connection.begin(), start)


def send_one_endless_message(connection, volume):
    stream = connection.begin()
    connection.upload(stream, framed(b"", claimed=4000 * MIB))
    for _ in range(volume // MIB):
        connection.upload(stream, bytes(MIB))


def leave_large_replies_unread(connection, volume, size=4 * MIB):
    wire = framed(zeros(size).SerializeToString())
    for _ in range(volume // (size + CALL_BYTES)):
        connection.upload(connection.begin(), wire, end=True)


def leave_small_replies_unread(connection, volume):
    leave_large_replies_unread(connection, volume, 3000)


def begin_empty_calls(connection, volume):
    for _ in range(volume // CALL_BYTES):
        connection.begin()


SINGLE_FLOODS = [
    stall_uploads,
    send_one_endless_message,
    leave_large_replies_unread,
    leave_small_replies_unread,
    begin_empty_calls,
]


def flood_alone(address, flood, memory):
    """Goes on until the server closes the connection, and gives the port that it had."""
    with Connection(address) as connection, contextlib.suppress(ConnectionError):
        port = connection.socket.getsockname()[1]
        # One round is enough, unless a busy server refused most of it, which holds nothing.
        for _ in range(20):
            flood(connection, 3 * memory)
        connection.await_end()
    return port


def upload_in_a_crowd(address, clients, size, volume):
    """Clients send at one pace, as over a shared link, and each begins again when it ends."""
    wire = memoryview(framed(zeros(size).SerializeToString()))
    step = size // 64

    def client():
        while True:
            with contextlib.suppress(ConnectionError), Connection(address) as connection:
                stream = connection.begin()
                for at in range(0, len(wire), step):
                    connection.upload(stream, wire[at : at + step], end=at + step >= len(wire))
                    yield
                connection.await_frame(HEADERS)

    crowd = [client() for _ in range(clients)]
    for turn in range(volume // step):
        next(crowd[turn % clients])
    for each in crowd:
        each.close()
