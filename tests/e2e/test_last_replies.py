"""What a stopping server does about clients that are slow to take their replies."""

import subprocess

import numpy as np
import pytest
from http2 import DATA, WINDOW_UPDATE, Connection, framed
from protocol import PATIENCE, message, outputs, request
from servers import eventually, is_gone

ECHO = {"device": "cpu", "models": [{"name": "echo"}]}


def ask(server, connection, x):
    stream = connection.begin()
    connection.upload(stream, framed(request("echo", x=x).SerializeToString()), end=True)
    eventually(lambda: server.metric("requests_total", outcome="ok"))
    return stream


def open_windows(connection, stream):
    for each in [0, stream]:
        connection.send(WINDOW_UPDATE, 0, each, (2**30).to_bytes(4, "big"))


def test_a_slow_client_gets_its_whole_reply(serve):
    server = serve({**ECHO, "drain": "1h"})
    x = np.random.default_rng(0).integers(0, 256, 2**20, np.uint8)
    (worker,) = server.workers()
    with Connection(server.address) as connection:
        stream = ask(server, connection, x)
        server.process.terminate()
        eventually(lambda: is_gone(worker))
        with pytest.raises(subprocess.TimeoutExpired):
            server.process.wait(2)
        open_windows(connection, stream)
        wire = connection.await_frame(DATA)
        while len(wire) < 5 + int.from_bytes(wire[1:5], "big"):
            wire += connection.await_frame(DATA)
    assert np.array_equal(outputs(message("ModelInferResponse").FromString(wire[5:]))["y"], x)
    assert server.process.wait(PATIENCE) == 0


@pytest.mark.parametrize("drain", ["100ms", "1h"], ids=["limit", "second signal"])
def test_a_client_that_never_reads_does_not_keep_the_server(serve, drain):
    server = serve({**ECHO, "drain": drain, "connections": {"keepalive_timeout": "1h"}})
    with Connection(server.address) as connection:
        # The reply is more than the sockets' buffers hold, so a write is under way.
        open_windows(connection, ask(server, connection, np.zeros(60 * 2**20, np.uint8)))
        server.process.terminate()
        eventually(lambda: "stopping" in server.log())
        if drain == "1h":
            server.process.terminate()
        assert server.process.wait(PATIENCE) == 0
