"""Responses on their way from any of a model's threads to the one that speaks to the server."""

import collections
import threading
import time
from typing import Any, NamedTuple

from numpy.typing import NDArray

from ..channel import Code
from ..errors import ModelError
from .values import InferenceResponse, TritonError, TritonModelException

TRITONSERVER_RESPONSE_COMPLETE_FINAL = 1
_MAX_UNSENT_PARTS = 1024

Outputs = dict[str, NDArray[Any]]


class Item(NamedTuple):
    value: Outputs | ModelError
    seconds: float  # What the model took to make it.


class Activity:
    """What the outboxes of one process share."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.events = 0  # It rises whenever any outbox gains or loses something.

    def record(self) -> None:
        """The caller holds `changed`."""
        self.events += 1
        self.changed.notify_all()


def read_response(response: object) -> Outputs | ModelError:
    if not isinstance(response, InferenceResponse):
        return ModelError(f"the model gave a {type(response).__name__}, not an InferenceResponse")
    if (error := response.error()) is not None:
        invalid = error.code() == TritonError.INVALID_ARG
        return ModelError(error.message(), Code.INVALID_ARGUMENT if invalid else Code.INTERNAL)
    return {tensor.name(): tensor.copy_to_send() for tensor in response.output_tensors()}


class Outbox:
    """The responses to one request. Hold `activity.changed` to read its fields."""

    def __init__(self, activity: Activity) -> None:
        self.activity = activity
        self.items: collections.deque[Item] = collections.deque()
        self.closed = False
        self.ends_with_item = False  # Whether the final flag came with a response.
        self.cancelled = False
        self.events_seen = -1
        self.working_since = time.monotonic()

    def put(self, item: Outputs | ModelError | None, last: bool) -> None:
        """It waits while a client is far behind, and does nothing after the last."""
        seconds = time.monotonic() - self.working_since
        with self.activity.changed:
            self.activity.changed.wait_for(
                lambda: last or self.cancelled or len(self.items) < _MAX_UNSENT_PARTS
            )
            if item is not None and not self.closed and not self.cancelled:
                self.items.append(Item(item, seconds))
                self.ends_with_item = last
            self.closed = self.closed or last
            self.working_since = time.monotonic()
            self.activity.record()

    def cancel(self) -> None:
        with self.activity.changed:
            self.cancelled = True
            self.items.clear()
            self.activity.record()


class InferenceResponseSender:
    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox

    def send(self, response: InferenceResponse | None = None, flags: int = 0) -> None:
        if flags not in (0, TRITONSERVER_RESPONSE_COMPLETE_FINAL) or (not response and not flags):
            raise TritonModelException("send takes a response, the final flag, or both")
        if self._outbox.closed:
            raise TritonModelException("the final response to this request has been sent")
        self._outbox.put(None if response is None else read_response(response), last=bool(flags))

    def is_cancelled(self) -> bool:
        return self._outbox.cancelled

    def __del__(self) -> None:
        """Its client would otherwise wait for ever, as when a model's thread has died."""
        if not self._outbox.closed:
            cause = "the model dropped the request without sending its final response"
            self._outbox.put(ModelError(cause), last=True)
