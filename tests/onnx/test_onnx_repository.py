"""ONNX files in a Triton model repository."""

import numpy as np
import onnx
import pytest
from graphs import build, expected, mlp, normal
from onnx_host import assert_close, config, outputs, request
from protocol import failure
from repositories import add_model, ensemble, tensors
from servers import Server

BATCHED = "max_batch_size: 8 dynamic_batching {}\n"
FLAT = """
input [{name: "x" data_type: TYPE_FP32 dims: [8, 8] reshape {shape: 64}}]
output [{name: "y" data_type: TYPE_FP32 dims: [8, 1] reshape {shape: 8}}]
"""
SCALAR = tensors("FP32", "FP32", "[1]", *["reshape {}"] * 2)
SUM = "(float[a, 1] x, float[b, 1] w) => (float[c, 1] y) { y = Add(x, w) }"
MEAN = "(float[rows, 2] x) => (float[rows, 2] y) { m = ReduceMean(x)\n y = Sub(x, m) }"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    root = folder / "models"
    for name, text, model in [
        ("bare", None, mlp()),
        (
            "labelled",
            'output [{name: "y"}]',
            build("(float[n, 3] x) => (float[n, 3] y) { y = Abs(x) }"),
        ),
        ("sum", "max_batch_size: 8", build(SUM)),
        ("flat", FLAT + BATCHED, mlp()),
        ("scalar", SCALAR, build("(float x) => (float y) { y = Neg(x) }")),
        ("mean", 'backend: "onnxruntime"\n' + BATCHED, build(MEAN)),
    ]:
        onnx.save(model, add_model(root, name, text) / "1/model.onnx")
    add_model(
        root,
        "twice",
        ensemble(("scalar", "x", "h"), ("scalar", "h", "y")) + tensors("FP32", "FP32", "[1]"),
    )
    with Server(folder, {**config(), "model_repository": str(root)}) as started:
        yield started


def answer(server, model, x):
    return outputs(server.client.infer(request(model, {"x": x})))["y"]


def reference(server, x):
    return expected({"file": str(server.folder / "models/bare/1/model.onnx")}, {"x": x})["y"]


def described(server, name):
    return next(each for each in server.status()["models"] if each["name"] == name)


def test_a_file_needs_no_configuration_and_is_not_batched(server):
    assert_close(answer(server, "bare", normal(3, 64)), reference(server, normal(3, 64)))
    assert not described(server, "bare")["rows_independent"]


def test_joined_messages_are_reshaped_both_ways(server):
    assert described(server, "flat")["max_batch"] == 8
    sent = [normal(1 + seed % 3, 8, 8, seed=seed) for seed in range(60)]
    calls = [server.client.begin(request("flat", {"x": x})) for x in sent]
    for x, call in zip(sent, calls, strict=True):
        assert_close(outputs(call.result())["y"], reference(server, x.reshape(-1, 64))[..., None])


def test_a_list_with_no_shapes_leaves_classification_by_row(server):
    sent = request("labelled", {"x": np.float32([[5, 1, 2], [1, 9, 3]])})
    sent.outputs.add(name="y").parameters["classification"].int64_param = 1
    reply = server.client.infer(sent)
    assert [*reply.outputs[0].shape] == [2, 1]
    assert reply.raw_output_contents[0].endswith(b"9.000000:1")


def test_inputs_with_a_batch_dimension_must_agree_in_it(server):
    sent = request("sum", {"x": np.float32([[1], [2]]), "w": np.float32([[5]])})
    code, cause = failure(server.client.begin(sent))
    assert (code, "they must agree" in cause) == ("INVALID_ARGUMENT", True)


def test_a_scalar_is_one_element_to_clients_and_to_ensembles(server):
    assert answer(server, "scalar", np.float32([2])).tolist() == [-2]
    assert answer(server, "twice", np.float32([2])).tolist() == [2]


def test_a_model_whose_rows_prove_dependent_is_served_unbatched(server):
    assert answer(server, "mean", np.float32([[1, 3]])).tolist() == [[-1, 1]]
    assert "not batched" in described(server, "mean")["description"]
    assert described(server, "mean")["max_batch"] == 1
