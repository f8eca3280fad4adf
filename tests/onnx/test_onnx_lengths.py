"""A length or an offset that leaves its tensor fails its message on both devices."""

import graphs as g
import numpy as np
import onnx
import pytest
from onnx_host import DEVICE, needs_gpu

# Enough for a shape to get its graph on a GPU.
REPEATS = 8
MICROSOFT = "com.microsoft"
KEYS = "has a length that is negative or beyond the number of keys"
LAST_KEY = "has a length that does not fit the new keys"
LENGTH = "has a length that is negative or beyond that of tensor"
OFFSET = "has an offset that puts the sequence outside tensor"
INDEX = "has an index outside"


def model_of(node, inputs, weights=None, opset=18):
    """Its inputs have the types and ranks of these. It returns the node's `y`, flattened."""

    def declared(name, array, sizes):
        kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        kind = onnx.TensorProto.DataType.Name(kind).lower()
        return f"{kind}[{', '.join(['?'] * sizes)}] {name}" if sizes else f"{kind} {name}"

    listed = ", ".join(declared(name, array, array.ndim) for name, array in inputs.items())
    real = next((array for array in inputs.values() if array.dtype.kind == "f"), np.float32(0))
    text = f"""({listed}) => ({declared("flat", real, 1)}) {{
        {node}
        flat = Reshape(y, all)
    }}"""
    return g.build(text, {**(weights or {}), "all": [-1]}, opset)


def entry(folder, network):
    """The trials at load would look in vain for sizes that suit an attention."""
    return g.entry(folder, network, options={"probe": False})


@pytest.fixture
def check(host, tmp_path):
    """Serves a node. Each of `good` and `bad` is a list of changes to the inputs."""

    def run(node, inputs, good, bad, cause, **keys):
        model = entry(tmp_path, model_of(node, {**inputs, **good[0]}, **keys))
        host.load(model)
        for _ in range(REPEATS):
            for change in bad:
                code, text = host.error({**inputs, **change})
                assert code == "INVALID_ARGUMENT", text
                assert cause in text
            for change in good:
                message = {**inputs, **change}
                g.assert_answers(host.answer(message), model, message)

    return run


def at(dtype, *values):
    return [{"at": np.array(each, dtype)} for each in values]


def small(*shape, seed=0, dtype=np.float32):
    """Small scores keep an attention's rounding small."""
    return (g.normal(*shape, seed=seed) / 4).astype(dtype)


def qkv(queries, keys, dtype=np.float32):
    shapes = {"q": queries, "k": keys, "v": keys}
    return {name: small(*shapes[name], seed=ord(name), dtype=dtype) for name in shapes}


def past(*shape, dtype=np.float32):
    return {"pk": small(*shape, seed=1, dtype=dtype), "pv": small(*shape, seed=2, dtype=dtype)}


PROJECTION = {"w": small(16, 48), "b": small(48)}


@pytest.mark.parametrize(
    ("attributes", "update", "good", "bad", "cause"),
    [
        ("", (2, 2, 5), [[0, 2]], [[0, 3], [-1, 0], [2**32, 0]], OFFSET),
        ("<axis = 2>", (2, 4, 2), [[3, 0]], [[4, 0]], OFFSET),
        ('<mode = "circular">', (2, 2, 5), [[3, 1001]], [[-1, 0], [0, 2**63 - 1]], "is negative"),
    ],
)
def test_a_write_outside_a_cache_is_refused(check, attributes, update, good, bad, cause):
    node = f"y = TensorScatter {attributes} (cache, update, at)"
    inputs = {"cache": g.normal(2, 4, 5), "update": g.normal(*update)}
    check(node, inputs, at(np.int64, *good), at(np.int64, *bad), cause, opset=24)


@pytest.mark.parametrize(
    ("attributes", "queries", "keys"),
    [
        ("", (2, 2, 3, 8), (2, 2, 5, 8)),
        ("<q_num_heads = 2, kv_num_heads = 2>", (2, 3, 16), (2, 5, 16)),
    ],
)
def test_more_unpadded_keys_than_there_are_keys_is_refused(check, attributes, queries, keys):
    node = f'y = Attention {attributes} (q, k, v, "", "", "", at)'
    good, bad = at(np.int64, [5, 3]), at(np.int64, [5, 6], [-1, 3], [2**32 + 3, 3])
    check(node, qkv(queries, keys), good, bad, f"input 'at' {LENGTH} 'k'", opset=24)


