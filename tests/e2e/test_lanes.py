"""Classification, bounds, batching, deadlines and cancellation."""

import concurrent.futures
import random
from pathlib import Path

import numpy as np
import pytest
from protocol import failure, lane_of, outputs, request
from servers import FLAG, OVERRUN, REFUSE, THROW, eventually, script


def echo(size=1, **options):
    return request("echo", x=np.zeros(size, np.uint8), **options)


def values(call, name):
    return outputs(call.result())[name].tolist()


def hold_apart(server):
    """Ends with a full batch, so that later messages join only each other."""
    server.hold()
    server.admit(script(*[0] * 4))


def test_classifies_by_rule_then_priority_then_model(serve):
    rules = [
        {"when": {"model": "echo", "min_bytes": "1KiB"}, "lane": "last"},
        {"when": {"header": {"X-Tier": "batch"}}, "lane": "middle"},
    ]
    lanes = [{"name": name} for name in ["first", "middle", "last"]]
    config = {"isolation": "streams", "lanes": lanes, "models": [{"name": "echo"}], "rules": rules}
    infer = serve(config).client.infer
    assert lane_of(infer(echo(1023))) == "first"
    assert lane_of(infer(echo(1024, priority=1))) == "last"
    assert lane_of(infer(echo(), headers=[("x-tier", "batch")])) == "middle"
    assert lane_of(infer(echo(), headers=[("x-tier", "other")])) == "first"
    assert [lane_of(infer(echo(priority=p))) for p in [0, 2, 3, 4]] == [
        "first",
        "middle",
        "last",
        "first",
    ]


def test_a_full_lane_refuses_at_once_and_takes_nothing_from_another(scripted):
    server = scripted({"messages": 4, "bytes": "40B", "timeout": "10min"})
    calls = [*server.hold(), server.admit(script(1, 2, 3, 4))]
    assert failure(server.client.begin(script(*range(5)))) == (
        "UNAVAILABLE",
        "lane bulk: the queue is full: queue.bytes is 40B",
    )
    assert failure(server.client.begin(script(*range(11))))[0] == "RESOURCE_EXHAUSTED"
    calls.append(server.admit(script(9)))
    assert "queue.messages is 4" in failure(server.client.begin(script()))[1]
    assert lane_of(server.client.infer(echo())) == "fast"
    assert server.metric("queue_messages", lane="bulk") == 4
    assert server.metric("queue_bytes", lane="bulk") == 28
    server.release()
    assert [values(call, "y") for call in calls] == [[0], [1], [2, 3, 4, 5], [10]]
    assert server.metric("requests_total", outcome="queue_full") == 2


@pytest.mark.parametrize(("spins", "sleeps"), [("fast", "bulk"), ("bulk", "fast")])
def test_each_lane_spins_or_sleeps_as_it_is_told(serve, spins, sleeps):
    lanes = [{"name": name, "polling": name == spins} for name in ["fast", "bulk"]]
    models = [{"name": "echo"}]
    server = serve({"isolation": "streams", "polling": False, "lanes": lanes, "models": models})
    (worker,) = server.workers()

    def ticks(lane):
        threads = (file.read_text().split() for file in Path(f"/proc/{worker}").glob("task/*/stat"))
        return sum(int(stat[13]) + int(stat[14]) for stat in threads if stat[1] == f"(lane-{lane})")

    def one_has_spun():
        for priority in 1, 2:
            server.client.infer(echo(priority=priority))
        return ticks(spins) > 3 * ticks(sleeps) + 20

    eventually(one_has_spun)


def test_batches_what_is_already_waiting(scripted):
    server = scripted()
    assert values(server.client.begin(script(5)), "batch") == [1]
    hold_apart(server)
    calls = [server.admit(script(*rows)) for rows in [[10], [], [20, 30], [40, 50], range(6)]]
    server.release()
    assert [values(call, "y") for call in calls[:4]] == [[11], [], [21, 31], [41, 51]]
    assert [values(call, "batch") for call in calls] == [[3], [], [3, 3], [2, 2], [6] * 6]


def test_one_bad_message_in_a_batch_fails_alone(scripted):
    server = scripted()
    hold_apart(server)
    calls = [server.admit(script(x)) for x in [1, THROW, REFUSE, 2, OVERRUN, 3, FLAG]]
    server.release()
    assert [values(calls[i], "y") for i in [0, 3, 5]] == [[2], [3], [4]]
    assert failure(calls[1]) == ("INTERNAL", r"model scripted: scripted\nfailure")
    assert failure(calls[2]) == ("INVALID_ARGUMENT", "model scripted: scripted refusal")
    assert "beyond its bounds" in failure(calls[4])[1]
    assert failure(calls[6]) == ("INVALID_ARGUMENT", "model scripted: scripted flag")
    assert server.metric("batch_splits_total") == 2


def test_a_flood_of_large_messages_is_refused_within_its_own_lane(scripted):
    server = scripted({"bytes": "9MiB", "timeout": "10min"})
    server.hold()
    large = request("scripted", x=np.zeros(2**20, np.int32)).SerializeToString()
    flood = [server.client.begin(large) for _ in range(20)]
    assert lane_of(server.client.infer(echo(2**21))) == "fast"
    eventually(lambda: sum(call.done() for call in flood) >= 18)
    assert all("queue.bytes is 9MiB" in failure(call)[1] for call in flood if call.done())
    assert server.metric("requests_total", lane="bulk", outcome="queue_full") == 18


def test_waiting_work_expires_or_is_cancelled_while_the_worker_is_stuck(scripted):
    server = scripted()
    held = server.hold()
    code, text = failure(server.client.begin(script(1, timeout_us=20_000)))
    assert (code, "queue timeout, 20ms" in text) == ("UNAVAILABLE", True)
    assert failure(server.client.begin(script(2), deadline=1))[0] == "DEADLINE_EXCEEDED"
    eventually(lambda: server.metric("queue_messages") == 2)
    server.admit(script(3)).cancel()
    eventually(lambda: server.metric("queue_messages") == 2)
    server.release()
    [last_seen] = values(held[1], "seen")
    assert values(server.client.begin(script(4)), "seen") == [last_seen + 1]
    assert server.metric("requests_total", outcome="queue_timeout") == 1
    assert server.metric("requests_total") == 6


def test_a_timeout_parameter_cannot_lengthen_the_lanes(scripted):
    server = scripted({"timeout": "500ms"})
    server.hold()
    assert "500ms" in failure(server.client.begin(script(1, timeout_us=2**62)))[1]


def test_every_message_of_a_cancelling_crowd_ends_once_with_its_own_bytes(scripted):
    server = scripted({"messages": 1000, "timeout": "10min"})

    def client(seed):
        chance = random.Random(seed)
        answered = 0
        for i in range(150):
            rows = chance.choice([1, 2, 3] * 10 + [300_000])
            x = np.full(rows, seed * 1000 + i, np.int32)
            call = server.client.begin(request("scripted", x=x, priority=chance.choice([0, 1])))
            if chance.random() < 0.3 and call.cancel():
                continue
            assert np.array_equal(outputs(call.result())["y"], x + 1)
            answered += 1
        return answered

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        answered = sum(pool.map(client, range(8)))
    eventually(lambda: server.metric("queue_messages") + server.metric("queue_bytes") == 0)
    # A cancelled call may never arrive, or may have been answered already.
    ok = server.metric("requests_total", outcome="ok")
    assert answered <= ok <= server.metric("requests_total") <= 8 * 150
    assert server.metric("requests_total") == ok + server.metric(
        "requests_total", outcome="cancelled"
    )
