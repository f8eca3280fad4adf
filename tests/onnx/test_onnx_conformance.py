"""Each case of the onnx package's own test data that ONNX Runtime runs, through a server.

It runs on the cpu device, where ONNX Runtime in Python gives the reference.
"""

import ctypes
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx_host import Host, datatype_of

pytestmark = pytest.mark.conformance

DATA = Path(onnx.__file__).parent / "backend/test/data"
# The cases under real/ have no files of their own. Those under light/ stand for them.
CASES = sorted([*DATA.glob("*/*/model.onnx"), *DATA.glob("light/*.onnx")])
TOLERANCE = {"rtol": 1e-3, "atol": 1e-7}  # That of the package's own runner.


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Host(tmp_path_factory.mktemp("conformance"), device="cpu") as running:
        yield running


def name_of(file):
    return file.stem if file.parent.name == "light" else str(file.parent.relative_to(DATA))


def read_tensors(folder, prefix):
    count = len(list(folder.glob(f"{prefix}_*.pb")))
    tensors = [onnx.load_tensor(folder / f"{prefix}_{i}.pb") for i in range(count)]
    return [onnx.numpy_helper.to_array(each) for each in tensors]


def data_sets(file, session):
    if file.parent.name != "light":
        folders = sorted(file.parent.glob("test_data_set_*"))
        return [(read_tensors(each, "input"), read_tensors(each, "output")) for each in folders]
    (shape,) = [each.shape for each in session.get_inputs()]
    ramp = np.arange(np.prod(shape)).reshape(shape) / np.prod(shape)
    return [([ramp.astype(np.float32)], read_tensors(file.parent, f"{file.stem}_output"))]


def has_protocol_type(value):
    kind = value.type.tensor_type.elem_type
    return kind != 0 and datatype_of(np.empty(0, onnx.helper.tensor_dtype_to_np_dtype(kind)))


def run(session, inputs):
    """NumPy has no BF16, so ONNX Runtime takes and gives that as raw values."""
    if all(
        each.type != "tensor(bfloat16)" for each in session.get_inputs() + session.get_outputs()
    ):
        return session.run(None, inputs)
    kind = onnx.helper.np_dtype_to_tensor_dtype
    values = {
        name: onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(array, kind(array.dtype))
        for name, array in inputs.items()
    }
    return [
        np.frombuffer(
            ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes()),
            onnx.helper.tensor_dtype_to_np_dtype(value.element_type()),
        ).reshape(value.shape())
        for value in session.run_with_ort_values(None, values)
    ]


def assert_same(found, wanted):
    for one, other in zip(found, wanted, strict=True):
        assert (one.shape, datatype_of(one)) == (other.shape, datatype_of(other))
        if datatype_of(other) in {"BF16", "FP16", "FP32", "FP64"}:
            np.testing.assert_allclose(one.astype(float), other.astype(float), **TOLERANCE)
        else:
            np.testing.assert_array_equal(one, other)


def reference(file):
    """For each data set, the inputs, ONNX Runtime's outputs, and the package's if they agree."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    runs = []
    for arrays, wanted in data_sets(file, session):
        inputs = dict(zip([each.name for each in session.get_inputs()], arrays, strict=True))
        own = run(session, inputs)
        try:
            assert_same(own, wanted)
        except AssertionError:
            runs.append((inputs, own, None))
        else:
            runs.append((inputs, own, wanted))
    return runs


@pytest.mark.parametrize("file", CASES, ids=name_of)
def test_a_case_gives_the_same_result(server, file):
    graph = onnx.load(file).graph
    if not all(map(has_protocol_type, [*graph.input, *graph.output])):
        pytest.skip("it has values that are not tensors of the protocol's types")
    try:
        runs = reference(file)
    except Exception:  # ONNX Runtime's errors have no class in common.
        pytest.skip("ONNX Runtime does not run it")
    assert runs
    if "training_dropout" in name_of(file) and runs[0][2] is None:
        pytest.skip("its result is random")
    server.load({"name": "m", "file": str(file)})
    for inputs, own, wanted in runs:
        found = list(server.answer(inputs or {"unused": np.array([False])}).values())
        assert_same(found, own)
        if wanted is not None:
            assert_same(found, wanted)
