"""Clients that write HTTP/2 themselves: the one that sends most, and those that stall or vanish."""

import asyncio
import time

from .client_group import ClientGroup
from .http2 import FIRST_WINDOW, Connection, framed
from .models import UNRULY, Question
from .server import PATIENCE

WAVE = 100


class RawClients(ClientGroup):
    """Each public coroutine is one short episode, to be repeated."""

    async def stream(self, rate: float) -> None:
        """Waves of messages on one stream, where a second answer would show."""
        connection = await Connection.open(self._address)
        stream = connection.begin("ModelStreamInfer")
        waiting: dict[str, Question] = {}

        async def hear() -> None:
            await connection.receive()
            for wire in connection.replies(stream):
                self._ledger.check_streamed(waiting, self._encoder.streamed_reply.FromString(wire))

        try:
            began = time.monotonic()
            async with asyncio.timeout(PATIENCE):
                for count in range(WAVE, min(int(rate), 100 * WAVE) + WAVE, WAVE):
                    await connection.send(stream, self._wave(waiting))
                    while waiting and not connection.ended:
                        await hear()
                    await asyncio.sleep(began + count / rate - time.monotonic())
                await connection.send(stream, b"", end=True)
                while not connection.ended:
                    await hear()
            ending = "the server ended it"
        except (EOFError, OSError) as error:
            ending = repr(error)
        connection.drop()
        if waiting or not connection.ended:
            self._ledger.fault("lost", f"{len(waiting)} on a stream: {ending}", len(waiting) or 1)

    def _wave(self, waiting: dict[str, Question]) -> bytes:
        questions = [self._questions.cheap() for _ in range(WAVE)]
        if self._chance.random() < 0.1:
            questions[WAVE // 2] = self._questions.layers("heavy", 100)
        parts = []
        for question in questions:
            number, wire = self._encoder.encode(question)
            waiting[number] = question
            parts.append(framed(wire))
        return b"".join(parts)

    def _unruly_message(self) -> bytes:
        heavy = self._chance.random() < 0.3
        question = self._questions.layers("heavy" if heavy else "cheap", 40, UNRULY)
        return framed(self._encoder.encode(question)[1])

    async def _visit(self, window: int, seconds: float) -> None:
        """Whole calls, a stream that is left open, and a call that stops within its message."""
        connection = await Connection.open(self._address, window)
        for _ in range(5):
            await connection.send(connection.begin("ModelInfer"), self._unruly_message(), end=True)
        several = b"".join(self._unruly_message() for _ in range(4))
        await connection.send(connection.begin("ModelStreamInfer"), several)
        cut = self._unruly_message()
        await connection.send(connection.begin("ModelInfer"), cut[: len(cut) // 2])
        await asyncio.sleep(seconds)
        connection.drop(reset=self._chance.random() < 0.5)

    async def vanish(self) -> None:
        await self._visit(window=FIRST_WINDOW, seconds=self._chance.choice([0, 0.001, 0.01]))
        self._ledger.events["vanished clients"] += 1
        await asyncio.sleep(0.2)

    async def stall(self) -> None:
        await self._visit(window=0, seconds=self._chance.uniform(0.5, 3))
        self._ledger.events["stalled clients"] += 1
