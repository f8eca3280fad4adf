"""Times text to embedding over HTTP, alone and beside generation, under Laneway and LitServe.

Run it as `python -m tools.peers.rest.text`, in a Python that has `litserve` and the packages of
examples/service. The servers run one after the other. It prints a Markdown table.
"""

import argparse
import base64
import contextlib
import json
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tools.peers.rest import common, traffic
from tools.peers.rest.connections import Http
from tools.peers.service.servers import MAX_BATCH, Addresses, Model, laneway_entry, models_of
from tools.peers.triton import launch

TEXT = "How do I reset the password of my account?"
PROMPT, TOKENS = "Write a long story about a lighthouse.", 32
GENERATIONS = 2  # At once, so that one is always waiting.


Start = Callable[[argparse.Namespace, list[Model]], contextlib.AbstractContextManager[Addresses]]


@contextlib.contextmanager
def laneway(args: argparse.Namespace, models: list[Model]) -> Iterator[Addresses]:
    entries = [laneway_entry(model) for model in models]
    with common.laneway(args, {"python": sys.executable, "models": entries}) as (_, address):
        yield {model.name: address for model in models}


@contextlib.contextmanager
def litserve(args: argparse.Namespace, models: list[Model]) -> Iterator[Addresses]:
    """A server for each model, so that no event loop or queue is shared.

    `embed` has no batches, since LitServe's batching loop adds to the time of a lone message.
    """

    def start(model: Model) -> str:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        command: list[str | Path] = [sys.executable, "-m", "tools.peers.rest.litserve_server"]
        command += [model.file, f"--device={args.device}", f"--port={port}"]
        batch = MAX_BATCH if model.name == "embed_many" else 1
        command += [f"--instances={model.instances}", f"--max-batch={batch}"]
        command.append(f"--batch-timeout={args.batch_timeout if batch > 1 else 0}")
        ready = rf"(?s)((?:.*?Application startup complete){{{model.instances}}})"
        stack.enter_context(launch.running(command, args.output / f"{model.name}.log", ready))
        return f"127.0.0.1:{port}"

    with contextlib.ExitStack() as stack:
        with ThreadPoolExecutor(len(models)) as pool:
            addresses = list(pool.map(start, models))
        yield {model.name: address for model, address in zip(models, addresses, strict=True)}


class Benchmark:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.rate: float = args.rate
        self.first: NDArray[np.float32] | None = None
        self.errors = 0

    def is_right(self, reply: bytes) -> bool:
        """Every embedding of both servers must be close to the first."""
        raw = base64.b64decode(json.loads(reply)["data"][0]["embedding"])
        embedding = np.frombuffer(raw, np.float32)
        if self.first is None:
            self.first = embedding
        return bool(np.abs(embedding - self.first).max() < 1e-3)

    def client(self, addresses: Addresses, model: str) -> contextlib.closing[traffic.Client]:
        body = json.dumps({"model": model, "input": TEXT, "encoding_format": "base64"}).encode()

        def connect() -> Http:
            headers: dict[str, object] = {"Content-Type": "application/json"}
            return Http(addresses[model], "/v1/embeddings", body, headers)

        return contextlib.closing(traffic.Client(connect, self.is_right))

    def measure(self, start: Start) -> list[object]:
        """`embed_many` is served apart, since LitServe's batching loop takes a core while idle."""
        args, seconds = self.args, self.args.seconds
        models = {model.name: model for model in models_of(args)}
        chat = {"model": "chat", "messages": [{"role": "user", "content": PROMPT}]}
        body = json.dumps({**chat, "max_tokens": TOKENS, "stream": True}).encode()
        with (
            start(args, [models["embed"], models["chat"]]) as addresses,
            self.client(addresses, "embed") as client,
        ):
            self.rate = self.rate or 0.1e6 / client.latencies(20, 1.5, 0).percentile(50)
            idle = client.latencies(self.rate, seconds, 1)
            with traffic.back_to_back(
                addresses["chat"], "/v1/chat/completions", body, b"[DONE]\n\n", GENERATIONS
            ) as load:
                loaded = client.latencies(self.rate, seconds, 1)
        with (
            start(args, [models["embed_many"]]) as addresses,
            self.client(addresses, "embed_many") as client,
        ):
            client.saturated(seconds / 12)  # Each process meets its batch sizes.
            rate, refused = client.saturated(seconds / 4)
        errors = idle.errors + loaded.errors + load.errors + refused
        self.errors += errors
        micros = [f"{each.percentile(rank):.0f}" for each in (idle, loaded) for rank in (50, 99)]
        return [*micros, f"{load.per_second:.2f}", f"{rate:.0f}", errors]


def main() -> None:
    parser = common.parser_with(__doc__)
    add = parser.add_argument
    add("--instances", type=int, default=1, help="each server's processes of embed, for latency")
    add("--many-instances", type=int, default=4, help="the same, for the saturated rate")
    add("--batch-timeout", type=float, default=0, help="seconds that LitServe waits for a batch")
    add("--rate", type=float, default=0, help="texts a second; by default, a tenth of what fits")
    add("--seconds", type=float, default=60, help="of each latency")
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    benchmark, rows = Benchmark(args), []
    for name, start in {"Laneway": laneway, "LitServe": litserve}.items():
        rows.append([name, *benchmark.measure(start)])
        print(*rows[-1], file=sys.stderr, flush=True)
    print(f"Each latency is of {benchmark.rate:.1f} texts a second, for {args.seconds:g} s.\n")
    heading = ["Server", "Idle p50 µs", "Idle p99 µs", "Loaded p50 µs", "Loaded p99 µs"]
    common.print_table([*heading, "Generations a second", "Saturated rate", "Errors"], rows)
    if benchmark.errors:
        sys.exit("Some replies were failures, or were wrong.")


if __name__ == "__main__":
    main()
