"""Runs the clients side by side with the disruptions, and samples the server's memory."""

import asyncio
import functools
import itertools
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .clients import Clients
from .disruptions import Disruptions, Step
from .http_clients import HttpClients
from .ledger import Ledger
from .memory import PARTS, Series
from .models import LANES, Configurations, Questions
from .raw_clients import RawClients
from .server import Server, SoakError, memory_of
from .wire import Encoder

FAULTY_SHARE = 2 / 3  # Of the whole time. In the rest, workers live long enough to show a leak.
SAMPLES_IN_A_PERIOD = 50

# The front end keeps the memory of its busiest moment, so its live heap is the finer measure.
FRONT_END_TOLERANCE = 2 << 20
HEAP_TOLERANCE = 32 << 10
WORKER_TOLERANCE = 256 << 10


@dataclass(frozen=True)
class Plan:
    build: Path
    device: str
    isolation: str
    seconds: float
    rate: float
    kills: bool
    seed: int
    log: Path | None


@dataclass(frozen=True)
class Phase:
    name: str
    seconds: float
    memory: list[Series]


class Soak:
    """Each phase has one period of load for each part of a series, and a rest after each period."""

    def __init__(
        self, plan: Plan, configurations: Configurations, server: Server, ledger: Ledger
    ) -> None:
        self._plan = plan
        self._crashing = configurations.crashing
        self._server = server
        self._chance = random.Random(plan.seed)
        questions = Questions(plan.device, self._chance)
        shared = (Encoder(plan.build, ledger), questions, ledger, self._chance)
        self._raw = RawClients(server.address, *shared)
        self._clients = Clients(server.address, *shared)
        self._http = HttpClients(server.http_address, *shared)
        self._disruptions = Disruptions(
            server, configurations, self._clients, questions, ledger, self._chance
        )

    async def run(self) -> list[Phase]:
        phases = []
        seconds = self._plan.seconds
        if self._plan.kills:
            steps = self._disruptions.faults()
            phases.append(await self._phase("with faults", FAULTY_SHARE * seconds, steps, {}))
            seconds -= phases[0].seconds
        lasting = self._server.pids()
        phases.append(
            await self._phase("with no faults", seconds, self._disruptions.reloads(), lasting)
        )
        await self._clients.close()
        return phases

    async def _phase(
        self, name: str, seconds: float, steps: list[Step], lasting: dict[str, list[int]]
    ) -> Phase:
        """`lasting` has the workers, by role, that must live through the phase."""
        resident = [(Series("front end", FRONT_END_TOLERANCE), [self._server.pid])]
        resident += [
            (Series(role, WORKER_TOLERANCE), pids) for role, pids in lasting.items() if pids
        ]
        heap = Series("live heap at rest", HEAP_TOLERANCE)
        endless = itertools.cycle(steps)
        for _ in range(PARTS):
            await self._period(seconds / PARTS, endless, resident)
            await self._rest()
            heap.samples.append(self._server.metric("connection_memory_bytes"))
        return Phase(name, seconds, [heap, *(series for series, _ in resident)])

    async def _period(
        self, seconds: float, steps: Iterator[Step], resident: list[tuple[Series, list[int]]]
    ) -> None:
        over = asyncio.Event()

        async def repeat(episode: Step) -> None:
            while not over.is_set():
                await episode()

        async def sample() -> None:
            for _ in range(SAMPLES_IN_A_PERIOD):
                await asyncio.sleep(seconds / SAMPLES_IN_A_PERIOD)
                for series, pids in resident:
                    series.samples.append(sum(memory_of(pid, "VmRSS") for pid in pids))

        clients = self._clients
        episodes: list[Step] = [
            *[functools.partial(self._raw.stream, self._plan.rate / 2)] * 2,
            *[clients.cheap] * 3,
            *[clients.heavy] * 2,
            *[self._raw.stall] * 3,
            *[clients.guest, clients.retry, clients.flood, clients.cancel, clients.abandon_stream],
            self._raw.vanish,
            *[self._http.cheap, self._http.heavy, self._http.flood],
            *[self._http.leave] * 3,
        ]
        end = time.monotonic() + seconds
        async with asyncio.TaskGroup() as group:
            group.create_task(sample())
            for episode in episodes:
                group.create_task(repeat(episode))
            while time.monotonic() < end:
                await asyncio.sleep(self._chance.uniform(0, min(3, seconds / 10)))
                await next(steps)()
            await self._disruptions.restore()
            over.set()

    async def _rest(self) -> None:
        server = self._server
        await server.until("the queues to empty", lambda: server.metric("queue_messages") == 0)
        for lane in LANES if self._crashing else []:
            await self._clients.harmless(lane)
        if not await self._clients.all_serve():
            raise SoakError("the server refuses messages after the load has gone")
        await self._clients.close()
        await server.until("connections to close", lambda: server.metric("connections") == 0)
        await asyncio.sleep(0.5)  # The server reads its heap ten times a second.
        self._clients.connect()
