"""Tensors come from the file, and bind by name."""

import graphs as g
import ml_dtypes
import numpy as np
import onnx
import pytest
from graphs import tensor
from protocol import TYPES

PAIR = """(float[n] a, float[n] b) => (float[n] less, float[n] ratio) {
    less = Sub(a, b)
    ratio = Div(a, b)
}"""
SIX, TWO = np.float32([6]), np.float32([2])


def vectors(*names):
    return [tensor(name, "FP32", -1) for name in names]


def lists(found):
    return {name: array.tolist() for name, array in found.items()}


def without_shapes(text, side):
    model = g.build(text)
    for value in getattr(model.graph, side):
        value.type.tensor_type.ClearField("shape")
    return model


def test_the_file_gives_names_types_and_shapes(host, tmp_path):
    host.load(g.entry(tmp_path, g.embedder()))
    assert host.tensors() == [
        [("ids", "INT64", [-1, -1]), ("mask", "INT64", [-1, -1])],
        [("each", "FP32", [-1, -1, 16]), ("pooled", "FP32", [-1, 16])],
    ]


def test_every_type_of_the_protocol_passes_through(host, tmp_path):
    inputs = {name: np.arange(3).astype(dtype) for name, dtype in TYPES.items()}
    inputs["BF16"] = np.arange(3).astype(ml_dtypes.bfloat16)
    inputs["BYTES"] = np.array(["", "a\0b", "çà"], object)
    kinds = {name: onnx.helper.np_dtype_to_tensor_dtype(a.dtype) for name, a in inputs.items()}
    model = g.build("() => () {}")
    for name, kind in kinds.items():
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, kind, ["n"]))
        model.graph.output.append(onnx.helper.make_tensor_value_info(f"{name}.y", kind, ["n"]))
        model.graph.node.append(onnx.helper.make_node("Identity", [name], [f"{name}.y"]))
    host.load(g.entry(tmp_path, model))
    found = host.answer(inputs)
    for name, array in inputs.items():
        assert (found[f"{name}.y"].dtype, found[f"{name}.y"].tolist()) == (
            array.dtype,
            array.tolist(),
        )


def test_declared_tensors_bind_by_name_in_any_order(host, tmp_path):
    host.load(g.entry(tmp_path, PAIR, inputs=vectors("b", "a"), outputs=vectors("ratio", "less")))
    assert lists(host.answer({"a": SIX, "b": TWO})) == {"ratio": [3], "less": [4]}


def test_declared_tensors_bind_by_number_and_outputs_may_be_left_out(host, tmp_path):
    host.load(g.entry(tmp_path, PAIR, inputs=vectors("in__1", "in__0"), outputs=vectors("out__1")))
    assert lists(host.answer({"in__0": SIX, "in__1": TWO})) == {"out__1": [3]}


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"inputs": vectors("a", "c")}, "the file has no input 'c'; it has 'a', 'b'"),
        ({"inputs": vectors("a")}, "the file also needs 'b'"),
        ({"inputs": vectors("a", "in__0")}, "'a' and 'in__0' are both the file's 'a'"),
        ({"outputs": vectors("out__2")}, "the file has no output 'out__2'"),
        ({"outputs": [tensor("less", "FP16", -1)]}, "declared FP16 [-1], and the file has FP32"),
        ({"inputs": [tensor("a", "FP32", -1, 2)]}, "declared FP32 [-1,2], and the file has"),
    ],
)
def test_a_declaration_that_contradicts_the_file_is_refused(host, tmp_path, keys, cause):
    assert cause in host.refusal(g.entry(tmp_path, PAIR, **keys))


def test_a_declaration_may_fix_or_name_sizes(host, tmp_path):
    inputs = [tensor("a", "FP32", "n"), tensor("b", "FP32", "n")]
    host.load(g.entry(tmp_path, PAIR, inputs=inputs))
    assert host.error({"a": g.normal(3), "b": TWO})[0] == "INVALID_ARGUMENT"
    host.load(g.entry(tmp_path, PAIR, inputs=[tensor("a", "FP32", 2), tensor("b", "FP32", 1)]))
    assert host.answer({"a": np.float32([6, 8]), "b": TWO})["less"].tolist() == [4, 6]
    assert host.error({"a": SIX, "b": TWO})[0] == "INVALID_ARGUMENT"


def test_an_outputs_size_may_follow_from_the_values(host, tmp_path):
    host.load(g.entry(tmp_path, "(float[n] x) => (int64[1, found] y) { y = NonZero(x) }"))
    assert host.answer({"x": np.float32([0, 3, 0, 1])})["y"].tolist() == [[1, 3]]
    assert host.answer({"x": np.float32([0, 0])})["y"].shape == (1, 0)
    assert host.answer({"x": np.float32([])})["y"].shape == (1, 0)


