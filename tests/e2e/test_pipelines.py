"""Pipelines: how their steps are joined, and that each message is served as one."""

import signal

import numpy as np
import pytest
import yaml
from protocol import failure, ints, lane_of, outputs, request
from python_models import config_of, python_model, text_request, texts_of
from servers import FREE_PORTS, PATIENT, Server, eventually, laneway, write_config

# It adds 1. A value that is its option `holds` makes it wait, and -2 makes it fail.
STEP = """
class Model:
    inputs = {"x": ("INT32", [-1])}
    outputs = {"y": ("INT32", [-1])}
    def __init__(self, options):
        self.options = options
    def __call__(self, x, parameters):
        if int(self.options.get("holds", 0)) in x:
            wait(pathlib.Path(__file__).stem)
        if -2 in x:
            raise ValueError("minus two")
        return {"y": x + parameters.get("step", 1)}
"""
WORDS = """
class Model:
    inputs = {"text": ("BYTES", [1])}
    outputs = {"word": ("BYTES", [1])}
    def __call__(self, text):
        try:
            for word in text[0].split():
                yield {"word": word} if word != b"-" else {}
            while text[0].endswith(b"..."):
                yield {"word": "more"}
        finally:
            (FOLDER / "closed").touch()
"""
UPPER = """
class Model:
    inputs = {"word": ("BYTES", [1])}
    outputs = {"loud": ("BYTES", [1])}
    def __call__(self, word):
        if word[0] == b"bad":
            raise ValueError("a bad word")
        return {"loud": word[0].upper()}
"""


def tensor(name, datatype="INT32", shape=(-1,)):
    return {"name": name, "type": datatype, "shape": list(shape)}


def echo(name, takes, gives, **declared):
    tensors = {"inputs": [tensor(takes, **declared)], "outputs": [tensor(gives, **declared)]}
    return {"name": name, "handler": "echo", **tensors}


def step(model, takes, gives):
    return {"model": model, "inputs": {"x": takes}, "outputs": {"y": gives}}


def lists(reply):
    return {name: array.tolist() for name, array in outputs(reply).items()}


def adders(folder):
    return [
        python_model(folder, STEP, "first", options={"holds": 100}),
        python_model(folder, STEP, "second", options={"holds": 201}),
    ]


CHAIN = {"name": "chain", "steps": [step("first", "x", "h"), step("second", "h", "y")]}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pipelines")
    models = [
        *adders(folder),
        python_model(folder, WORDS, "words"),
        python_model(folder, UPPER, "upper"),
        echo("copy", "y", "z"),
        echo("pair", "y", "z", shape=[2]),
        {**CHAIN, "lane": "bulk"},
        {"name": "fork", "steps": [step("first", "x", "left"), step("second", "x", "right")]},
        {"name": "backwards", "steps": ["copy", "first"], "lane": "fast"},
        {"name": "nested", "steps": [step("chain", "x", "h"), step("chain", "h", "y"), "copy"]},
        {"name": "inner", "steps": ["first", "copy"], "outputs": [tensor("z"), tensor("y")]},
        {"name": "narrow", "steps": ["first", "pair"]},
        {"name": "only", "steps": ["copy"]},
        {"name": "shout", "steps": ["words", "upper"], "lane": "bulk"},
    ]
    with Server(folder, config_of(*models, model_control=True)) as started:
        yield started


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("chain", {"y": [3, 7]}),
        ("fork", {"left": [2, 6], "right": [2, 6]}),
        ("backwards", {"z": [2, 6]}),
        ("nested", {"z": [5, 9]}),
        ("inner", {"z": [2, 6], "y": [2, 6]}),
        ("narrow", {"z": [2, 6]}),
    ],
)
def test_steps_are_joined_by_tensor_name(server, name, expected):
    assert lists(server.client.infer(ints(name, 1, 5))) == expected
    metadata = server.client.ask("ModelMetadata", name=name).result()
    assert [each.name for each in metadata.inputs] == ["x"]
    assert [each.name for each in metadata.outputs] == list(expected)


