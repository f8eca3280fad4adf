"""Serves a model of examples/service in MLServer: its first input and output."""

import runpy
from collections.abc import AsyncIterator
from typing import Any

from mlserver import MLModel, types  # type: ignore[import-not-found]


class Runtime(MLModel):  # type: ignore[misc]
    async def load(self) -> bool:
        settings = self.settings.parameters.extra
        self.model = runpy.run_path(settings["file"])["Model"]({"device": settings["device"]})
        return True

    def response(self, outputs: dict[str, Any]) -> types.InferenceResponse:
        name = next(iter(self.model.outputs))
        value = outputs[name]
        if isinstance(value, str):
            output = types.ResponseOutput(
                name=name, datatype="BYTES", shape=[1], data=[value.encode()]
            )
        else:
            shape, data = list(value.shape), value.ravel().tolist()
            output = types.ResponseOutput(name=name, datatype="FP32", shape=shape, data=data)
        return types.InferenceResponse(model_name=self.name, outputs=[output])

    async def predict(self, payload: types.InferenceRequest) -> types.InferenceResponse:
        return self.response(self.model(list(payload.inputs[0].data)))

    async def predict_stream(
        self, payloads: AsyncIterator[types.InferenceRequest]
    ) -> AsyncIterator[types.InferenceResponse]:
        async for payload in payloads:
            for part in self.model(list(payload.inputs[0].data), payload.parameters.model_extra):
                yield self.response(part)
