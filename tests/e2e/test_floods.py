"""Clients that send too much, stall, or do not read. Each is cut short, and no other is harmed."""

import contextlib
import zlib

import grpc
import numpy as np
import pytest
from floods import MIB, SINGLE_FLOODS, flood_alone, upload_in_a_crowd, zeros
from http2 import SETTINGS, Connection, framed
from protocol import Client, failure, lane_of, outputs, request
from servers import HOLD, echo_of, eventually, script

TIGHT = {"max_message": "8MiB", "connections": {"memory": "64MiB"}}
MAX_CONCURRENT_STREAMS = 3


@pytest.mark.parametrize("flood", SINGLE_FLOODS)
def test_the_connection_that_holds_too_much_is_the_one_closed(scripted, flood):
    server = scripted(**TIGHT)
    stream = server.client.stream()
    stream.send(script(HOLD))
    eventually((server.folder / "held").exists)
    port = flood_alone(server.address, flood, 64 * MIB)
    eventually(lambda: f"closed 1 of the connections, first 127.0.0.1:{port}:" in server.log())
    assert "connections.memory is 64MiB" in server.log()
    server.release()
    assert outputs(next(stream).infer_response)["y"].tolist() == [HOLD + 1]
    stream.close()
    eventually(lambda: server.metric("connection_memory_bytes") < 8 * MIB)
    assert outputs(Client(server.address).infer(zeros(8 * MIB)))["y"].size == 8 * MIB
    assert server.metric("connections_closed_total") == 1


def test_some_of_a_crowd_of_uploads_finish_though_all_do_not_fit(scripted):
    server = scripted(**TIGHT)

    def some_finish():
        upload_in_a_crowd(server.address, clients=48, size=8 * MIB, volume=512 * MIB)
        return server.metric("requests_total", outcome="ok") > 0

    # A server that is late to look may have to close all of one crowd.
    eventually(some_finish)
    assert server.metric("connections_closed_total", limit="memory") > 0


@pytest.mark.parametrize(("size", "count"), [(4 * MIB, 80), (1, 4000)])
def test_what_a_queue_holds_is_not_held_against_its_connection(scripted, size, count):
    server = scripted({"messages": 5000, "timeout": "10min"}, **TIGHT)
    server.hold()
    wire = zeros(size, priority=2).SerializeToString()
    calls = []
    while len(calls) < count:
        calls.extend(server.client.begin(wire) for _ in range(count // 40))
        eventually(lambda: server.metric("queue_messages") == 2 + len(calls) or calls[0].done())
    assert "connections.memory" not in server.log()
    for call in calls[2:]:
        call.cancel()
    server.release()
    assert [lane_of(call.result()) for call in calls[:2]] == ["bulk", "bulk"]


def test_a_request_that_waits_to_be_parsed_can_expire_or_be_cancelled(scripted):
    def begin(sent):
        wire = b"\x01" + framed(sent)[1:]
        connection.upload(connection.begin(headers={"grpc-encoding": "deflate"}), wire, end=True)

    server = scripted({"messages": 1000, "timeout": "10min"})
    slow = zlib.compress(bytes(140 * MIB))
    with Connection(server.address) as connection:
        for _ in range(200):
            begin(slow)
        begin(zlib.compress(zeros(MIB, priority=2, timeout_us=1000).SerializeToString()))
        eventually(lambda: server.metric("requests_total", outcome="queue_timeout") == 1)
    eventually(lambda: server.metric("requests_total") == 200 + 1)
    assert server.metric("requests_total", outcome="cancelled") > 0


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


def test_a_stream_is_not_read_while_too_much_of_its_replies_is_unsent(scripted):
    server = scripted(connections={"stream_bytes": "250kB"})
    wire = framed(zeros(100_000).SerializeToString())
    with Connection(server.address) as connection:
        stream = connection.begin("ModelStreamInfer")
        for count in range(1, 4):
            connection.upload(stream, wire)
            eventually(lambda count=count: server.metric("requests_total") == count)
        connection.socket.settimeout(1)
        with pytest.raises(TimeoutError):
            connection.upload(stream, wire * 2000)
        # A read or a few had begun before the third reply. The other limit would allow 1,024.
        assert server.metric("requests_total") < 500


def test_calls_beyond_the_limit_wait_in_their_client(scripted):
    server = scripted({"messages": 4, "timeout": "10min"}, connections={"calls": 4})
    server.hold()
    calls = [server.client.begin(script(i)) for i in range(500)]
    eventually(lambda: server.metric("queue_messages") == 4)
    assert lane_of(Client(server.address).infer(zeros(1))) == "fast"
    server.release()
    assert [outputs(call.result())["y"][0] for call in calls] == [*range(1, 501)]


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


def test_the_most_tensors_of_the_highest_rank_are_served_and_no_more(scripted):
    client = scripted(models=[echo_of("wide", *[("INT8", [-1] * 8)] * 16)]).client
    inputs = {f"x{i}": np.full([2] * 8, i, np.int8) for i in range(16)}
    answered = outputs(client.infer(request("wide", **inputs)))
    assert all(np.array_equal(answered[f"y{i}"], inputs[f"x{i}"]) for i in range(16))
    for more, cause in [("x16", "no input 'x16'"), ("x0", "its shape is of rank 9")]:
        sent = request("wide", **{**inputs, more: np.zeros([1] * 9, np.int8)})
        code, details = failure(client.begin(sent))
        assert (code, cause in details) == ("INVALID_ARGUMENT", True)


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
