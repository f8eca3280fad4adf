"""Clients that use gRPC: some wait for every answer, some retry, and some give up."""

import asyncio
import json
import random
from collections.abc import Callable
from typing import Any

import grpc

from .client_group import ClientGroup
from .ledger import MAX_ATTEMPTS, Ledger
from .models import FLOOD, RETRIED_FLOOD, UNRULY, Question, Questions
from .server import PATIENCE
from .wire import SERVICE, Encoder

# As docs/deployment.md advises.
RETRY_POLICY = {
    "maxAttempts": MAX_ATTEMPTS,
    "initialBackoff": "0.1s",
    "maxBackoff": "2s",
    "backoffMultiplier": 3,
    "retryableStatusCodes": ["UNAVAILABLE", "CANCELLED"],
}
SERVICE_CONFIG = {
    "loadBalancingConfig": [{"round_robin": {}}],
    "methodConfig": [{"name": [{}], "retryPolicy": RETRY_POLICY}],
}
RETRYING = [
    ("grpc.service_config", json.dumps(SERVICE_CONFIG)),
    ("grpc.per_rpc_retry_buffer_size", 128 << 20),
]
NOT_RETRYING = [("grpc.enable_retries", 0)]


class Clients(ClientGroup):
    """Each public coroutine that takes no argument is one short episode, to be repeated."""

    def __init__(
        self,
        address: str,
        encoder: Encoder,
        questions: Questions,
        ledger: Ledger,
        chance: random.Random,
    ) -> None:
        super().__init__(address, encoder, questions, ledger, chance)
        self._guest_present = True
        self._guest_call = asyncio.Lock()
        self.connect()

    def connect(self) -> None:
        options = [
            ("grpc.max_receive_message_length", -1),
            ("grpc.enable_http_proxy", 0),
            ("grpc.use_local_subchannel_pool", 1),
        ]
        self._channels = [
            grpc.aio.insecure_channel(self._address, [*options, *retries])
            for retries in (RETRYING, NOT_RETRYING, NOT_RETRYING, NOT_RETRYING)
        ]
        self._retrying, self._cheap, self._heavy, self._unruly = (
            channel.unary_unary(SERVICE + "ModelInfer", None, self._encoder.reply.FromString)
            for channel in self._channels
        )
        self._unruly_stream = self._channels[-1].stream_stream(
            SERVICE + "ModelStreamInfer", None, self._encoder.streamed_reply.FromString
        )

    async def close(self) -> None:
        for channel in self._channels:
            await channel.close()

    async def _ask(
        self, method: Callable[..., Any], question: Question, deadline: float = PATIENCE
    ) -> bool:
        number, wire = self._encoder.encode(question)
        try:
            self._ledger.check(question, number, await method(wire, timeout=deadline))
        except grpc.aio.AioRpcError as error:
            code = error.code().name
            if code != "DEADLINE_EXCEEDED":
                self._ledger.check_failure(question, number, code, error.details())
            elif deadline == PATIENCE:
                self._ledger.fault("lost", f"message {number}, {question.model}")
            return False
        return True

    async def cheap(self) -> None:
        await self._ask(self._cheap, self._questions.cheap())
        await asyncio.sleep(self._chance.uniform(0, 0.05))

    async def heavy(self) -> None:
        await self._ask(self._heavy, self._questions.heavy())
        await asyncio.sleep(self._chance.uniform(0, 0.2))

    async def retry(self) -> None:
        await self._ask(self._retrying, self._mixed("", 0.1))
        await asyncio.sleep(self._chance.uniform(0, 0.05))

    async def guest(self) -> None:
        async with self._guest_call:
            if self._guest_present:
                await self._ask(self._heavy, self._questions.layers("guest", 100))
        await asyncio.sleep(0.1)

    async def set_guest(self, present: bool) -> None:
        """Waits for a call under way, which might reach the server after the model's removal."""
        async with self._guest_call:
            self._guest_present = present

    async def flood(self) -> None:
        """More at once than the bulk lane holds."""
        method, model = self._chance.choice([(self._heavy, FLOOD), (self._retrying, RETRIED_FLOOD)])
        crowd = [self._questions.layers(model, 100) for _ in range(150)]
        await asyncio.gather(*(self._ask(method, question) for question in crowd))
        await asyncio.sleep(self._chance.uniform(2, 6))

    async def crash(self, lane: str, poison: int) -> bool:
        """Whether it ended a worker. The client would retry, were it given a status to retry."""
        question = self._questions.scripted(lane, poison)
        before = self._ledger.crashed[question.model]
        if await self._ask(self._retrying, question):
            self._ledger.fault("wrong", f"a crashing message for {question.model} was answered")
        return self._ledger.crashed[question.model] > before

    async def harmless(self, lane: str) -> None:
        await self._ask(self._cheap, self._questions.scripted(lane, self._chance.randrange(1000)))

    async def all_serve(self) -> bool:
        questions = self._questions
        each = [questions.echo(1, 8), questions.layers("cheap", 1), questions.layers("heavy", 300)]
        return all([await self._ask(self._cheap, question) for question in each])

    def _mixed(self, prefix: str, heavy_share: float) -> Question:
        heavy = self._chance.random() < heavy_share
        return (self._questions.heavy if heavy else self._questions.cheap)(prefix)

    async def cancel(self) -> None:
        """Cancellations and deadlines that race with every step of a message's way."""

        async def give_up() -> None:
            question = self._mixed(UNRULY, 0.15)
            patience = 10 ** self._chance.uniform(-4, -1.3)
            if self._chance.random() < 0.3:
                await self._ask(self._unruly, question, deadline=patience)
                return
            call = asyncio.create_task(self._ask(self._unruly, question))
            await asyncio.wait([call], timeout=patience)
            if call.cancel():
                self._ledger.events["cancelled calls"] += 1
            else:
                call.result()

        await asyncio.gather(*(give_up() for _ in range(16)))
        await asyncio.sleep(0.1)

    async def abandon_stream(self) -> None:
        call = self._unruly_stream(timeout=PATIENCE)
        waiting: dict[str, Question] = {}
        for _ in range(20):
            question = self._mixed(UNRULY, 0.2)
            number, wire = self._encoder.encode(question)
            waiting[number] = question
            await call.write(wire)
        for _ in range(self._chance.randrange(20)):
            self._ledger.check_streamed(waiting, await call.read())
        call.cancel()
        self._ledger.events["abandoned streams"] += 1
        await asyncio.sleep(0.5)