def test_many_messages_keep_their_own_tensors(server):
    for first in range(1000, 1120, 40):
        calls = {n: server.client.begin(ints("nested", n)) for n in range(first, first + 40)}
        assert all(lists(call.result()) == {"z": [n + 4]} for n, call in calls.items())


def test_parameters_reach_the_steps_that_take_them(server):
    sent = ints("nested", 1)
    sent.parameters["step"].int64_param = 10
    assert lists(server.client.infer(sent)) == {"z": [41]}


def test_a_step_that_fails_is_named(server):
    code, text = failure(server.client.begin(ints("chain", -3)))
    assert code == "INVALID_ARGUMENT"
    assert "pipeline chain, step second" in text
    assert "minus two" in text
    _, text = failure(server.client.begin(ints("narrow", 1, 2, 3)))
    assert "step pair: input 'y': its shape is [3]" in text


def test_steps_keep_the_lane_and_count_as_one_message(server):
    def successes(name):
        [model] = server.client.ask("ModelStatistics", name=name).result().model_stats
        return model.inference_stats.success.count

    before, steps = server.metric("requests_total", outcome="ok"), successes("copy")
    assert lane_of(server.client.infer(ints("backwards", 1))) == "fast"
    assert server.metric("requests_total", outcome="ok") == before + 1
    assert successes("copy") == steps + 1
    assert server.metric("gpu_busy_seconds_total", model="copy", lane="fast") > 0


def test_a_cheap_pipeline_moves_to_the_first_lane(server):
    sent = request("only", y=np.ones(1, np.int32))
    assert lane_of(server.client.infer(sent)) == "bulk"
    eventually(lambda: lane_of(server.client.infer(sent)) == "fast")


def test_a_step_that_is_unloaded_makes_its_pipelines_unready(server):
    server.client.ask("RepositoryModelUnload", model_name="pair").result()
    assert not server.client.ask("ModelReady", name="narrow").result().ready
    code, text = failure(server.client.begin(ints("narrow", 1, 5)))
    assert (code, "model pair is unloaded" in text) == ("UNAVAILABLE", True)
    server.client.ask("RepositoryModelLoad", model_name="pair").result()
    assert lists(server.client.infer(ints("narrow", 1, 5))) == {"z": [2, 6]}


def test_later_steps_run_on_each_part_of_a_stream(server):
    stream = server.client.stream()
    words = [f"w{i}" for i in range(100)]
    stream.send(text_request("shout", " - ".join(words)))
    stream.close()
    parts = [each.infer_response for each in stream]
    assert [texts_of(part)[0].decode() for part in parts if part.outputs] == [
        word.upper() for word in words
    ]


def test_a_stream_that_waits_for_its_turn_loses_no_part(server):
    """A reply with no id is kept back until the one before it has ended, and so is paused."""
    stream = server.client.stream()
    stream.send(ints("chain", 100))
    eventually((server.folder / "first.reached").exists)
    before = server.metric("part_interval_seconds_count", model="shout")
    stream.send(text_request("shout", " ".join(map(str, range(50)))))
    stream.close()
    eventually(lambda: server.metric("part_interval_seconds_count", model="shout") >= before + 15)
    (server.folder / "first").touch()
    _, *parts = stream
    assert [int(texts_of(each.infer_response)[0]) for each in parts] == list(range(50))


def test_a_failure_after_a_stream_stops_it(server):
    (server.folder / "closed").unlink(missing_ok=True)
    stream = server.client.stream()
    stream.send(text_request("shout", "good bad ..."))
    stream.close()
    good, bad = stream
    assert texts_of(good.infer_response) == [b"GOOD"]
    assert "step upper" in bad.error_message
    assert (server.folder / "closed").exists()


def test_cancelling_a_stream_closes_its_generator(server):
    (server.folder / "closed").unlink(missing_ok=True)
    stream = server.client.stream()
    stream.send(text_request("shout", "on and on ..."))
    next(stream)
    stream.call.cancel()
    eventually((server.folder / "closed").exists)
    eventually(lambda: server.metric("requests_total", model="shout", outcome="cancelled") == 1)


