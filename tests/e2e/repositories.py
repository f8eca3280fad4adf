"""Writes model repositories as Triton takes them."""

import sys
import textwrap

from python_models import PRELUDE
from servers import PATIENT

# `first(request)` is its first input, and `reply(y=...)` a response.
TRITON_PRELUDE = f"""{PRELUDE}\
import json, threading
import triton_python_backend_utils as pb
FINAL = pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL
def first(request):
    return request.inputs()[0].as_numpy()
def reply(**arrays):
    return pb.InferenceResponse([pb.Tensor(name, np.array(x)) for name, x in arrays.items()])
"""
HTTP = ("--http", "127.0.0.1:0")


def tensors(takes="INT32", gives="INT32", dims="[-1]", more_input="", more_output=""):
    """An input x and an output y."""
    return (
        f'input [{{name: "x" data_type: TYPE_{takes} dims: {dims} {more_input}}}]\n'
        f'output [{{name: "y" data_type: TYPE_{gives} dims: {dims} {more_output}}}]\n'
    )


def ensemble(*steps):
    """Each step is a model, the tensor that it takes as x, and the one that it gives as y."""
    listed = ", ".join(
        f'{{model_name: "{model}" model_version: -1 input_map {{key: "x" value: "{takes}"}} '
        f'output_map {{key: "y" value: "{gives}"}}}}'
        for model, takes, gives in steps
    )
    return f'platform: "ensemble"\nensemble_scheduling {{step [{listed}]}}\n'


def add_model(root, name, config=None, source=None, versions=(1,)):
    """`source` is the body of the class. Returns the model's folder."""
    folder = root / name
    folder.mkdir(parents=True, exist_ok=True)
    if config is not None:
        (folder / "config.pbtxt").write_text(config)
    for version in versions:
        (folder / str(version)).mkdir(exist_ok=True)
        if source is not None:
            body = textwrap.indent(textwrap.dedent(source), "    ")
            text = f"{TRITON_PRELUDE}class TritonPythonModel:\n{body}"
            (folder / str(version) / "model.py").write_text(text)
    return folder


def each_request(expression):
    """A class that gives that response to each `request`, whose first input is `x`."""
    return f"""
def initialize(self, args):
    self.args = args
def execute(self, requests):
    return [{expression} for request in requests for x in [first(request)]]
"""


def settings(root, **keys):
    lanes = [{"name": "fast", "queue": PATIENT}, {"name": "bulk", "queue": PATIENT}]
    fixed = {"device": "cpu", "isolation": "streams", "max_message": "8MiB", "standby": False}
    return {
        **fixed,
        "python": sys.executable,
        "lanes": lanes,
        "model_repository": str(root),
        **keys,
    }
