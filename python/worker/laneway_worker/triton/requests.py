"""The requests that a model is given, and those that it makes of other models."""

import asyncio
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ..tensors import Spec, pack, unpack
from .calls import Replies, Reply, server
from .outbox import InferenceResponseSender
from .values import (
    InferenceResponse,
    Tensor,
    TritonError,
    TritonModelException,
    as_parameters,
    as_text,
)

TRITONSERVER_REQUEST_RELEASE_ALL = 1
# By gRPC's code.
_ERROR_CODES = {
    1: TritonError.CANCELLED,
    3: TritonError.INVALID_ARG,
    5: TritonError.NOT_FOUND,
    12: TritonError.UNSUPPORTED,
    14: TritonError.UNAVAILABLE,
}


@dataclass(frozen=True)
class PreferredMemory:
    """Outputs come in the host's memory, whatever this prefers."""

    preferred_memory_type: int
    preferred_device_id: int = 0


class InferenceTrace:
    """Laneway has no tracing, so there is never a context."""

    def get_context(self) -> None:
        return None


def _response_of(reply: Reply) -> InferenceResponse:
    head, data = reply
    if "error" in head:
        code = _ERROR_CODES.get(head["code"], TritonError.INTERNAL)
        return InferenceResponse(error=TritonError(head["error"], code))
    tensors, rest = [], memoryview(data)
    for each in head["outputs"]:
        array = unpack(rest[: each["bytes"]], each["type"]).reshape(each["shape"])
        tensors.append(Tensor(each["name"], array, each["type"]))
        rest = rest[each["bytes"] :]
    return InferenceResponse(tensors)


class ResponseIterator:
    """As in Triton, the last response of a decoupled model may have no tensors."""

    def __init__(self, number: int, replies: Replies) -> None:
        self._number = number
        self._replies = replies
        self._more = True

    def __iter__(self) -> "ResponseIterator":
        return self

    def __next__(self) -> InferenceResponse:
        if not self._more:
            raise StopIteration
        reply = self._replies.get()
        self._more = reply[0].get("more", False)
        return _response_of(reply)

    def cancel(self) -> None:
        server().tell("cancel", self._number)


class InferenceRequest:
    def __init__(
        self,
        request_id: str = "",
        correlation_id: int | str = 0,
        inputs: Iterable[Tensor] = (),
        requested_output_names: Iterable[str] = (),
        model_name: str | bytes = "",
        model_version: int = -1,
        flags: int = 0,
        timeout: int = 0,
        preferred_memory: PreferredMemory | None = None,
        trace: InferenceTrace | None = None,
        parameters: dict[str, Any] | str | None = None,
    ) -> None:
        self._id = request_id
        self._correlation_id = correlation_id
        self._inputs = list(inputs)
        self._outputs = list(dict.fromkeys(map(as_text, requested_output_names)))
        self._model = as_text(model_name)
        self._version = int(model_version)
        self._flags = flags
        self._timeout = int(timeout)
        self._parameters = as_parameters(parameters)
        self.sender: InferenceResponseSender | None = None  # Set if the server made the request.

    def inputs(self) -> list[Tensor]:
        return self._inputs

    def requested_output_names(self) -> set[str]:
        return set(self._outputs)

    def request_id(self) -> str:
        return self._id

    def correlation_id(self) -> int | str:
        return self._correlation_id

    def flags(self) -> int:
        return self._flags

    def set_flags(self, flags: int) -> None:
        self._flags = flags

    def timeout(self) -> int:
        return self._timeout

    def parameters(self) -> str:
        return json.dumps(self._parameters)

    def trace(self) -> InferenceTrace:
        return InferenceTrace()

    def get_response_sender(self) -> InferenceResponseSender:
        if self.sender is None:
            raise TritonModelException("only a request that execute was given has a sender")
        return self.sender

    def is_cancelled(self) -> bool:
        return self.sender is not None and self.sender.is_cancelled()

    def set_release_flags(self, flags: int) -> None:
        if flags != TRITONSERVER_REQUEST_RELEASE_ALL:
            raise TritonModelException("rescheduling a request is not supported")

    def exec(self, decoupled: bool = False) -> InferenceResponse | ResponseIterator:
        setup = server().setup
        if self._correlation_id or self._flags:
            raise TritonModelException("sequences (correlation_id and flags) are not supported")
        own = self._model == setup["name"] and self._version in (-1, setup["triton"]["version"])
        waits_for_itself = own and not setup["decoupled"]
        if waits_for_itself and setup["triton"]["instances"] == 1:
            raise TritonModelException("a model with one instance would wait for itself for ever")
        inputs, pieces = [], []
        for tensor in self._inputs:
            spec = Spec(tensor.name(), tensor.datatype, tuple(tensor.shape()))
            shape, data = pack(tensor.copy_to_send(), spec)
            inputs.append(
                {"name": spec.name, "type": spec.type, "shape": shape, "bytes": len(data)}
            )
            pieces.append(data)
        responses = ResponseIterator(
            *server().begin(
                "infer",
                b"".join(pieces),
                model=self._model,
                version=str(self._version) if self._version >= 0 else "",
                priority=server().lane + 1,
                waiting_pid=os.getpid() if waits_for_itself else 0,
                timeout_us=self._timeout,
                request_id=as_text(self._id),
                takes_parts=bool(decoupled),
                inputs=inputs,
                outputs=self._outputs,
                parameters=self._parameters,
            )
        )
        return responses if decoupled else next(responses)

    def async_exec(
        self, decoupled: bool = False
    ) -> "asyncio.Future[InferenceResponse | ResponseIterator]":
        return asyncio.get_running_loop().run_in_executor(None, self.exec, decoupled)