def test_a_fused_attention_takes_lengths_within_its_sequence(check):
    node = f"y = {MICROSOFT}.Attention <num_heads = 2> (x, w, b, at)"
    good = at(np.int32, [4, 1], [4, 3, 0, 1])
    bad = at(np.int32, [5, 1], [4, -1], [4, 3, 0, -1])
    check(node, {"x": small(2, 4, 16)}, good, bad, KEYS, weights=PROJECTION)


def test_the_past_counts_among_a_fused_attentions_keys(check):
    node = f"y, present = {MICROSOFT}.Attention <num_heads = 2> (x, w, b, at, past)"
    inputs = {"x": small(1, 2, 16), "past": small(2, 1, 2, 3, 8)}
    check(node, inputs, at(np.int32, [5]), at(np.int32, [6]), KEYS, weights=PROJECTION)


def test_a_past_length_beyond_a_shared_buffer_is_refused(host, tmp_path):
    """The CPU has no kernel that would take a good length."""
    node = f"""y, present = {MICROSOFT}.Attention
        <num_heads = 2, unidirectional = 1, past_present_share_buffer = 1>
        (x, w, b, "", past, "", at)"""
    inputs = {"x": small(1, 2, 16), "past": small(2, 1, 2, 8, 8), "at": np.int32([6])}
    network = model_of(node, inputs, PROJECTION)
    host.load(entry(tmp_path, network))
    for length in (7, -1):
        code, text = host.error({**inputs, "at": np.int32([length])})
        assert code == "INVALID_ARGUMENT"
        assert f"input 'at' {OFFSET} 'past'" in text


@pytest.mark.parametrize("keys", [(2, 5, 16), (2, 2, 5, 8)])
def test_a_key_padding_length_beyond_the_keys_is_refused(check, keys):
    node = f'y = {MICROSOFT}.MultiHeadAttention <num_heads = 2> (q, k, v, "", at)'
    check(node, qkv((2, 3, 16), keys), at(np.int32, [5, 2]), at(np.int32, [6, 2], [5, -1]), KEYS)


def test_the_past_counts_among_the_padded_keys(check):
    node = f"""y, nk, nv = {MICROSOFT}.MultiHeadAttention <num_heads = 2>
        (q, k, v, "", at, "", pk, pv)"""
    inputs = qkv((1, 1, 16), (1, 1, 16)) | past(1, 2, 3, 8)
    check(node, inputs, at(np.int32, [4]), at(np.int32, [5]), KEYS)


def test_a_mask_whose_rank_is_not_known_at_load_is_not_taken_for_lengths(check):
    node = f"""mask = Squeeze(at)
        y = {MICROSOFT}.MultiHeadAttention <num_heads = 2> (q, k, v, "", mask)"""
    good = at(np.int32, [[1, 1, 0], [9, 9, 9]], [[3], [2]])
    check(node, qkv((2, 3, 16), (2, 3, 16)), good, at(np.int32, [[3], [4]]), KEYS)


def test_a_mask_of_lengths_and_starts_is_taken_only_by_the_cpu(host, tmp_path):
    node = f'y = {MICROSOFT}.MultiHeadAttention <num_heads = 2> (q, k, v, "", at)'
    inputs = qkv((2, 3, 16), (2, 3, 16)) | {"at": np.int32([3, 3, 0, 3, 6, 0, 3, 6])}
    model = entry(tmp_path, model_of(node, inputs))
    host.load(model)
    if DEVICE == "cpu":
        g.assert_answers(host.answer(inputs), model, inputs)
        return
    code, text = host.error(inputs)
    assert code == "INVALID_ARGUMENT"
    assert "cannot be checked on a GPU" in text


def test_a_beam_that_is_not_there_is_refused(host, tmp_path):
    node = f"""y, nk, nv = {MICROSOFT}.MultiHeadAttention <num_heads = 1>
        (q, k, v, "", "", "", pk, pv, used, at)"""
    inputs = qkv((2, 1, 32), (2, 1, 32)) | past(2, 1, 8, 32)
    inputs |= {"used": np.int32([3]), "at": np.ones((1, 2, 8), np.int32)}
    host.load(entry(tmp_path, model_of(node, inputs)))
    # A GPU's kernel takes the past keys in another layout, and so gives another answer.
    assert host.answer(inputs)["flat"].shape == (64,)
    for beam in (2, -1):
        code, text = host.error({**inputs, "at": np.full((1, 2, 8), beam, np.int32)})
        assert code == "INVALID_ARGUMENT"
        assert f"input 'at' {INDEX}" in text


def grouped(rows, tokens, capacity, total):
    inputs = qkv((rows, tokens, 128), (rows, tokens, 64), np.float16)
    return inputs | past(rows, 1, capacity, 64, dtype=np.float16) | {"total": np.array(total, "i4")}


