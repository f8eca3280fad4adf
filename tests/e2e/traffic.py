"""Clients that keep the scripted model busy, and check every reply."""

import collections
import contextlib
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
from protocol import outputs
from servers import script

CLIENTS = 4


@contextlib.contextmanager
def traffic(server, steps=(1,)):
    """Yields the count of answers by status, which is complete after the block."""
    stop = threading.Event()
    lock = threading.Lock()
    answers = collections.Counter()

    def send(first):
        for x in itertools.takewhile(lambda _: not stop.is_set(), itertools.count(first, CLIENTS)):
            try:
                y = outputs(server.client.infer(script(x * 1000)))["y"].item()
                status = "OK" if y - x * 1000 in steps else "WRONG"
            except grpc.RpcError as error:
                status = error.code().name
            with lock:
                answers[status] += 1

    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(send, first) for first in range(CLIENTS)]
        try:
            yield answers
        finally:
            stop.set()
        for client in clients:
            client.result()