def test_independent_steps_run_side_by_side_in_one_place_of_the_queue(serve, tmp_path):
    fork = {"name": "fork", "steps": [step("first", "x", "a"), step("second", "x", "b")]}
    lanes = [{"name": "only", "queue": {**PATIENT, "messages": 1}}]
    server = serve(config_of(*adders(tmp_path), fork, lanes=lanes))
    call = server.client.begin(ints("fork", 100, 201))
    eventually((tmp_path / "first.reached").exists)
    eventually((tmp_path / "second.reached").exists)
    assert "the queue is full" in failure(server.client.begin(ints("fork", 1)))[1]
    (tmp_path / "first").touch()
    (tmp_path / "second").touch()
    assert lists(call.result()) == {"a": [101, 202], "b": [101, 202]}


def test_no_step_begins_after_a_cancellation(serve, tmp_path):
    server = serve(config_of(*adders(tmp_path), CHAIN))
    held = server.admit(ints("chain", 100))
    eventually((tmp_path / "first.reached").exists)
    waiting = server.admit(ints("chain", 200))
    waiting.cancel()
    eventually(lambda: server.metric("requests_total", outcome="cancelled") == 1)
    (tmp_path / "first").touch()
    assert lists(held.result()) == {"y": [102]}
    assert not (tmp_path / "second.reached").exists()


def test_a_message_outlasts_a_reload_and_a_drain(serve, tmp_path):
    models = adders(tmp_path)
    server = serve(config_of(*models, CHAIN))
    held = server.admit(ints("chain", 100))
    eventually((tmp_path / "first.reached").exists)
    mismatch = {"name": "chain", "steps": ["first", "floats"]}
    assert not server.reload(
        config_of(*models, echo("floats", "y", "z", datatype="FP32"), mismatch)
    )
    assert server.reload(config_of(models[0], {"name": "chain", "steps": ["first"]}))
    server.process.send_signal(signal.SIGTERM)
    eventually(lambda: "stopping" in server.log())
    (tmp_path / "first").touch()
    assert lists(held.result()) == {"y": [102]}


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"steps": ["ab", "ba"]}, "the steps form a cycle: step"),
        ({"steps": ["p"]}, "the steps form a cycle: p is a step of p"),
        ({"steps": ["ab", "floats"]}, "takes 'b' as FP32 [-1], and step 1 (ab) gives INT32 [-1]"),
        ({"steps": ["ab", "ab"]}, "step 1 (ab) and step 2 (ab) both give 'b'"),
        ({"steps": [{"model": "ab", "inputs": {"x": "a"}}]}, "has no input 'x'; it has 'a'"),
        ({"steps": ["ab"], "inputs": [tensor("c")]}, "no step takes the input 'c'"),
        ({"steps": ["ab"], "outputs": [tensor("a")]}, "no step gives the output 'a'"),
        ({"steps": ["ab"], "outputs": [tensor("b", shape=[1, 1])]}, "is declared INT32 [1,1]"),
        ({"steps": ["abb"]}, "the unknown model 'abb'; did you mean 'ab'?"),
        ({"steps": [{"model": "ab", "version": 2}]}, "version 2 of model ab, which is not served"),
        ({"steps": []}, "steps: is empty"),
        ({"steps": ["ab"], "max_batch": 2}, "max_batch: is not for a pipeline"),
    ],
)
def test_a_mistake_is_refused_at_load(tmp_path, keys, cause):
    models = [echo("ab", "a", "b"), echo("ba", "b", "a"), echo("floats", "b", "c", datatype="FP32")]
    file = write_config(tmp_path, config_of(*models, {"name": "p", **keys}, standby=False))
    result = laneway("serve", "--config", file, *FREE_PORTS)
    assert result.returncode != 0
    assert "models[3]" in result.stderr
    assert cause in result.stderr


def test_check_prints_steps_that_load_again(tmp_path):
    printed = laneway("check", write_config(tmp_path, config_of(*adders(tmp_path), CHAIN))).stdout
    assert yaml.safe_load(printed)["models"][2] == {**CHAIN, "version": 1}
    assert laneway("check", write_config(tmp_path, printed)).stdout == printed
