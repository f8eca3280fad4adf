"""Clients that note when each message was due and when it was answered.

They do what `laneway bench` does not: keep a timeline, send files, and read streamed replies.
"""

import contextlib
import gc
import math
import multiprocessing
import random
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from multiprocessing.connection import Connection

import grpc

from tools.soak.wire import SERVICE

DEADLINE = 60  # Seconds.
# A call blocks its thread, so this many can be in flight. A later one is still timed from when it
# was due.
SENDERS = 256
SPIN = 400e-6  # A sender wakes this long before its message is due, since a sleep ends late.


@dataclass(frozen=True)
class Call:
    due: float  # By time.monotonic(), which all processes share.
    ended: float
    error: str = ""
    reply: bytes = b""

    @property
    def latency(self) -> float:
        return math.inf if self.error else self.ended - self.due


def connect(address: str) -> grpc.Channel:
    """With no retries, so that every failure shows."""
    options = [("grpc.enable_http_proxy", 0), ("grpc.enable_retries", 0)]
    return grpc.insecure_channel(address, [*options, ("grpc.use_local_subchannel_pool", 1)])


def call(method: Callable[..., bytes], request: bytes, due: float) -> Call:
    try:
        reply = method(request, timeout=DEADLINE)
    except grpc.RpcError as error:
        return Call(due, time.monotonic(), f"{error.code().name}: {error.details()}")
    return Call(due, time.monotonic(), reply=reply)


def send_at_random(address: str, request: bytes, rate: float, pipe: Connection) -> None:
    gc.disable()
    method = connect(address).unary_unary(SERVICE + "ModelInfer")
    calls: list[Call] = []
    stop, lock, gaps = threading.Event(), threading.Lock(), random.Random(0)
    latest, last = time.monotonic() + 0.5, math.inf

    def sender() -> None:
        nonlocal latest
        while True:
            with lock:
                due = latest = latest + gaps.expovariate(rate)
            stop.wait(due - SPIN - time.monotonic())
            if due > last:
                return
            while time.monotonic() < due:
                time.sleep(0)  # It lets the other senders have the GIL.
            calls.append(call(method, request, due))

    with ThreadPoolExecutor(SENDERS) as pool:
        jobs = [pool.submit(sender) for _ in range(SENDERS)]
        try:
            pipe.send(None)
            pipe.recv()
        finally:
            last = time.monotonic()
            stop.set()
    for job in jobs:
        job.result()
    pipe.send(calls)


@contextlib.contextmanager
def open_loop(address: str, request: bytes, rate: float) -> Iterator[list[Call]]:
    """Poisson arrivals, from a process of their own. The list is filled at the end."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=send_at_random, args=(address, request, rate, theirs))
    process.start()
    theirs.close()
    calls: list[Call] = []
    try:
        ours.recv()
        yield calls
        ours.send(None)
        calls += ours.recv()
    finally:
        ours.close()
        process.join()


@contextlib.contextmanager
def closed_loop(
    address: str, request: bytes, in_flight: int, error_in: Callable[[bytes], str] | None = None
) -> Iterator[list[Call]]:
    """Keeps messages in flight. The list grows as they end.

    To stream, give `error_in`, which reads a part's error. Each part then counts as a call.
    """
    calls: list[Call] = []
    stop, channel = threading.Event(), connect(address)

    def exchange() -> Iterator[Call]:
        due = time.monotonic()
        if error_in is None:
            yield call(channel.unary_unary(SERVICE + "ModelInfer"), request, due)
            return
        method = channel.stream_stream(SERVICE + "ModelStreamInfer")
        try:
            for part in method(iter([request]), timeout=DEADLINE):
                yield Call(due, time.monotonic(), error_in(part))
        except grpc.RpcError as error:
            yield Call(due, time.monotonic(), f"{error.code().name}: {error.details()}")

    def client() -> None:
        while not stop.is_set():
            for each in exchange():
                calls.append(each)
                if each.error:
                    stop.wait(0.01)

    with channel, ThreadPoolExecutor(in_flight) as pool:
        jobs = [pool.submit(client) for _ in range(in_flight)]
        try:
            yield calls
        finally:
            stop.set()
    for job in jobs:
        job.result()
