"""Small ONNX models, written in the format's text syntax, and ONNX Runtime's own answers."""

import numpy as np
import onnx
import onnxruntime
from onnx_host import assert_close


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def build(text, weights=None, opset=18):
    header = f'<ir_version: 9, opset_import: ["" : {opset}, "ai.onnx.ml" : 3, "com.microsoft" : 1]>'
    model = onnx.parser.parse_model(f"{header} graph {text}")
    for name, array in (weights or {}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return model


def entry(folder, model, name="m", **keys):
    """Saves a model, and returns its item of a configuration."""
    onnx.save(build(model) if isinstance(model, str) else model, folder / f"{name}.onnx")
    return {"name": name, "file": str(folder / f"{name}.onnx"), **keys}


def tensor(name, datatype, *shape):
    return {"name": name, "type": datatype, "shape": list(shape)}


def expected(model, inputs):
    session = onnxruntime.InferenceSession(model["file"], providers=["CPUExecutionProvider"])
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def assert_answers(found, model, inputs):
    wanted = expected(model, inputs)
    assert list(found) == list(wanted)
    for name, array in wanted.items():
        assert_close(found[name], array)


def mlp(width=64, opset=18, seed=0):
    return build(
        f"""(float[rows, {width}] x) => (float[rows, 8] y) {{
            h = Gemm <transB = 1> (x, w1, b1)
            r = Relu(h)
            y = Gemm <alpha = 0.5> (r, w2, b2)
        }}""",
        {
            "w1": normal(width, width, seed=seed),
            "b1": normal(width),
            "w2": normal(width, 8),
            "b2": normal(8),
        },
        opset,
    )


def convnet():
    """Optimising folds its normalisation, and its Concat sends sizes to a GPU from the host."""
    return build(
        """(float[rows, 3, height, width] x) => (float[rows, 10] y) {
            c = Conv <pads = [1, 1, 1, 1]> (x, kernel)
            n = BatchNormalization(c, scale, shift, mean, variance)
            r = Relu(n)
            both = Concat <axis = 1> (r, x)
            p = GlobalAveragePool(both)
            f = Flatten(p)
            y = Gemm(f, w, b)
        }""",
        {
            "kernel": normal(32, 3, 3, 3),
            "scale": normal(32, seed=1),
            "shift": normal(32, seed=2),
            "mean": normal(32, seed=3),
            "variance": 1 + normal(32, seed=4) ** 2,
            "w": normal(35, 10),
            "b": normal(10),
        },
    )


def embedder(masks=True):
    """It returns a vector for each token, and one for each row."""
    return build(
        f"""(int64[rows, tokens] ids, int64[rows, tokens] mask)
            => (float[rows, tokens, 16] each, float[rows, 16] pooled) {{
            e = Gather(table, ids)
            each = Tanh(e)
            m = Cast <to = 1> (mask)
            column = Unsqueeze(m, last)
            kept = Mul(each, column)
            pooled = ReduceSum <keepdims = 0> ({"kept" if masks else "each"}, second)
        }}""",
        {"table": normal(100, 16), "last": [2], "second": [1]},
    )


def sentences(rows, length, seed=0):
    ids = np.random.default_rng([seed, rows, length]).integers(0, 100, (rows, length))
    return {"ids": ids, "mask": np.ones_like(ids)}
