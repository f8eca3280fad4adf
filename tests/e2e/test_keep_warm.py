"""The calls that the server makes to itself while traffic is light."""

import re
import time
from pathlib import Path
from urllib.request import Request, urlopen

import numpy as np
from protocol import outputs, request
from servers import eventually

CONFIG = {"device": "cpu", "isolation": "streams", "polling": "on", "models": [{"name": "echo"}]}


def calls_of(server):
    return server.metric("keep_warm_calls_total")


def send_until(server, condition):
    """Sends light traffic, and gives the number of messages."""
    sent = []

    def step():
        x = np.uint8([len(sent) % 256])
        assert outputs(server.client.infer(request("echo", x=x)))["y"] == x
        sent.append(x)
        time.sleep(0.02)
        return condition()

    eventually(step)
    return len(sent)


def sockets_of(server):
    """The inodes of its TCP sockets over IPv4, each with whether it listens."""
    process = Path(f"/proc/{server.process.pid}")
    own = {link.resolve().name for link in (process / "fd").iterdir()}
    rows = (line.split() for line in (process / "net/tcp").read_text().splitlines()[1:])
    return {row[9]: row[3] == "0A" for row in rows if f"socket:[{row[9]}]" in own}


def test_they_are_neither_messages_nor_a_connection_nor_an_open_port(serve):
    server = serve(CONFIG | {"connections": {"max": 1}})
    sockets = sockets_of(server)
    sent = send_until(server, lambda: calls_of(server) >= 50)
    assert server.metric("requests_total") == sent
    assert server.metric("connections") == 1
    # The two ends are there from the start, and the ports are those for gRPC and for metrics.
    assert sockets.items() <= sockets_of(server).items()
    assert sorted(sockets.values()) == [False, False, True, True]
    assert "cannot call itself" not in server.log()


def test_they_begin_and_end_with_the_traffic(serve):
    server = serve(CONFIG)

    def rests():
        before = calls_of(server)
        time.sleep(0.5)
        return calls_of(server) == before

    assert rests()
    assert calls_of(server) == 0
    send_until(server, lambda: calls_of(server) > 0)
    eventually(rests)


def test_they_go_on_when_their_connection_has_grown_too_old(serve):
    server = serve(CONFIG | {"connections": {"max_age": "1s"}})
    began = time.monotonic()
    send_until(server, lambda: calls_of(server) > 0 and time.monotonic() > began + 3)
    before = calls_of(server)
    send_until(server, lambda: calls_of(server) > before + 5)


def test_a_later_lanes_messages_bring_none(serve):
    server = serve(CONFIG | {"models": [{"name": "echo", "lane": "bulk"}]})
    send_until(server, lambda: server.metric("requests_total") >= 10)
    assert calls_of(server) == 0


def test_messages_over_http_bring_none(serve):
    server = serve(CONFIG, "--http", "127.0.0.1:0")
    url = re.search(r"HTTP on (\S+)", server.banner)[1] + "/v2/models/echo/infer"
    body = b'{"inputs": [{"name": "x", "datatype": "UINT8", "shape": [1], "data": [1]}]}'
    for _ in range(10):
        urlopen(Request(url, body, {"Content-Type": "application/json"})).close()
        time.sleep(0.03)
    assert server.metric("requests_total", outcome="ok") == 10
    assert calls_of(server) == 0


def test_a_server_that_does_not_poll_makes_none(serve):
    server = serve(CONFIG | {"polling": "off"})
    send_until(server, lambda: server.metric("requests_total") >= 10)
    assert calls_of(server) == 0
