"""Timed messages from one thread that never sleeps, and heavy loads from other processes."""

import contextlib
import gc
import http.client
import itertools
import math
import multiprocessing
import random
import select
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from tools.peers.rest.connections import Connection

CONNECTIONS = 64
DEADLINE = 60  # Seconds.
WARM_UP = 0.2  # Seconds, which wake the server's threads.


@dataclass
class Samples:
    micros: list[float] = field(default_factory=list)  # Infinite for a failed or wrong reply.

    def percentile(self, rank: float) -> float:
        return sorted(self.micros)[math.ceil(len(self.micros) * rank / 100) - 1]

    @property
    def errors(self) -> int:
        return self.micros.count(math.inf)


class Client:
    """A pool of connections that all send the same request. It checks replies after timing them."""

    def __init__(
        self, connect: Callable[[], Connection], is_right: Callable[[bytes], bool]
    ) -> None:
        self._is_right = is_right
        self._idle: list[Connection] = []
        self._by_fd: dict[int, Connection] = {}
        self._readable = select.epoll()
        # Each connection makes a call, since a server soon closes one that has never been used.
        for _ in range(CONNECTIONS):
            connection = connect()
            self._by_fd[connection.socket.fileno()] = connection
            self._readable.register(connection.socket, select.EPOLLIN)
            self._idle.append(connection)
            self._exchange([time.monotonic()])

    def close(self) -> None:
        self._readable.close()
        for each in self._by_fd.values():
            each.socket.close()

    def _exchange(self, times: Iterable[float]) -> list[tuple[float, float, bytes]]:
        """Sends each message at its time, or once a connection is free."""
        waiting = iter(times)
        due, progress = next(waiting, math.inf), time.monotonic()
        busy: dict[Connection, float] = {}
        calls: deque[tuple[float, float, bytes]] = deque()  # It grows without copying.
        gc.disable()
        while busy or due < math.inf:
            now = time.monotonic()
            if now >= due and self._idle:
                connection = self._idle.pop()
                connection.send()
                busy[connection], due, progress = due, next(waiting, math.inf), now
            elif busy and now > progress + DEADLINE:
                raise RuntimeError(f"no answer came in {DEADLINE} s")
            for fd, _ in self._readable.poll(0, CONNECTIONS):
                connection = self._by_fd[fd]
                if (reply := connection.receive()) is not None:
                    calls.append((busy.pop(connection), time.monotonic(), reply))
                    self._idle.append(connection)
        gc.enable()
        return list(calls)

    def latencies(self, rate: float, seconds: float, seed: int) -> Samples:
        """Arrivals are Poisson's, and each is timed from when it was due."""
        chance = random.Random(seed)
        gaps = [chance.expovariate(rate) for _ in range(math.ceil(rate * (WARM_UP + seconds)))]
        start = time.monotonic()
        calls = self._exchange(start + offset for offset in itertools.accumulate(gaps))
        return Samples(
            [
                (ended - due) * 1e6 if reply and self._is_right(reply) else math.inf
                for due, ended, reply in calls
                if due >= start + WARM_UP
            ]
        )

    def saturated(self, seconds: float) -> tuple[float, int]:
        """With every connection busy: the right replies a second, and the number of others."""
        begin = time.monotonic() + WARM_UP
        end = begin + seconds
        calls = self._exchange(itertools.takewhile(lambda now: now < end, iter(time.monotonic, 0)))
        right = [ended for _, ended, reply in calls if reply and self._is_right(reply)]
        return sum(begin <= ended < end for ended in right) / seconds, len(calls) - len(right)


@dataclass
class Load:
    """Its fields are set once it has stopped."""

    per_second: float = 0
    errors: int = 0


@contextlib.contextmanager
def back_to_back(
    address: str, path: str, body: bytes, ending: bytes, connections: int
) -> Iterator[Load]:
    """Yields once the load flows. A reply that is whole ends with `ending`."""
    context = multiprocessing.get_context("fork")
    stop, results = context.Event(), context.SimpleQueue()

    def send() -> None:
        connection = http.client.HTTPConnection(address, timeout=DEADLINE)
        try:
            while not stop.is_set():
                connection.request("POST", path, body, {"Content-Type": "application/json"})
                response = connection.getresponse()
                reply = response.read()
                right = response.status == 200 and reply.endswith(ending)
                results.put("" if right else f"{response.status} {reply[-200:]!r}")
        except (OSError, http.client.HTTPException) as error:
            results.put(repr(error))

    senders = [context.Process(target=send) for _ in range(connections)]
    for sender in senders:
        sender.start()
    load, errors = Load(), []
    try:
        if error := results.get():
            raise RuntimeError(f"{path} failed: {error}")
        began = time.monotonic()
        yield load
    finally:
        stop.set()
        while any(sender.is_alive() for sender in senders) or not results.empty():
            if results.empty():
                time.sleep(0.001)
            else:
                errors.append(results.get())
    load.per_second = errors.count("") / (time.monotonic() - began)
    load.errors = len(errors) - errors.count("")
