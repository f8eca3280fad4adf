"""A server for ONNX models, on the GPU if there is one."""

import ctypes
import os
import struct
import sys

import numpy as np
import pytest
from protocol import TYPES, failure, message
from servers import Server, eventually

# The interpreter whose ONNX Runtime the server loads.
PYTHON = os.environ.get("LANEWAY_ONNX_PYTHON", sys.executable)


def has_gpu():
    try:
        return ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False


DEVICE = os.environ.get("LANEWAY_TEST_DEVICE") or ("cuda" if has_gpu() else "cpu")
needs_gpu = pytest.mark.skipif(DEVICE != "cuda", reason="there is no GPU")


def config(*models, device=DEVICE):
    queue = {"timeout": "10min", "messages": 4096}
    lanes = [{"name": name, "queue": dict(queue)} for name in ("fast", "bulk")]
    lanes[0]["max_cost"] = "10min"  # So that a priority can bring any message.
    # On the CPU, idle-priority threads would starve on a busy machine.
    isolation = "streams" if device == "cpu" else "auto"
    fixed = {"device": device, "isolation": isolation, "standby": "off", "python": PYTHON}
    return {**fixed, "lanes": lanes, "models": list(models)}


def datatype_of(array):
    """The protocol's name for an array's type, or None."""
    if array.dtype.kind in "OSU":
        return "BYTES"
    if array.dtype.name == "bfloat16":
        return "BF16"
    return next((name for name, dtype in TYPES.items() if array.dtype == dtype), None)


def request(model, inputs, priority=None):
    made = message("ModelInferRequest")(model_name=model)
    for name, array in inputs.items():
        made.inputs.add(name=name, datatype=datatype_of(array), shape=array.shape)
        if datatype_of(array) == "BYTES":
            texts = [each.encode() if isinstance(each, str) else each for each in array.flat]
            made.raw_input_contents.append(b"".join(struct.pack("<I", len(t)) + t for t in texts))
        else:
            made.raw_input_contents.append(array.tobytes())
    if priority is not None:
        made.parameters["priority"].uint64_param = priority
    return made


def decode(datatype, raw):
    if datatype == "BF16":
        import ml_dtypes

        return np.frombuffer(raw, ml_dtypes.bfloat16)
    if datatype != "BYTES":
        return np.frombuffer(raw, TYPES[datatype])
    texts = []
    while raw:
        end = 4 + struct.unpack_from("<I", raw)[0]
        texts.append(raw[4:end].decode())
        raw = raw[end:]
    return np.array(texts, object)


def outputs(reply):
    return {
        tensor.name: decode(tensor.datatype, raw).reshape(tensor.shape)
        for tensor, raw in zip(reply.outputs, reply.raw_output_contents, strict=True)
    }


def assert_close(found, wanted):
    assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
    if wanted.dtype.kind != "f":
        np.testing.assert_array_equal(found, wanted)
        return
    # A GPU multiplies in TF32.
    tolerance = 5e-3 if DEVICE == "cuda" or wanted.dtype == np.float16 else 1e-5
    found, wanted = found.astype(float), wanted.astype(float)
    assert np.linalg.norm(found - wanted) <= tolerance * np.linalg.norm(wanted)


class Host(Server):
    """A server that tests share, since a reload is much quicker than a start."""

    def __init__(self, folder, device=DEVICE):
        self.device = device
        super().__init__(folder, config({"name": "echo"}, device=device))

    def load(self, *models):
        """Serves these models in place of the last ones."""
        start = len(self.log())
        assert self.reload(config(*models, device=self.device)), self.log()[start:]

    def refusal(self, model):
        """The line that says why the model does not load, less the path of its file."""
        start = len(self.log())
        assert not self.reload(config(model, device=self.device)), "the model loaded"

        def failures():
            return [line for line in self.log()[start:].splitlines() if "reload failed" in line]

        eventually(failures)
        return failures()[0].replace(model.get("file", "FILE"), "FILE")

    def answer(self, inputs, model="m", priority=None):
        return outputs(self.client.infer(request(model, inputs, priority)))

    def error(self, inputs, model="m"):
        return failure(self.client.begin(request(model, inputs)))

    def model_status(self, model="m"):
        return next(each for each in self.status()["models"] if each["name"] == model)

    def tensors(self, model="m"):
        """The names, types and shapes of the model's inputs, and of its outputs."""
        reply = self.client.ask("ModelMetadata", name=model).result()
        return [
            [(each.name, each.datatype, list(each.shape)) for each in side]
            for side in (reply.inputs, reply.outputs)
        ]
