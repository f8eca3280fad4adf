"""A message runs as it was sent unless the owner says otherwise, which trials can refute."""

import graphs as g
import numpy as np
import pytest
from onnx_host import DEVICE, outputs, request
from servers import eventually

INDEPENDENT = {"rows_independent": True}


def of_rows(body, kind="float", result=None):
    return f"({kind}[rows, 4] x) => ({result or kind}[rows, 4] y) {{ {body} }}"


def scaled_if_large(kind):
    return of_rows(
        f"""top = ReduceMax(x)
        limit = Constant <value = {kind} {{200}}> ()
        large = Greater(top, limit)
        less = Div(x, limit)
        y = Where(large, less, x)""",
        kind,
    )


DEPENDENT = {
    "centred": (of_rows("m = ReduceMean(x) y = Sub(x, m)"), "joining rows changes output 'y'"),
    "half": (of_rows("y = Softmax <axis = 0> (x)", "float16"), "joining rows changes output"),
    "scaled": (scaled_if_large("float"), "joining rows of other scales"),
    "integers": (scaled_if_large("int64"), "joining rows of other scales"),
    "filled": (
        of_rows("gap = IsNaN(x) c = Cast <to = 1> (gap) n = ReduceSum(c) y = Where(gap, n, x)"),
        "joining rows of other scales",
    ),
    "random": (of_rows("y = RandomNormalLike(x)"), "running it again changes"),
    "quantised": (
        of_rows("y, scale, zero = DynamicQuantizeLinear(x)", result="uint8"),
        "(DynamicQuantizeLinear) quantises all rows by one scale",
    ),
    "doubled": (
        "(float[rows, 4] x) => (float[more, 4] y) { y = Concat <axis = 0> (x, x) }",
        "does not have a row for each row of input",
    ),
    "summed": ("(float[rows, 4] x) => (float[1, 1] y) { y = ReduceSum(x) }", "first dimension"),
}


def executions(host, name):
    (stats,) = host.client.ask("ModelStatistics", name=name).result().model_stats
    return stats.execution_count


def check_crowd(host, model, sent):
    """The messages wait side by side, behind one that is slow."""
    bodies = g.normal(200_000 if DEVICE == "cuda" else 8192, 4)
    busy = host.client.begin(request("nbody", {"bodies": bodies}))
    calls = [host.client.begin(request(model["name"], inputs)) for inputs in sent]
    for call, inputs in zip(calls, sent, strict=True):
        g.assert_answers(outputs(call.result()), model, inputs)
    busy.result()


def test_undeclared_rows_are_never_joined(host, tmp_path):
    model = g.entry(tmp_path, DEPENDENT["centred"][0], max_batch=8, lane="bulk")
    host.load(model, {"name": "nbody"})
    check_crowd(host, model, [{"x": g.normal(2, 4, seed=i) + i} for i in range(20)])
    assert "add `rows_independent: true`" in host.model_status()["description"]


def test_declared_rows_are_joined_and_sliced(host, tmp_path):
    keys = {"max_batch": 8, "slice_rows": 8, "lane": "bulk", "options": INDEPENDENT}
    model = g.entry(tmp_path, g.mlp(), "joined", **keys)
    host.load(model, {"name": "nbody"})

    def batches_for(sent):
        before = executions(host, "joined")
        check_crowd(host, model, sent)
        return executions(host, "joined") - before

    small = [{"x": g.normal(1 + i % 3, 64, seed=i)} for i in range(20)]
    eventually(lambda: batches_for(small) < len(small))
    assert batches_for([{"x": g.normal(30, 64)}]) == 4
    assert "rows independent" in host.model_status("joined")["description"]


@pytest.mark.parametrize("name", DEPENDENT)
def test_rows_that_depend_on_each_other_refute_the_claim(host, tmp_path, name):
    text, cause = DEPENDENT[name]
    refusal = host.refusal(g.entry(tmp_path, text, options=INDEPENDENT))
    assert "options.rows_independent: " in refusal
    assert cause in refusal


@pytest.mark.parametrize("kind", ["float16", "double", "int32", "int64"])
def test_independent_rows_of_any_type_pass_the_trials(host, tmp_path, kind):
    host.load(g.entry(tmp_path, of_rows("y = Add(x, x)", kind), options=INDEPENDENT))
    assert "rows independent" in host.model_status()["description"]


def test_without_trials_a_claim_is_taken_on_trust(host, tmp_path):
    host.load(g.entry(tmp_path, DEPENDENT["centred"][0], options={**INDEPENDENT, "probe": False}))
    assert "rows independent" in host.model_status()["description"]


def test_a_masked_model_may_be_padded(host, tmp_path):
    options = {**INDEPENDENT, "lengths": [8, 16]}
    model = g.entry(tmp_path, g.embedder(), max_batch=4, options=options)
    host.load(model)
    assert "rows independent, paddable" in host.model_status()["description"]
    for rows, length in [(1, 1), (3, 5), (2, 8), (4, 9), (1, 40), (7, 3)]:
        inputs = g.sentences(rows, length)
        g.assert_answers(host.answer(inputs), model, inputs)
    code, cause = host.error({**g.sentences(1, 5), "mask": np.ones((1, 6), np.int64)})
    assert code == "INVALID_ARGUMENT"
    assert "needs dimension 1 to be 5, as in 'ids'" in cause


def test_lengths_of_different_names_may_differ(host, tmp_path):
    text = """(float[rows, s] a, float[rows, t] b) => (float[rows, t] y, float[rows, s] z) {
        y = Neg(b)
        z = Abs(a)
    }"""
    model = g.entry(tmp_path, text, options={"lengths": [8]})
    host.load(model)
    inputs = {"a": g.normal(1, 3), "b": g.normal(1, 6)}
    g.assert_answers(host.answer(inputs), model, inputs)


def test_lengths_that_the_model_ties_are_one_whatever_their_names(host, tmp_path):
    text = "(float[rows, s] a, float[rows, t] b) => (float[rows, u] y) { y = Add(a, b) }"
    host.load(g.entry(tmp_path, text, options={"lengths": [8]}))
    assert host.answer({"a": g.normal(1, 3), "b": g.normal(1, 3)})["y"].shape == (1, 3)
    assert "padding needs" in host.error({"a": g.normal(1, 3), "b": g.normal(1, 6)})[1]


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (g.embedder(masks=False), "padding changes output 'pooled'"),
        ("(float[1, n] x) => (float[1, m] y) { y = Concat <axis = 1> (x, x) }", "in shape"),
        (g.mlp(), "no input varies after its first dimension"),
    ],
    ids=["unmasked", "doubled", "fixed"],
)
def test_padding_that_shows_refutes_the_claim(host, tmp_path, model, cause):
    refusal = host.refusal(g.entry(tmp_path, model, options={"lengths": [8, 16]}))
    assert "options.lengths: " in refusal
    assert cause in refusal
