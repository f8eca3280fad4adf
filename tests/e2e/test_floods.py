"""Clients that send too much, stall, or do not read. Each is cut short, and no other is harmed."""

import contextlib
import zlib

import grpc
import numpy as np
import pytest
from http2 import SETTINGS, Connection, framed
from protocol import Client, failure, lane_of, outputs, request
from servers import HOLD, eventually, script

MIB = 2**20
TIGHT = {"max_message": "8MiB", "connections": {"memory": "64MiB"}}
MAX_CONCURRENT_STREAMS = 3


def zeros(size, **options):
    return request("echo", x=np.zeros(size, np.uint8), **options)


def stall_uploads(connection):
    for _ in range(100):
        connection.upload(connection.begin(), framed(bytes(4 * MIB), claimed=5 * MIB))


def send_one_endless_message(connection):
    connection.upload(connection.begin(), framed(bytes(400 * MIB), claimed=4000 * MIB))


def leave_replies_unread(connection):
    wire = framed(zeros(4 * MIB, priority=1).SerializeToString())
    for _ in range(100):
        connection.upload(connection.begin(), wire, end=True)


def begin_empty_calls(connection):
    for _ in range(50_000):
        connection.begin()


FLOODS = [stall_uploads, send_one_endless_message, leave_replies_unread, begin_empty_calls]


@pytest.mark.parametrize("flood", FLOODS)
def test_the_connection_that_holds_too_much_is_the_one_closed(scripted, flood):
    server = scripted(**TIGHT)
    stream = server.client.stream()
    stream.send(script(HOLD))
    eventually((server.folder / "held").exists)
    with Connection(server.address) as connection, contextlib.suppress(ConnectionError):
        port = connection.socket.getsockname()[1]
        flood(connection)
        connection.await_end()
    eventually(lambda: f"closed 1 of the connections, first 127.0.0.1:{port}:" in server.log())
    assert "connections.memory is 64MiB" in server.log()
    server.release()
    assert outputs(next(stream).infer_response)["y"].tolist() == [HOLD + 1]
    stream.close()
    assert outputs(Client(server.address).infer(zeros(8 * MIB)))["y"].size == 8 * MIB


def test_what_a_queue_holds_is_not_held_against_its_connection(scripted):
    server = scripted(**TIGHT)
    server.hold()
    calls = [server.admit(zeros(4 * MIB, priority=2)) for _ in range(30)]
    for call in calls[2:]:
        call.cancel()
    server.release()
    assert [lane_of(call.result()) for call in calls[:2]] == ["bulk", "bulk"]
    assert "connections.memory" not in server.log()


def test_a_stream_that_is_not_read_stops_being_served(scripted):
    server = scripted(connections={"stream_messages": 8})
    wire = framed(zeros(100_000).SerializeToString())
    with Connection(server.address) as connection:
        stream = connection.begin("ModelStreamInfer")
        connection.socket.settimeout(1)
        with pytest.raises(TimeoutError):
            connection.upload(stream, wire * 2000)
        eventually(lambda: server.metric("requests_total") >= 8)
        assert lane_of(server.client.infer(zeros(1))) == "fast"
        assert server.metric("requests_total") == 8 + 1


def test_connections_beyond_the_limit_are_refused_until_one_closes(scripted):
    server = scripted(connections={"max": 3, "calls": 77})
    assert lane_of(server.client.infer(zeros(1))) == "fast"
    with Connection(server.address) as second, Connection(server.address) as third:
        for connection in second, third:
            connection.await_frame(SETTINGS)
            assert connection.settings[MAX_CONCURRENT_STREAMS] == 77
        with contextlib.suppress(ConnectionError), Connection(server.address) as fourth:
            fourth.await_end()
        assert failure(Client(server.address).ask("ServerLive"))[0] == "UNAVAILABLE"
        assert "connections.max is 3" in server.log()
        assert server.metric("connections") == 3
        assert server.metric("connections_closed_total", limit="max") >= 2
        assert lane_of(server.client.infer(zeros(1))) == "fast"
    eventually(lambda: Client(server.address).ask("ServerLive").exception() is None)


def test_headers_beyond_the_limit_are_refused_with_the_cause(scripted):
    server = scripted()
    assert lane_of(server.client.infer(zeros(1), headers=[("token", "t" * 60_000)])) == "fast"
    code, details = failure(
        Client(server.address).begin(zeros(1), headers=[("token", "t" * 70_000)])
    )
    assert (code, "metadata size exceeds limit" in details) == ("RESOURCE_EXHAUSTED", True)
    assert lane_of(server.client.infer(zeros(1))) == "fast"


def test_a_small_request_cannot_grow_without_bound(scripted):
    server = scripted(max_message="1MiB")
    service = "/inference.GRPCInferenceService"

    def compressed(rpc, wire):
        method = server.client.channel.unary_unary(f"{service}/{rpc}")
        return failure(method.future(wire, compression=grpc.Compression.Gzip))

    bomb = zeros(50 * MIB).SerializeToString()
    too_large = "RESOURCE_EXHAUSTED"
    assert compressed("ModelInfer", bomb) == (
        too_large,
        "the compressed request inflates to over 6MiB",
    )
    assert compressed("ModelReady", bomb) == (
        too_large,
        "the compressed request inflates to over 64KiB",
    )
    assert "over 2048 fields" in failure(server.client.begin(b"\x2a\x00" * 100_000))[1]
    assert "is 64KiB" in failure(server.client.ask("ModelReady", name="n" * 100_000))[1]

    typed = script()
    typed.ClearField("raw_input_contents")
    typed.inputs[0].shape[0] = 300_000
    typed.inputs[0].contents.int_contents.extend([0] * 300_000)
    assert "max_message, 1MiB" in failure(server.client.begin(typed))[1]

    with Connection(server.address) as connection:
        cut = b"\x01" + framed(zlib.compress(zeros(1000).SerializeToString())[:-8])[1:]
        connection.upload(connection.begin(headers={"grpc-encoding": "deflate"}), cut, end=True)
        eventually(lambda: server.metric("requests_total", outcome="invalid") == 1)


def test_a_stream_ends_with_the_cause_at_a_message_too_large_for_grpc(scripted):
    stream = scripted(max_message="1MiB").client.stream()
    stream.send(zeros(7 * MIB))
    with pytest.raises(grpc.RpcError, match="larger than max"):
        next(stream)
    stream.close()
