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
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tools.peers.common import halve_thread_pools
from tools.peers.rest import common, traffic
from tools.peers.rest.connections import Http
from tools.peers.service.servers import MAX_BATCH, Model, laneway_entry, models_of
from tools.peers.triton import launch

TEXT = "How do I reset the password of my account?"
PROMPT, TOKENS = "Write a long story about a lighthouse.", 32
GENERATIONS = 2  # At once, so that one is always waiting.
LITSERVE_BATCH_TIMEOUT = 0.002  # Seconds.


@contextlib.contextmanager
def litserve(
    args: argparse.Namespace, model: Model, batch: int = 1, timeout: float = 0
) -> Iterator[str]:
    """A server for one model, so that no event loop or queue is shared. Yields its address."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command: list[str | Path] = [sys.executable, "-m", "tools.peers.rest.litserve_server"]
    command += [model.file, f"--device={args.device}", f"--port={port}"]
    command += [f"--instances={model.instances}", f"--max-batch={batch}"]
    command.append(f"--batch-timeout={timeout}")
    ready = rf"(?s)((?:.*?Application startup complete){{{model.instances}}})"
    with launch.running(command, args.output / f"{model.name}-{batch}-{timeout}.log", ready):
        yield f"127.0.0.1:{port}"


class Benchmark:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.models = {model.name: model for model in models_of(args)}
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

    def client(self, address: str, model: str) -> contextlib.closing[traffic.Client]:
        body = json.dumps({"model": model, "input": TEXT, "encoding_format": "base64"}).encode()

        def connect() -> Http:
            return Http(address, "/v1/embeddings", body, {"Content-Type": "application/json"})

        return contextlib.closing(traffic.Client(connect, self.is_right))

    def latencies(self, embed: str, chat: str) -> list[str]:
        """The percentiles, idle and loaded, and the generations a second."""
        seconds = self.args.seconds
        request = {"model": "chat", "messages": [{"role": "user", "content": PROMPT}]}
        body = json.dumps({**request, "max_tokens": TOKENS, "stream": True}).encode()
        with self.client(embed, "embed") as client:
            self.rate = self.rate or 0.1e6 / client.latencies(20, 1.5, 0).percentile(50)
            idle = client.latencies(self.rate, seconds / 3, 1)
            with traffic.back_to_back(
                chat, "/v1/chat/completions", body, b"[DONE]\n\n", GENERATIONS
            ) as load:
                loaded = client.latencies(self.rate, seconds, 1)
        self.errors += idle.errors + loaded.errors + load.errors
        micros = [f"{each.percentile(rank):.0f}" for each in (idle, loaded) for rank in (50, 99)]
        cells = [*micros, f"{load.per_second:.2f}"]
        print("Latencies and generations a second:", *cells, file=sys.stderr, flush=True)
        return cells

    def saturated(self, address: str, setting: str) -> float:
        with self.client(address, "embed_many") as client:
            client.saturated(self.args.seconds / 12)  # Each process meets its batch sizes.
            rate, refused = client.saturated(self.args.seconds / 6)
        self.errors += refused
        print(f"{setting}: {rate:.0f} texts a second", file=sys.stderr, flush=True)
        return rate

    def of_laneway(self) -> list[object]:
        entries = [laneway_entry(self.models[name]) for name in ("embed", "embed_many", "chat")]
        config: dict[str, object] = {"python": sys.executable, "models": entries}
        with common.laneway(self.args, config) as (_, address):
            rate = self.saturated(address, "Laneway")
            return ["Laneway", *self.latencies(address, address), f"{rate:.0f}"]

    def of_litserve(self) -> list[object]:
        """Its rate is the best of three settings. For latency, `embed` has no batches."""
        args, many = self.args, self.models["embed_many"]
        # A batching loop is busy even while idle, and most of all with no timeout. So the servers
        # are measured in this order, and each is stopped after its turn.
        servers = {
            "batches": litserve(args, many, MAX_BATCH),
            "batches that wait": litserve(args, many, MAX_BATCH, LITSERVE_BATCH_TIMEOUT),
            "no batches": litserve(args, many),
            "embed": litserve(args, self.models["embed"]),
            "chat": litserve(args, self.models["chat"]),
        }
        with contextlib.ExitStack() as everything:
            stacks = {name: everything.enter_context(contextlib.ExitStack()) for name in servers}
            with ThreadPoolExecutor(len(servers)) as pool:
                started = pool.map(lambda name: stacks[name].enter_context(servers[name]), servers)
                *addresses, embed, chat = started
            rates = []
            for name, address in zip(servers, addresses, strict=False):
                with stacks[name]:
                    rates.append(self.saturated(address, f"LitServe with {name}"))
            return ["LitServe", *self.latencies(embed, chat), f"{max(rates):.0f}"]


def main() -> None:
    parser = common.parser_with(__doc__)
    add = parser.add_argument
    add("--instances", type=int, default=1, help="each server's processes of embed, for latency")
    add("--many-instances", type=int, default=4, help="the same, for the saturated rate")
    add("--rate", type=float, default=0, help="texts a second; by default, a tenth of what fits")
    add("--seconds", type=float, default=60, help="beside generation; the other phases are shorter")
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    halve_thread_pools()
    benchmark = Benchmark(args)
    rows = [benchmark.of_laneway(), benchmark.of_litserve()]
    print(f"The latencies are of {benchmark.rate:.1f} texts a second.\n")
    heading = ["Server", "Idle p50 µs", "Idle p99 µs", "Loaded p50 µs", "Loaded p99 µs"]
    common.print_table([*heading, "Generations a second", "Saturated rate"], rows)
    if benchmark.errors:
        sys.exit(f"{benchmark.errors} replies were failures, or were wrong.")


if __name__ == "__main__":
    main()
