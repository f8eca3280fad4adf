"""More than a lane can serve, and more cancellations than any client would make."""

import collections
import concurrent.futures
import random
import time

import grpc
import numpy as np
from protocol import PATIENCE, Client, failure, lane_of, outputs, request
from servers import PACED, THROW, eventually, script, scripted_model

ECHO = request("echo", x=np.ones(1, np.uint8))


def test_at_ten_times_its_capacity_a_lane_refuses_the_excess_and_then_recovers(scripted):
    server = scripted({"messages": 10, "timeout": "10min"})
    stream = server.client.stream()
    bystander = Client(server.address)
    wire = script(PACED).SerializeToString()
    answers = collections.Counter()
    [seen] = outputs(server.client.infer(script(1, priority=1)))["seen"]
    # The lane serves 500 a second. A wave is 20 ms of ten times that.
    for _ in range(20):
        for _ in range(100):
            stream.send(wire)
        assert lane_of(bystander.infer(ECHO)) == "fast"
        assert bystander.ask("ServerReady").result().ready
        assert server.metric("queue_messages", lane="bulk") <= 10
        answers.update(next(stream).error_message for _ in range(100))
    stream.close()
    assert list(stream) == []
    served = answers.pop("")
    [(refusal, refused)] = answers.items()
    assert "lane bulk: the queue is full: queue.messages is 10" in refusal
    assert served >= 20 * 10
    assert server.metric("requests_total", lane="bulk", outcome="ok") == served
    assert server.metric("requests_total", outcome="queue_full") == refused
    # Nothing that was refused has run, and nothing is left to wait behind.
    assert server.metric("queue_messages") == 0
    assert outputs(server.client.infer(script(1)))["seen"] == [seen + 1 + served]


def test_a_refusal_waits_for_nothing_that_the_lane_holds(scripted):
    server = scripted({"messages": 2, "timeout": "10min"})
    held = server.hold()
    excess = [server.client.begin(script(1)) for _ in range(200)]
    assert {failure(call)[0] for call in excess} == {"UNAVAILABLE"}
    assert not any(call.done() for call in held)


def cancel_at_every_step(address, seed):
    """Returns how many of its calls were answered."""
    chance = random.Random(seed)
    answered = 0
    for _ in range(6):
        client = Client(address)
        stream = client.stream()
        calls = []
        for _ in range(25):
            x = np.full(
                chance.choice([1, 2, 9] * 20 + [300_000]), chance.randrange(10**6), np.int32
            )
            x[-1] = chance.choice([0, 0, 0, 0, PACED, THROW])
            sent = request("scripted", x=x, priority=chance.choice([1, 2]))
            stream.send(sent)
            deadline = chance.choice([PATIENCE, PATIENCE, 10 ** chance.uniform(-3.5, -1.5)])
            calls.append((x, client.begin(sent, deadline=deadline)))
            time.sleep(chance.choice([0, 0, 0.001]))
            if chance.random() < 0.5:
                chance.choice(calls[-3:])[1].cancel()
        stream.call.cancel()
        stream.close()
        for x, call in calls[: chance.choice([10, 25])]:
            try:
                assert np.array_equal(outputs(call.result())["y"], x + 1)
                answered += 1
            except grpc.FutureCancelledError:
                pass
            except grpc.RpcError as error:
                late = error.code().name in {"DEADLINE_EXCEEDED", "UNAVAILABLE"}
                assert late or (x[-1], error.code().name) == (THROW, "INTERNAL")
        client.channel.close()
    return answered


def test_a_storm_of_cancellations_leaves_nothing_behind(scripted, tmp_path):
    models = [
        {"name": "echo"},
        scripted_model(tmp_path, lane="bulk", max_batch=4, slice_rows=50_000),
    ]
    server = scripted({"messages": 1000, "timeout": "10min"}, models=models)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        answered = sum(pool.map(cancel_at_every_step, [server.address] * 4, range(4)))
    eventually(lambda: server.metric("queue_messages") + server.metric("queue_bytes") == 0)
    assert 0 < answered <= server.metric("requests_total", outcome="ok")
    assert server.metric("requests_total", outcome="cancelled") > 0
    assert server.metric("worker_restarts_total") == 0
    assert outputs(server.client.infer(script(1)))["y"] == [2]