def grouped_node(attributes="", more=""):
    return f"""y, nk, nv = {MICROSOFT}.GroupQueryAttention
        <num_heads = 2, kv_num_heads = 1{attributes}> (q, k, v, pk, pv, at, total{more})"""


@pytest.mark.parametrize(
    ("inputs", "good", "bad"),
    [
        pytest.param(grouped(2, 3, 0, 3), [[2, 2]], [[2, 3], [-1, 2]], id="first prompt"),
        pytest.param(grouped(2, 1, 4, 5), [[4, 2]], [[4, 5], [2**31 - 1, 2]], id="next token"),
        pytest.param(grouped(1, 3, 4, 7), [[6]], [[7], [1]], id="later prompt"),
        pytest.param(grouped(2, 1, 8, 5), [[4, 2]], [[4, 8], [-2, 2]], id="spare capacity"),
    ],
)
def test_a_grouped_attention_takes_lengths_that_fit_its_keys(check, inputs, good, bad):
    check(grouped_node(), inputs, at(np.int32, *good), at(np.int32, *bad), LAST_KEY)


def test_a_grouped_attention_reads_a_total_that_the_graph_computes(check):
    """An export for text generation takes both lengths from a mask."""
    node = f"""sums = ReduceSum <keepdims = 0> (mask, second)
        last = Sub(sums, one)
        at = Cast <to = 6> (last)
        shape = Shape(mask)
        width = Gather(shape, one)
        total = Cast <to = 6> (width)
        {grouped_node()}"""
    inputs = grouped(2, 1, 3, 4)
    del inputs["total"]
    good = [{"mask": np.int64([[1, 1, 1, 1], [1, 1, 0, 0]])}]
    bad = [{"mask": np.int64([[1, 1, 1, 1], [1, 1, 1, 2]])}]
    check(node, inputs, good, bad, LAST_KEY, weights={"second": [1], "one": 1})


@pytest.mark.skipif(DEVICE != "cpu", reason="on a GPU the past and the present must be one buffer")
def test_a_sliding_window_takes_more_tokens_than_it_holds(host, tmp_path):
    node = grouped_node(", sliding_window_cache = 1, local_window_size = 8")
    inputs = grouped(1, 1, 8, 20) | {"at": np.int32([19])}
    host.load(entry(tmp_path, model_of(node, inputs)))
    assert np.isfinite(host.answer(inputs)["flat"]).all()
    code, text = host.error({**inputs, "at": np.int32([20])})
    assert code == "INVALID_ARGUMENT"
    assert LAST_KEY in text


def test_a_position_beyond_a_grouped_attentions_rotary_cache_is_refused(check):
    node = grouped_node(", do_rotary = 1", ", cache, cache, positions")
    good, *bad = ({"positions": np.int64([[position]])} for position in (7, 8, -1))
    inputs = grouped(1, 1, 4, 5) | {"at": np.int32([4])}
    check(node, inputs, [good], bad, INDEX, weights={"cache": small(8, 32, dtype=np.float16)})


@pytest.mark.parametrize("shape", [(1, 3, 8), (1, 2, 3, 4)])
def test_a_rotary_offset_leaves_room_for_the_sequence(check, shape):
    node = f"y = {MICROSOFT}.RotaryEmbedding(x, at, cache, cache)"
    good, bad = at(np.int64, [5], [0]), at(np.int64, [6], [7])
    check(node, {"x": g.normal(*shape)}, good, bad, OFFSET, weights={"cache": g.normal(8, 2)})


def test_more_tokens_than_a_fused_embedding_has_positions_is_refused(host, tmp_path):
    text = f"""(int32[rows, tokens] ids) => (float[rows, tokens, 4] y) {{
        y, unused = {MICROSOFT}.EmbedLayerNormalization(ids, "", words, places, "", scale, scale)
    }}"""
    weights = {"words": g.normal(6, 4), "places": g.normal(3, 4), "scale": g.normal(4)}
    model = g.entry(tmp_path, g.build(text, weights))
    host.load(model)
    good = {"ids": np.int32([[0, 5, 1]])}
    for _ in range(REPEATS):
        code, text = host.error({"ids": np.int32([[0, 5, 1, 1]])})
        assert code == "INVALID_ARGUMENT"
        assert "input 'ids' has more tokens than table 'places' has positions" in text
        g.assert_answers(host.answer(good), model, good)


