"""Serves a model that sends any number of responses to a request, from any of its threads."""

import asyncio
import inspect
import queue
import threading
import time

from ..channel import BEGIN, LAST, MORE, NO_PART_YET, STOP
from ..errors import ModelError
from .calls import server
from .model import LoadedModel, Message
from .outbox import Activity, Item, Outbox
from .requests import InferenceRequest

# While no request has a response, this is how long one round of their steps takes. A new request,
# or a cancellation, is seen after that at the latest.
_IDLE_ROUND_SECONDS = 0.005
_NOTHING = Item({}, seconds=-1)

_Job = tuple[int, Message, Outbox]  # The number is its lane.


class DecoupledRunner:
    """The model stays on the thread that initialised it. Another takes the server's steps."""

    def __init__(self, model: LoadedModel) -> None:
        self._model = model
        self._activity = Activity()
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._outboxes: dict[tuple[int, int], Outbox] = {}  # By lane and number.

    def serve(self) -> None:
        """Returns once the server has gone."""
        threading.Thread(target=self._take_steps, name="laneway-steps", daemon=True).start()
        if inspect.iscoroutinefunction(self._model.instance.execute):
            asyncio.run(self._execute_together())
        else:
            for job in iter(self._jobs.get, None):
                self._execute(*job)
        self._model.finalize()

    def _execute(self, lane: int, message: Message, outbox: Outbox) -> None:
        if outbox.cancelled:
            return
        # It is held until an exception has been reported, which says more than a dropped sender.
        request = self._begin(lane, message, outbox)
        try:
            self._check_result(self._model.instance.execute([request]))
        except BaseException as error:
            outbox.put(self._model.explain(error), last=True)

    async def _execute_together(self) -> None:
        tasks = set()
        while (job := await asyncio.to_thread(self._jobs.get)) is not None:
            task = asyncio.create_task(self._execute_async(*job))
            tasks.add(task)
            task.add_done_callback(tasks.discard)

    async def _execute_async(self, lane: int, message: Message, outbox: Outbox) -> None:
        request = self._begin(lane, message, outbox)
        try:
            self._check_result(await self._model.instance.execute([request]))
        except (Exception, SystemExit) as error:
            outbox.put(self._model.explain(error), last=True)

    def _begin(self, lane: int, message: Message, outbox: Outbox) -> InferenceRequest:
        server().lane = lane
        outbox.working_since = time.monotonic()
        return self._model.request(message, outbox)

    def _check_result(self, result: object) -> None:
        if result is not None and (not isinstance(result, list) or any(result)):
            raise ModelError("a decoupled model must send its responses, and not return them")

    def _take_steps(self) -> None:
        channel = self._model.channel
        while (slot := channel.next()) is not None:
            step, lane, number, parameter_bytes = channel.head
            key = lane, number
            try:
                if step == BEGIN:
                    self._outboxes[key] = Outbox(self._activity)
                    [message] = self._model.read(slot, parameter_bytes)
                    self._jobs.put((lane, message, self._outboxes[key]))
                item, end = (_NOTHING, LAST) if step == STOP else self._take(self._outboxes[key])
                if isinstance(item.value, ModelError):
                    raise item.value
                self._model.write(slot, item.value)
                channel.finish(end, item.seconds)
            except Exception as error:
                end, failure = LAST, self._model.explain(error)
                channel.fail(failure.code, str(failure))
            if end == LAST and key in self._outboxes:
                self._outboxes.pop(key).cancel()
        for outbox in self._outboxes.values():
            outbox.cancel()
        self._jobs.put(None)

    def _take(self, outbox: Outbox) -> tuple[Item, int]:
        """It waits only if nothing has happened since this request's last step."""
        activity = self._activity
        with activity.changed:
            if outbox.events_seen < 0:
                outbox.events_seen = activity.events
            activity.changed.wait_for(
                lambda: outbox.items or outbox.closed or activity.events != outbox.events_seen,
                _IDLE_ROUND_SECONDS / len(self._outboxes),
            )
            item = outbox.items.popleft() if outbox.items else None
            if item is not None:
                activity.record()
            outbox.events_seen = activity.events
            if outbox.closed and not outbox.items and (item is None or outbox.ends_with_item):
                return item or _NOTHING, LAST
            return (_NOTHING, NO_PART_YET) if item is None else (item, MORE)
