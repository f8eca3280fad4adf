"""An index beyond a table fails its message on both devices, in a graph and outside one."""

import graphs as g
import numpy as np
import onnx
import pytest

# Enough for a shape to get its graph on a GPU.
REPEATS = 8


def positioned():
    """It computes its indices, as RoBERTa does its positions."""
    return g.build(
        """(int64[rows, tokens] mask) => (float[rows, tokens, 4] y) {
            positions = CumSum(mask, axis)
            y = Gather(table, positions)
        }""",
        {"table": g.normal(6, 4), "axis": 1},
    )


def columns():
    return g.build(
        """(int32[n] ids) => (float[9, 1, n] y) {
            row = Unsqueeze(ids, first)
            y = Gather <axis = -1> (table, row)
        }""",
        {"table": g.normal(9, 3), "first": [0]},
    )


def check(host, model, good, *bad):
    for inputs in bad:
        code, text = host.error(inputs)
        assert code == "INVALID_ARGUMENT"
        assert "has an index outside" in text
        g.assert_answers(host.answer(good), model, good)


@pytest.mark.parametrize("graphs", [True, False])
def test_a_token_beyond_the_table_is_refused(host, tmp_path, graphs):
    options = {"rows_independent": True, "lengths": [4], "graphs": graphs}
    model = g.entry(tmp_path, g.embedder(), max_batch=2, options=options)
    host.load(model)
    ids = [np.int64([[99, -100, last]]) for last in (0, 100, -101, 2**32)]
    check(host, model, *({"ids": each, "mask": np.ones_like(each)} for each in ids))


def test_a_computed_index_beyond_the_table_is_refused(host, tmp_path):
    model = g.entry(tmp_path, positioned())
    host.load(model)
    assert [name for name, *_ in host.tensors()[1]] == ["y"]
    check(host, model, *({"mask": np.ones((2, length), np.int64)} for length in (5, 6)))


def test_the_limit_is_that_of_the_indexed_axis(host, tmp_path):
    model = g.entry(tmp_path, columns())
    host.load(model)
    check(host, model, {"ids": np.int32([2, -3])}, {"ids": np.int32([0, 3])})


# Each looks into `x`, which has three rows of five. Then come good indices, and bad ones.
IN_AN_INPUT = {
    "Gather <axis = 1> (x, at)": ([[4, -5]], [[0, 5]], [[-6, 0]]),
    "GatherElements <axis = 0> (x, at)": ([[2, -3]], [[0, 3]], [[2**40, 0]]),
    "GatherND(x, at)": ([[2, 4], [-3, -5]], [[3, 0]], [[0, 0], [0, 5]]),
    "GatherND <batch_dims = 1> (x, at)": ([[4], [0], [-5]], [[0], [5], [0]]),
    "ScatterElements <axis = 1> (x, at, reals)": ([[4, -5]], [[0, 5]], [[2**40, 0]]),
    "ScatterND(x, at, sums)": ([[2, 4], [-3, -5]], [[3, 0]], [[0, 0], [0, 5]]),
}


@pytest.mark.parametrize("lookup", IN_AN_INPUT)
def test_an_index_beyond_a_tensor_of_the_message_is_refused(host, tmp_path, lookup):
    text = f"""(float[rows, width] x, int64[n, m] at) => (float[count] y) {{
        reals = Cast <to = 1> (at)
        sums = ReduceSum <keepdims = 0> (reals, last)
        found = {lookup}
        y = Reshape(found, last)
    }}"""
    model = g.entry(tmp_path, g.build(text, {"last": [-1]}))
    host.load(model)
    messages = [{"x": g.normal(3, 5), "at": np.int64(at)} for at in IN_AN_INPUT[lookup]]
    for _ in range(REPEATS):
        check(host, model, *messages)
    assert not host.model_status()["eager_reason"]