@pytest.mark.parametrize(("operator", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_a_recurrent_length_beyond_the_sequence_is_refused(check, operator, gates):
    node = f'y = {operator} <hidden_size = 4> (x, w, r, "", at)'
    weights = {"w": small(1, 4 * gates, 5), "r": small(1, 4 * gates, 4)}
    good, bad = at(np.int32, [3, 1]), at(np.int32, [4, 1], [3, -1])
    check(node, {"x": g.normal(3, 2, 5)}, good, bad, LENGTH, weights=weights)


@pytest.mark.parametrize(
    ("attributes", "shape"), [("", (3, 2, 4)), ("<time_axis = 1, batch_axis = 0>", (2, 3, 4))]
)
def test_reversing_more_than_the_sequence_is_refused(check, attributes, shape):
    good, bad = at(np.int64, [3, 0]), at(np.int64, [4, 0], [3, -1], [2**32, 0])
    check(f"y = ReverseSequence {attributes} (x, at)", {"x": g.normal(*shape)}, good, bad, LENGTH)


def test_a_length_inside_a_branch_is_checked(check):
    node = """y = If(use) <
        then_branch = reversed () => (float[?, ?] a) { a = ReverseSequence(x, at) },
        else_branch = kept () => (float[?, ?] b) { b = Identity(x) }>"""
    inputs = {"x": g.normal(3, 2), "use": np.array(True)}
    check(node, inputs, at(np.int64, [3, 2]), at(np.int64, [3, 4]), LENGTH)


def test_a_position_beyond_a_multimodal_rotary_cache_is_refused(check):
    node = f"y = {MICROSOFT}.MRotaryEmbedding <mrope_section = [2, 1, 1]> (x, at, cache, cache)"
    good, *bad = at(np.int64, *([[[0]], [[1]], [[last]]] for last in (7, 8, -1)))
    check(node, {"x": g.normal(1, 1, 1, 8)}, [good], bad, INDEX, weights={"cache": g.normal(8, 4)})


def test_a_repeated_token_beyond_the_scores_is_refused(host, tmp_path):
    node = f"y = {MICROSOFT}.NGramRepeatBlock <ngram_size = 2> (at, scores)"
    inputs = {"scores": g.normal(1, 4), "at": np.int64([[3, 3, 3]])}
    host.load(entry(tmp_path, model_of(node, inputs)))
    assert np.isinf(host.answer(inputs)["flat"]).tolist() == [False, False, False, True]
    code, text = host.error({**inputs, "at": np.int64([[4, 4, 4]])})
    assert code == "INVALID_ARGUMENT"
    assert INDEX in text


def test_a_letter_beyond_a_word_embedding_is_refused(check):
    node = f"y = {MICROSOFT}.WordConvEmbedding(at, kernel, bias, letters)"
    weights = {"kernel": g.normal(2, 1, 2, 3), "bias": g.normal(2), "letters": g.normal(4, 3)}
    check(node, {}, at(np.int32, [[1, 3, 0]]), at(np.int32, [[1, 4, 0]]), INDEX, weights=weights)


@pytest.mark.parametrize("loss", ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"])
def test_a_label_beyond_the_classes_is_refused(check, loss):
    node = f'y = {loss} <reduction = "none"> (x, at)'
    check(node, {"x": g.normal(2, 3)}, at(np.int64, [2, 0]), at(np.int64, [3, 0]), INDEX)


@needs_gpu
def test_removing_more_padding_than_there_are_tokens_is_refused(host, tmp_path):
    """The warm-up gives it zeros, and the operator needs a token."""
    node = f"""counts = Add(at, one)
        packed, offsets, sums, longest = {MICROSOFT}.RemovePadding(x, counts)
        y = {MICROSOFT}.RestorePadding(packed, offsets)"""
    inputs = {"x": g.normal(2, 3, 8), "at": np.int32([2, 1])}
    host.load(entry(tmp_path, model_of(node, inputs, {"one": np.int32(1)})))
    code, text = host.error({**inputs, "at": np.int32([2, 3])})
    assert code == "INVALID_ARGUMENT"
    assert LENGTH in text
    wanted = inputs["x"].copy()
    wanted[1, 2] = 0
    np.testing.assert_array_equal(host.answer(inputs)["flat"], wanted.ravel())


@needs_gpu
def test_a_model_does_not_load_if_a_message_gives_offsets_that_cannot_be_checked(host, tmp_path):
    inputs = {"x": g.normal(2, 8), "at": np.int32([[0, 1]])}
    model = entry(tmp_path, model_of(f"y = {MICROSOFT}.RestorePadding(x, at)", inputs))
    assert "node 'for y' (RestorePadding) takes offsets from tensor 'at'" in host.refusal(model)
