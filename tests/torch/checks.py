"""What must hold of a model however it was saved."""

import pytest
from networks import DEVICE, Embedder, assert_close, expected, sentences
from protocol import failure, lane_of, outputs, request
from servers import Server


def config(*models):
    # On the CPU, idle-priority threads would starve on a busy machine.
    isolation = "streams" if DEVICE == "cpu" else "auto"
    lanes = [{"name": name, "queue": {"timeout": "10min"}} for name in ("fast", "bulk")]
    return {"device": DEVICE, "isolation": isolation, "lanes": lanes, "models": list(models)}


def refusal(folder, model):
    """The one line with which a server refuses to start."""
    with pytest.raises(AssertionError, match="did not start"), Server(folder, config(model)):
        pass
    return (folder / "server.log").read_text().splitlines()[-1]


def answer(server, model, **inputs):
    return outputs(server.client.infer(request(model, **inputs)))


def error(server, model, **inputs):
    return failure(server.client.begin(request(model, **inputs)))


def status_of(server, model):
    return next(each for each in server.status()["models"] if each["name"] == model)


def assert_embeds(reply, inputs):
    wanted = expected(Embedder, *inputs.values())
    for name, found in outputs(reply).items():
        assert_close(found, wanted[name])


def check_lengths(server, model):
    """Below, at, between and beyond the buckets."""
    for lengths in [(1,), (5,), (16,), (17, 3), (9, 30, 2), (140,), (4,) * 7]:
        inputs = sentences(*lengths)
        assert_embeds(server.client.infer(request(model, **inputs)), inputs)
    status = status_of(server, model)
    assert status["description"].endswith("rows independent, paddable")
    assert not status["eager_reason"]
    assert (status["graphs"] > 0) == (DEVICE == "cuda")


def check_lanes_at_once(server, model):
    """Enough at a time that messages are joined. The longest run eagerly on either device."""
    sent = [sentences([6, 20, 150][i // 20], 1 + i % 5) for i in range(60)]
    calls = [
        server.client.begin(request(model, priority=1 + i % 2, **inputs))
        for i, inputs in enumerate(sent)
    ]
    for call, inputs in zip(calls, sent, strict=True):
        assert_embeds(call.result(), inputs)
    assert {lane_of(call.result()) for call in calls} == {"fast", "bulk"}