def test_an_output_beyond_max_message_fails_its_message(host, tmp_path):
    host.load(g.entry(tmp_path, "(int64[1] n) => (float[size] y) { y = ConstantOfShape(n) }"))
    code, cause = host.error({"n": np.int64([20_000_000])})
    assert code == "RESOURCE_EXHAUSTED"
    assert "max_message" in cause
    assert host.answer({"n": np.int64([2])})["y"].tolist() == [0, 0]


def test_a_size_that_the_file_fixes_wrongly_is_freed(host, tmp_path):
    text = "(float[rows, 2] x) => (float[1, 2] y) { y = Neg(x) }"
    host.load(g.entry(tmp_path, text))
    assert host.answer({"x": g.normal(5, 2)})["y"].shape == (5, 2)

    host.load(g.entry(tmp_path, text, options={"probe": False}))
    assert "declare `outputs` with -1" in host.error({"x": g.normal(5, 2)})[1]
    outputs = [tensor("y", "FP32", -1, 2)]
    host.load(g.entry(tmp_path, text, options={"probe": False}, outputs=outputs))
    assert host.answer({"x": g.normal(5, 2)})["y"].shape == (5, 2)


def test_an_input_of_unknown_rank_must_be_declared(host, tmp_path):
    model = without_shapes(PAIR, "input")
    assert "gives input 'a' no shape, so declare `inputs`" in host.refusal(g.entry(tmp_path, model))
    host.load(g.entry(tmp_path, model, inputs=vectors("a", "b")))
    assert host.answer({"a": SIX, "b": TWO})["less"].tolist() == [4]


def test_an_output_of_unknown_rank_gets_it_from_a_trial(host, tmp_path):
    model = without_shapes("(float[n, 1] x) => (float[n] y) { y = Squeeze(x) }", "output")
    host.load(g.entry(tmp_path, model))
    assert host.tensors()[1] == [("y", "FP32", [-1])]
    assert "declare `outputs`" in host.refusal(g.entry(tmp_path, model, options={"probe": False}))


def test_an_input_with_a_default_is_optional_once_declared(host, tmp_path):
    model = g.build(PAIR, {"b": TWO})
    host.load(g.entry(tmp_path, model))
    assert host.tensors()[0] == [("a", "FP32", [-1])]
    host.load(g.entry(tmp_path, model, inputs=vectors("a", "b")))
    assert host.answer({"a": SIX})["less"].tolist() == [4]
    assert host.answer({"a": SIX, "b": SIX})["less"].tolist() == [0]


def test_an_old_file_that_lists_its_weights_as_inputs_needs_none_of_them(host, tmp_path):
    text = "(float[n] x, float[1] w) => (float[n] y) { v = Neg(w) y = Add(x, v) }"
    model = g.build(text, {"w": TWO}, opset=8)
    model.ir_version = 3
    host.load(g.entry(tmp_path, model))
    assert host.tensors()[0] == [("x", "FP32", [-1])]
    assert host.answer({"x": SIX})["y"].tolist() == [4]


def test_optional_tensors_may_be_left_out(host, tmp_path):
    text = """(float[n] x, optional(float[n]) extra) => (bool given, optional(float[n]) same) {
        given = OptionalHasElement(extra)
        same = Identity(extra)
    }"""
    host.load(g.entry(tmp_path, text))
    assert lists(host.answer({"x": SIX, "extra": TWO})) == {"given": True, "same": [2]}
    assert lists(host.answer({"x": SIX})) == {"given": False}


def test_an_optional_output_may_never_have_a_value(host, tmp_path):
    text = """(float[n] x) => (float[n] y, optional(float[n]) none) {
        y = Neg(x)
        none = Optional <type = float[n]> ()
    }"""
    host.load(g.entry(tmp_path, text))
    assert lists(host.answer({"x": TWO})) == {"y": [-2]}


def test_an_output_that_is_no_tensor_can_be_left_out(host, tmp_path):
    text = """(float[n, 2] x) => (float[n, 2] p, seq(map(int64, float)) table) {
        p = Softmax(x)
        table = ai.onnx.ml.ZipMap <classlabels_int64s = [0, 1]> (p)
    }"""
    assert "'table' is not a tensor" in host.refusal(g.entry(tmp_path, text))
    host.load(g.entry(tmp_path, text, outputs=[tensor("p", "FP32", -1, 2)]))
    assert lists(host.answer({"x": np.float32([[1, 1]])})) == {"p": [[0.5, 0.5]]}


def test_a_model_without_inputs_is_given_one(host, tmp_path):
    host.load(g.entry(tmp_path, "() => (float[2] y) { y = Constant <value = float[2] {1, 2}> () }"))
    assert lists(host.answer({"unused": np.array([True])})) == {"y": [1, 2]}
