"""Serves a model of examples/service in Triton's Python back end: its first input and output.

This build of the back end cannot make NumPy 2's arrays, and so cannot read BYTES. Every tensor goes
through DLPack instead, and text and files as UINT8, which is no slower.
"""

import inspect
import json
import runpy
from typing import Any

import numpy as np
import triton_python_backend_utils as triton


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        config = json.loads(args["model_config"])
        settings = {key: value["string_value"] for key, value in config["parameters"].items()}
        self.model = runpy.run_path(settings["file"])["Model"]({"device": settings["device"]})
        self.output = next(iter(self.model.outputs))
        self.streams = inspect.isgeneratorfunction(self.model.__call__)

    def response(self, value: Any) -> Any:  # noqa: ANN401
        if isinstance(value, str):
            value = np.frombuffer(bytearray(value.encode()), np.uint8)
        return triton.InferenceResponse([triton.Tensor.from_dlpack(self.output, value)])

    def execute(self, requests: list[Any]) -> list[Any] | None:
        inputs = [np.from_dlpack(request.inputs()[0]).tobytes() for request in requests]
        if self.streams:
            (request,) = requests
            sender = request.get_response_sender()
            for part in self.model(inputs, json.loads(request.parameters())):
                sender.send(self.response(part[self.output]))
            sender.send(flags=triton.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
            return None
        result = self.model(inputs)[self.output]
        if len(requests) == 1:
            return [self.response(result)]
        return [self.response(row) for row in np.split(result, len(requests))]
