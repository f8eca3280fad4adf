"""Serves a model that gives one response to each request."""

import asyncio
import inspect

import numpy as np

from ..channel import LAST, Slot
from ..errors import ModelError, log
from .calls import server
from .model import LoadedModel, Message
from .outbox import Activity, Outbox, Outputs, read_response


class BatchRunner:
    """Each message of a batch is a request of its own, as it is in Triton.

    The server takes a batch's outputs as one tensor each. If the responses do not make one, the
    batch fails, and the server runs its messages one by one.
    """

    def __init__(self, model: LoadedModel) -> None:
        self._model = model
        self._activity = Activity()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._joins = True

    def serve(self) -> None:
        """Returns once the server has gone."""
        channel = self._model.channel
        while (slot := channel.next()) is not None:
            _, server().lane, _, parameter_bytes = channel.head
            try:
                self._model.write(slot, self._run(slot, parameter_bytes))
            except BaseException as error:
                failure = self._model.explain(error)
                channel.fail(failure.code, str(failure))
            else:
                channel.finish(LAST)
        self._model.finalize()
        if self._loop is not None:
            self._loop.close()

    def _run(self, slot: Slot, parameter_bytes: int) -> Outputs:
        messages = self._model.read(slot, parameter_bytes)
        if len(messages) == 1:
            return self._execute(messages)[0]
        if self._joins:
            rows = [message.rows for message in messages]
            if (joined := self._join(self._execute(messages), rows)) is not None:
                return joined
            self._joins = False
            log(
                "from now on its requests run one at a time, since its responses do not have their "
                "requests' rows, or differ in shape",
                self._model.channel.setup["name"],
                "warning",
            )
        raise ModelError("the responses of a batch cannot be joined")

    def _join(self, responses: list[Outputs], rows: list[int]) -> Outputs | None:
        joined = {}
        for name in self._model.output_names():
            arrays = [response[name] for response in responses if name in response]
            if [array.shape[:1] for array in arrays] != [(count,) for count in rows]:
                return None
            if len({(array.shape[1:], array.dtype) for array in arrays}) != 1:
                return None
            joined[name] = np.concatenate(arrays)
        return joined

    def _execute(self, messages: list[Message]) -> list[Outputs]:
        outboxes = [Outbox(self._activity) for _ in messages]
        requests = [
            self._model.request(message, outbox)
            for message, outbox in zip(messages, outboxes, strict=True)
        ]
        responses = self._model.instance.execute(requests)
        if inspect.isawaitable(responses):
            self._loop = self._loop or asyncio.new_event_loop()
            responses = self._loop.run_until_complete(responses)
        if responses is not None:
            if not isinstance(responses, list | tuple) or len(responses) != len(messages):
                raise ModelError("execute must return a list with one response for each request")
            for response, outbox in zip(responses, outboxes, strict=True):
                if response is not None:
                    outbox.put(read_response(response), last=True)
        del requests  # A sender that the model has not kept now ends its request.
        return [self._await_response(outbox) for outbox in outboxes]

    def _await_response(self, outbox: Outbox) -> Outputs:
        with self._activity.changed:
            self._activity.changed.wait_for(lambda: outbox.items or outbox.closed)
            item = (
                outbox.items[0].value if outbox.items else ModelError("the model sent no response")
            )
        if isinstance(item, ModelError):
            raise item
        return item
