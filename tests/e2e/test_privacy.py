"""No reply holds another message's bytes, and no message suffers for its neighbour in a batch."""

import numpy as np
import pytest
from protocol import BUILD, failure, outputs, request
from servers import HOLD, Server, script, scripted_model

SECRET = 0xA5
PARTIAL = str(BUILD / "tests/bin/libpartial.so")
ROWS = [{"name": "x", "type": "UINT8", "shape": [-1, -1]}]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """All in one lane, so that they share its slots."""
    folder = tmp_path_factory.mktemp("privacy")
    table = {"rows": 10, "dim": 1, "max_queries": 2}
    models = [
        {"name": "echo"},
        {"name": "rows", "handler": "echo", "max_batch": 8, "inputs": ROWS},
        {"name": "partial", "handler": PARTIAL},
        {"name": "shrinking", "handler": PARTIAL, "options": {"shrink": True}},
        {"name": "search", "max_batch": 8, "options": table},
        scripted_model(folder),
    ]
    lanes = [{"name": "only", "queue": {"timeout": "10min"}}]
    config = {"device": "cpu", "isolation": "streams", "lanes": lanes, "models": models}
    with Server(folder, config) as started:
        yield started


def together(server, requests):
    """Makes the requests wait side by side, so that those which can are joined."""
    with server.holding(script(HOLD)):
        server.admit(script(0))
        return [server.admit(each) for each in requests]


def leave_secret_in_both_slots(server, size):
    secret = request("echo", x=np.full(size, SECRET, np.uint8))
    for call in together(server, [secret] * 4):
        call.result()


@pytest.mark.parametrize("size", [4096, 2**21])
def test_what_a_handler_leaves_unwritten_is_zeros(server, size):
    leave_secret_in_both_slots(server, size)
    y = outputs(server.client.infer(request("partial", x=np.ones(size, np.uint8))))["y"]
    assert np.array_equal(y, np.repeat([1, 0], size // 2))


def test_a_shorter_reply_has_nothing_of_a_longer_one(server):
    leave_secret_in_both_slots(server, 4096)
    for model, size, expected in [("echo", 0, 0), ("echo", 7, 7), ("shrinking", 4096, 2048)]:
        reply = server.client.infer(request(model, x=np.ones(size, np.uint8)))
        assert list(reply.raw_output_contents) == [b"\1" * expected]


def test_joined_messages_get_their_own_rows_whatever_their_shapes(server):
    shapes = [(1, 3), (0, 3), (2, 3), (3, 2), (2, 2), (2, 0), (1, 0), (5, 3), (4, 3)]
    sent = [np.full(shape, i + 1, np.uint8) for i, shape in enumerate(shapes)]
    leave_secret_in_both_slots(server, 4096)
    calls = together(server, [request("rows", x=x) for x in sent])
    for call, x in zip(calls, sent, strict=True):
        np.testing.assert_array_equal(outputs(call.result())["y"], x, strict=True)
    assert server.metric("batch_messages_count", model="rows") < len(sent)


@pytest.mark.parametrize("size", [3, 5], ids=["short", "long"])
def test_data_that_belies_its_shape_never_joins_a_batch(server, size):
    def row(value):
        return request("rows", x=np.full((1, 4), value, np.uint8))

    liar = row(2)
    liar.raw_input_contents[0] = b"\2" * size
    with server.holding(script(HOLD)):
        server.admit(script(0))
        before = server.admit(row(1))
        assert failure(server.client.begin(liar))[0] == "INVALID_ARGUMENT"
        after = server.admit(row(3))
    assert outputs(before.result())["y"].tolist() == [[1] * 4]
    assert outputs(after.result())["y"].tolist() == [[3] * 4]


def test_a_message_over_a_handlers_limit_fails_alone(server):
    queries = [np.full((rows, 1), rows, np.float32) for rows in [1, 3, 2]]
    one, three, two = together(server, [request("search", query=each) for each in queries])
    assert failure(three) == (
        "RESOURCE_EXHAUSTED",
        "model search: 3 queries are more than the limit of 2 (options.max_queries)",
    )
    scores = outputs(one.result())["scores"][0]
    assert outputs(two.result())["scores"].tolist() == [(2 * scores).tolist()] * 2
    assert server.metric("batch_splits_total", model="search") == 1
