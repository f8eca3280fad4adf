"""A request's parameters are used, refused by name, or reported as ignored."""

import numpy as np
import pytest
from protocol import failure, outputs, request
from servers import Server, eventually


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    config = {"device": "cpu", "isolation": "streams", "models": [{"name": "echo"}]}
    with Server(tmp_path_factory.mktemp("server"), config) as started:
        yield started


def echo(size=4, **options):
    return request("echo", x=np.ones(size, np.uint8), **options)


def ignored(reply):
    found = reply.parameters.get("ignored_parameters")
    return None if found is None else found.string_param


@pytest.mark.parametrize(
    ("name", "field", "value"),
    [
        ("sequence_id", "string_param", "a"),
        ("sequence_id", "double_param", 7.0),
        ("sequence_start", "bool_param", True),
        ("sequence_end", "bool_param", True),
    ],
)
def test_one_that_would_change_the_answer_is_refused_by_name(server, name, field, value):
    sent = echo()
    setattr(sent.parameters[name], field, value)
    code, text = failure(server.client.begin(sent))
    assert code == "UNIMPLEMENTED"
    assert f"the parameter {name} is not supported" in text


def test_those_that_are_used_or_ask_for_nothing_are_not_reported(server):
    sent = echo(priority=1, timeout_us=10**8)
    sent.parameters["sequence_id"].int64_param = 0
    sent.parameters["sequence_start"].bool_param = False
    sent.parameters["triton_enable_empty_final_response"].bool_param = True
    assert ignored(server.client.infer(sent)) is None


@pytest.mark.parametrize("size", [4, 2**21], ids=["small", "large"])
def test_the_others_are_named_in_each_reply_and_once_in_the_log(server, size):
    sent = echo(size)
    sent.parameters["temperature"].string_param = "a secret"
    sent.inputs[0].parameters["priority"].int64_param = 1
    sent.outputs.add(name="y").parameters["binary_data"].bool_param = True
    stream = server.client.stream()
    stream.send(sent)
    stream.close()
    for reply in [server.client.infer(sent), *(each.infer_response for each in stream)]:
        assert outputs(reply)["y"].sum() == size
        assert ignored(reply) == "'binary_data', 'priority', 'temperature'"
    eventually(lambda: "the parameter 'temperature', which is ignored" in server.log())
    assert server.log().count("'temperature'") == 1
    assert "a secret" not in server.log()


def test_many_names_fill_neither_the_reply_nor_the_log(serve):
    server = serve({"device": "cpu", "isolation": "streams", "models": [{"name": "echo"}]})
    for call in range(20):
        sent = echo()
        for i in range(30):
            sent.parameters[f"p{call}\n{i}"].bool_param = True
        assert ignored(server.client.infer(sent)).endswith("' and 22 more")
    eventually(lambda: server.log().count("which is ignored") >= 64)
    assert server.log().count("which is ignored") == 64
    assert "p0\n" not in server.log()
