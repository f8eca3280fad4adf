"""Gives a model its requests, and writes its responses into a slot."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..channel import MAX_RANK, Channel, Code, Slot
from ..declaration import Declaration
from ..errors import ModelError, describe, log_traceback
from ..tensors import Spec, read_inputs, write_outputs
from .outbox import InferenceResponseSender, Outbox, Outputs
from .requests import InferenceRequest
from .values import Tensor


@dataclass(frozen=True)
class Message:
    inputs: Outputs
    parameters: dict[str, Any]
    request_id: str
    rows: int = 0  # Only where messages are joined.


class LoadedModel:
    def __init__(self, channel: Channel, instance: Any, declared: Declaration, file: str) -> None:
        self.channel = channel
        self.instance = instance
        self._declared = declared
        self._file = file

    def read(self, slot: Slot, parameter_bytes: int) -> list[Message]:
        """The messages of a batch. BatchRequest in core/ipc/channel.h describes the text."""
        inputs = read_inputs(slot, self._declared.inputs)
        try:
            parameters, *listed = json.loads(bytes(slot.parameters[:parameter_bytes]))
        except ValueError:
            cause = f"the request's parameters and id take over {len(slot.parameters)} bytes"
            raise ModelError(cause, Code.RESOURCE_EXHAUSTED) from None
        parameters = {name: value for name, value in parameters.items() if value is not None}
        if len(listed) == 1:
            return [Message(inputs, parameters, listed[0][1])]
        messages, first = [], 0
        for rows, request_id in listed:
            own = {name: array[first : first + rows] for name, array in inputs.items()}
            messages.append(Message(own, parameters, request_id, rows))
            first += rows
        return messages

    def request(self, message: Message, outbox: Outbox) -> InferenceRequest:
        request = InferenceRequest(
            request_id=message.request_id,
            inputs=[
                Tensor(spec.name, message.inputs[spec.name], spec.type)
                for spec in self._declared.inputs
                if spec.name in message.inputs
            ],
            requested_output_names=self.output_names(),
            model_name=self.channel.setup["name"],
            parameters=message.parameters,
        )
        request.sender = InferenceResponseSender(outbox)
        return request

    def output_names(self) -> Sequence[str]:
        return [spec.name for spec in self._declared.outputs]

    def write(self, slot: Slot, outputs: Outputs) -> None:
        """As in Triton, an output has the shape that the model gave it, and others are dropped."""
        outputs = {name: outputs[name] for name in self.output_names() if name in outputs}
        if any(array.ndim > MAX_RANK for array in outputs.values()):
            raise ModelError(f"an output has more than {MAX_RANK} dimensions")
        specs = [
            Spec(spec.name, spec.type, outputs[spec.name].shape) if spec.name in outputs else spec
            for spec in self._declared.outputs
        ]
        write_outputs(slot, specs, outputs, self.channel.setup["max_message"], whole=False)

    def explain(self, error: BaseException) -> ModelError:
        """What the client is told of an exception. The log gets its traceback."""
        if isinstance(error, ModelError):
            return error
        log_traceback(error, self.channel.setup["name"])
        if isinstance(error, SystemExit):
            # The interpreter would wait for the model's threads, and look alive meanwhile.
            os._exit(error.code if isinstance(error.code, int) else 1)
        # A client is told the file's name, and not where the server keeps it.
        folder = self._file.rpartition("/")[0] + "/"
        return ModelError(describe(error, self._file).removeprefix(folder))

    def finalize(self) -> None:
        try:
            if hasattr(self.instance, "finalize"):
                self.instance.finalize()
        except Exception as error:
            log_traceback(error, self.channel.setup["name"])
