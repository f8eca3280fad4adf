"""What follows from a model's measured cost: its lane, and whether it is worth admitting."""

import pytest
from protocol import failure, ints, lane_of
from servers import HOLD, SLOW, THROW, Server, eventually, scripted_model


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Each test has a model of its own, since the server learns from every message."""
    folder = tmp_path_factory.mktemp("costs")
    lanes = [
        {"name": "fast", "max_cost": "200ms"},
        {"name": "bulk", "queue": {"timeout": "10min"}},
        {"name": "strict", "max_cost": "1ns"},
        {"name": "last"},
    ]
    models = [
        scripted_model(folder, name="capped", lane="fast"),
        scripted_model(folder, name="varied", lane="fast"),
        scripted_model(folder, name="failing", lane="fast"),
        scripted_model(folder, name="queued", lane="bulk"),
        scripted_model(folder, name="always", lane="strict"),
        scripted_model(folder, name="unplaced"),
    ]
    config = {"device": "cpu", "isolation": "streams", "lanes": lanes, "models": models}
    with Server(folder, config) as started:
        yield started


def lanes_of(server, *messages):
    return [lane_of(server.client.infer(sent)) for sent in messages]


def test_max_cost_moves_a_heavy_size_down_whatever_its_priority(server):
    heavy = ints("capped", SLOW, 0, 0)
    assert lanes_of(server, heavy) == ["fast"]
    assert lanes_of(server, heavy, ints("capped", SLOW, 0, 0, priority=1)) == ["bulk", "bulk"]
    assert lanes_of(server, ints("capped", 0)) == ["fast"]
    assert server.metric("moved_down_total", lane="fast", model="capped") == 2


def test_max_cost_keeps_quick_messages_after_a_few_slow_ones_of_their_size(server):
    quick, slow = ints("varied", 0), ints("varied", SLOW)
    lanes_of(server, quick, quick, slow, slow, slow)
    assert lanes_of(server, *[quick] * 5) == ["fast"] * 5


def test_max_cost_counts_the_time_of_a_message_that_fails(server):
    for _ in range(2):
        assert failure(server.client.begin(ints("failing", SLOW, THROW)))[0] == "INTERNAL"
    assert server.metric("moved_down_total", lane="fast", model="failing") == 1


def test_warns_at_load_of_a_model_that_will_always_be_moved(server):
    [warning] = [note for note in server.status()["notes"] if "always be moved" in note]
    assert warning.startswith("model always will always be moved out of lane strict")
    assert warning in server.log()
    assert lanes_of(server, ints("always", 0)) == ["last"]


def test_a_model_with_no_lane_is_placed_by_its_cost(server):
    cheap, heavy = ints("unplaced", 0), ints("unplaced", SLOW, 0, 0)
    assert lanes_of(server, cheap, cheap, heavy, cheap) == ["last", "fast", "last", "fast"]
    assert [m["lane"] for m in server.status()["models"] if m["name"] == "unplaced"] == ["fast"]
    # The second lane takes 10 ms at most, and the third has its max_cost.
    assert lanes_of(server, heavy) == ["last"]
    assert server.metric("model_cost_seconds", model="unplaced") >= 0.25
    assert server.metric("moved_down_total", model="unplaced") == 0


def test_refuses_at_once_a_message_that_would_wait_too_long(server):
    server.client.infer(ints("queued", SLOW))
    with server.holding(ints("queued", HOLD)):
        # They are of the slow one's size, so each is expected to take as long.
        ahead = [server.client.begin(ints("queued", 0)) for _ in range(60)]
        eventually(lambda: server.metric("queue_messages") == 61)
        code, text = failure(server.client.begin(ints("queued", 0, timeout_us=5_000_000)))
        assert (code, "its queue timeout allows 5s" in text) == ("UNAVAILABLE", True)
        code, text = failure(server.client.begin(ints("queued", 0), deadline=10))
        assert (code, "its deadline allows" in text) == ("UNAVAILABLE", True)
    assert {lane_of(call.result()) for call in ahead} == {"bulk"}
    assert server.metric("requests_total", outcome="would_be_late") == 2