def test_a_fixed_index_beyond_a_short_input_is_refused(host, tmp_path):
    text = "(float[n] x) => (float[2] y) { y = Gather(x, at) }"
    model = g.entry(tmp_path, g.build(text, {"at": [0, 3]}))
    host.load(model)
    for _ in range(REPEATS):
        assert host.error({"x": g.normal(3)})[0] == "INVALID_ARGUMENT"
        g.assert_answers(host.answer({"x": g.normal(4)}), model, {"x": g.normal(4)})


def test_any_index_into_an_empty_tensor_is_refused(host, tmp_path):
    text = "(float[n] x, int64[m] at) => (float[m] y) { y = GatherElements(x, at) }"
    model = g.entry(tmp_path, text)
    host.load(model)
    check(host, model, *({"x": g.normal(size), "at": np.int64([0])} for size in (1, 0)))


def test_an_index_inside_a_branch_of_a_loop_is_checked(host, tmp_path):
    text = """(int64[n] ids, bool use) => (float[2, n, 4] y) {
        y = Loop(two, yes) <body = body (int64 step, bool go) => (bool again, float[n, 4] rows) {
            again = Identity(go)
            shifted = Add(ids, step)
            rows = If(use) <
                then_branch = direct () => (float[n, 4] a) { a = Gather(table, ids) },
                else_branch = moved () => (float[n, 4] b) { b = Gather(table, shifted) }>
        }>
    }"""
    model = g.entry(tmp_path, g.build(text, {"table": g.normal(6, 4), "two": 2, "yes": True}))
    host.load(model)
    check(host, model, *({"ids": np.int64([0, 5]), "use": np.array(use)} for use in (True, False)))


def test_a_region_of_a_picture_that_is_not_there_is_refused(host, tmp_path):
    text = """(float[rows, 1, 4, 4] x, float[n, 4] boxes, int64[n] at) => (float[n, 1, 1, 1] y) {
        y = RoiAlign(x, boxes, at)
    }"""
    model = g.entry(tmp_path, text)
    host.load(model)
    rest = {"x": g.normal(2, 1, 4, 4), "boxes": np.float32([[0, 0, 2, 2]])}
    check(host, model, *({**rest, "at": np.int64([at])} for at in (1, 2, -1)))


@pytest.mark.parametrize(
    "node",
    ["RotaryEmbedding(x, cache, cache, at)", "com.microsoft.RotaryEmbedding(x, at, cache, cache)"],
)
def test_a_position_beyond_a_rotary_cache_is_refused(host, tmp_path, node):
    text = f"(float[1, 1, 2, 4] x, int64[1, 2] at) => (float[1, 1, 2, 4] y) {{ y = {node} }}"
    model = g.entry(tmp_path, g.build(text, {"cache": g.normal(8, 2)}, opset=23))
    host.load(model)
    x = g.normal(1, 1, 2, 4)
    check(host, model, *({"x": x, "at": np.int64([[0, at]])} for at in (7, 8, -1)))


def test_a_token_beyond_a_fused_embedding_is_refused(host, tmp_path):
    text = """(int32[rows, 2] ids) => (float[rows, 2, 4] y) {
        y, unused = com.microsoft.EmbedLayerNormalization(ids, "", words, places, "", scale, scale)
    }"""
    weights = {"words": g.normal(6, 4), "places": g.normal(2, 4), "scale": g.normal(4)}
    model = g.entry(tmp_path, g.build(text, weights))
    host.load(model)
    check(host, model, *({"ids": np.int32([[0, last]])} for last in (5, 6, -1)))


def test_a_token_beyond_a_table_of_four_bit_numbers_is_refused(host, tmp_path):
    text = """(int64[n] ids) => (float[n, 16] y) {
        y = com.microsoft.GatherBlockQuantized <block_size = 16> (table, ids, scales)
    }"""
    network = g.build(text, {"scales": g.normal(6, 1)})
    table = onnx.helper.make_tensor("table", onnx.TensorProto.INT4, (6, 16), [1, -2, 3] * 32)
    network.graph.initializer.append(table)
    model = g.entry(tmp_path, network)
    host.load(model)
    check(host, model, *({"ids": np.int64([0, last])} for last in (5, 6)))
