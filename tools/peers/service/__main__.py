"""Times text to embedding, alone and beside Whisper and generation, under each server in turn.

Run it as `python -m tools.peers.service`, in a Python that has the example's packages. The servers
load together, and all but one are idle while it is measured. `laneway bench` sends the texts.
Progress goes to stderr, and Markdown tables to stdout.
"""

import argparse
import contextlib
import math
import signal
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import grpc
import numpy as np
from numpy.typing import NDArray

from tools.peers import common, traffic
from tools.peers.common import absolute, markdown, progress, rate_between
from tools.peers.service import servers
from tools.peers.triton import launch
from tools.peers.triton.launch import Report
from tools.soak.wire import SERVICE, Messages

Start = Callable[[argparse.Namespace, Path], contextlib.AbstractContextManager[servers.Addresses]]

FAILURES = (*common.FAILURES, grpc.RpcError)
PROMPT, TOKENS = b"Write a long story about a lighthouse.", 32
WORD = b"qhzrtkem"  # `laneway bench` makes up such words for a BYTES input, but not for UINT8.
IN_FLIGHT = 2  # Heavy messages, so that one is always waiting.


@dataclass
class Loaded:
    report: Report
    alone: float  # Transcripts or tokens a second.
    beside: float
    errors: int  # Of the heavy messages.


@dataclass
class Server:
    name: str
    addresses: servers.Addresses
    stack: contextlib.ExitStack
    idle: Report | None = None
    loaded: dict[str, Loaded] = field(default_factory=dict)
    saturated: Report | None = None

    @property
    def takes_uint8(self) -> bool:
        """triton_model.py says why."""
        return self.name.startswith("Triton")


def micros(report: Report, percentile: str) -> float:
    value = report[f"idle_{percentile}_us"]
    return math.inf if value is None else float(value)


class Benchmark:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.messages = args, Messages(args.build)
        self.rate: float = args.rate
        self.heavy = {"transcribe": ("audio", args.audio.read_bytes()), "chat": ("prompt", PROMPT)}

    def request(self, server: Server, model: str, name: str, value: bytes) -> bytes:
        request = self.messages.request(model_name=model)
        if server.takes_uint8:
            rows = [] if model in self.heavy else [1]
            request.inputs.add(name=name, datatype="UINT8", shape=[*rows, len(value)])
            request.raw_input_contents.append(value)
        else:
            request.inputs.add(name=name, datatype="BYTES", shape=[1])
            request.raw_input_contents.append(len(value).to_bytes(4, "little") + value)
        if model == "chat":
            request.parameters["max_tokens"].int64_param = TOKENS
        return bytes(request.SerializeToString())

    def bench(self, server: Server, model: str, *flags: str) -> Report:
        folder = self.args.output
        every = [f"--cheap={model}", f"--tolerance={model}=0.001", *flags]
        if server.takes_uint8:
            np.save(word := folder / "word.npy", np.frombuffer(WORD, np.uint8))
            every.append(f"--input={model}={word}")
        return launch.bench(self.args.build / "bin/laneway", server.addresses[model], folder, every)

    def stream(self, server: Server, model: str, rate: float, seconds: float) -> Report:
        count = math.ceil(rate * seconds)
        return self.bench(server, model, "--scenario=idle", f"--rate={rate}", f"--count={count}")

    @contextlib.contextmanager
    def load(self, server: Server, model: str) -> Iterator[list[traffic.Call]]:
        """Yields once the load is flowing."""

        def error_in(part: bytes) -> str:
            if server.name == "MLServer":  # Its parts are bare replies, and an error ends the call.
                return ""
            return str(self.messages.streamed_reply.FromString(part).error_message)

        address, streamed = server.addresses[model], error_in if model == "chat" else None
        request = self.request(server, model, *self.heavy[model])
        with traffic.closed_loop(address, request, IN_FLIGHT, streamed) as calls:
            while len(calls) < IN_FLIGHT:
                time.sleep(0.01)
            if calls[0].error:
                raise RuntimeError(f"{model} failed: {calls[0].error}")
            yield calls

    def warm_up(self, server: Server) -> NDArray[np.float32]:
        """Runs every model, and returns an embedding."""
        for model in self.heavy:
            with self.load(server, model):
                pass
        many = self.request(server, "embed_many", "text", PROMPT)
        with traffic.closed_loop(server.addresses["embed_many"], many, 64):
            time.sleep(1)
        with traffic.connect(server.addresses["embed"]) as channel:
            method = channel.unary_unary(SERVICE + "ModelInfer")
            reply = method(self.request(server, "embed", "text", PROMPT), timeout=traffic.DEADLINE)
        return np.frombuffer(self.messages.reply.FromString(reply).raw_output_contents[0], "f4")

    def added_by_python(self, server: Server) -> str:
        reports: dict[str, list[Report]] = {"native": [], "python": []}
        for model in ["native", "python", "python", "native"]:
            reports[model].append(self.stream(server, model, 2000, self.args.seconds / 12))
        native, python = (statistics.mean(micros(r, "p50") for r in reports[m]) for m in reports)
        errors = sum(report["errors"] for each in reports.values() for report in each)
        return (
            f"An echo of 2 KiB has a p50 of {native:.0f} µs natively, and {python:.0f} µs in "
            f"Python, which adds {python - native:.0f} µs. There were {errors} errors."
        )

    def choose_rate(self, server: Server) -> None:
        """The rate that keeps one process of `embed` a tenth busy."""
        self.rate = 0.1e6 / micros(self.stream(server, "embed", 20, 1.5), "p50")

    def measure(self, server: Server) -> None:
        seconds = self.args.seconds if server.name == "Laneway" else self.args.peer_seconds
        progress(f"{server.name}, at {self.rate:.1f} texts a second")
        server.idle = self.stream(server, "embed", self.rate, seconds)
        for model in self.heavy:
            with self.load(server, model) as calls:
                began = time.monotonic()
                time.sleep(seconds / 4)
                joined = time.monotonic()
                report = self.stream(server, "embed", self.rate, seconds)
                ended = time.monotonic()
            times = [each.ended for each in calls if not each.error]
            rates = rate_between(times, began, joined), rate_between(times, joined, ended)
            server.loaded[model] = Loaded(report, *rates, sum(bool(c.error) for c in calls))
        server.saturated = self.bench(server, "embed_many", "--scenario=saturated")


def table(measured: list[Server]) -> Iterator[list[str]]:
    """Heavy kept is over the best rate that any of the servers gave that load alone."""
    heading = ["Server", "Beside", "p50 µs", "p99 µs", "p99 ÷ idle", "Added µs", "A second"]
    yield [*heading, "Alone", "Heavy kept", "Errors"]
    for server in measured:
        if server.idle is None:
            continue
        p50, idle = micros(server.idle, "p50"), micros(server.idle, "p99")
        errors = str(server.idle["errors"])
        yield [server.name, "None: idle", f"{p50:.0f}", f"{idle:.0f}", *[""] * 5, errors]
        for model, row in server.loaded.items():
            p50, p99 = micros(row.report, "p50"), micros(row.report, "p99")
            best = max(each.loaded[model].alone for each in measured if model in each.loaded)
            latency = [f"{p50:.0f}", f"{p99:.0f}", f"{p99 / idle:.2f}", f"{p99 - idle:.0f}"]
            kept = f"{row.beside / best:.0%}" if best else "-"
            errors = str(row.errors + row.report["errors"])
            yield ["", model, *latency, f"{row.beside:.1f}", f"{row.alone:.1f}", kept, errors]
        if server.saturated:
            rate, errors = server.saturated["saturated"]["per_second"], server.saturated["errors"]
            yield ["", "None: saturated", *[""] * 4, f"{rate:.0f}", "", "", str(errors)]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("audio", type=Path, help="a file of speech, for Whisper")
    add("--output", type=absolute, required=True, help="a new folder for the logs")
    add("--build", type=absolute, default="build")
    add("--device", choices=["cuda", "cpu"], default="cuda")
    add("--triton", type=absolute, help="pytriton/tritonserver, in nvidia-pytriton")
    add("--mps", type=int, metavar="PERCENT", help="also run Triton under MPS, with this cap")
    add("--mlserver", type=absolute, help="the mlserver command")
    add("--instances", type=int, default=1, help="every server's processes of embed, for latency")
    add("--many-instances", type=int, default=4, help="the same, for the saturated rate")
    add("--rate", type=float, default=0, help="texts a second; by default, a tenth of what fits")
    add("--seconds", type=float, default=120, help="of each row of Laneway's")
    add("--peer-seconds", type=float, default=120, help="of each row of the others'")
    add("--pause", action="store_true", help="wait for a line of input before measuring")
    parser.set_defaults(python=sys.executable)
    args = parser.parse_args()
    if args.mps and not args.triton:
        parser.error("--mps needs --triton")
    return args


def plan(args: argparse.Namespace) -> dict[str, Start]:
    starts: dict[str, Start] = {"Laneway": servers.laneway}
    if args.triton:
        starts["Triton"] = servers.triton
    if args.mlserver:
        starts["MLServer"] = servers.mlserver
    if args.mps:
        starts[f"Triton under MPS, heavy at {args.mps}%"] = partial(servers.triton, cap=args.mps)
    return starts


def stop(server: Server) -> None:
    try:
        server.stack.close()
    except FAILURES as error:
        progress(f"{server.name} did not stop: {error}")


def run(benchmark: Benchmark, stack: contextlib.ExitStack, measured: list[Server]) -> None:
    args, embeddings = benchmark.args, {}

    def start(number: int, name: str, how: Start) -> Server | None:
        folder = args.output / f"{number}-{name.split()[0].lower()}"
        folder.mkdir(parents=True)
        own = stack.enter_context(contextlib.ExitStack())
        # A server that fails should not cost the others their results.
        server = Server(name, {}, own)
        try:
            server.addresses = own.enter_context(how(args, folder))
            if how is not servers.echoes:
                embeddings[name] = benchmark.warm_up(server)
        except FAILURES as error:
            progress(f"{name}: {error}")
            stop(server)
            return None
        progress(f"{name} is ready")
        return server

    starts = [("Echoes", servers.echoes), *plan(args).items()]
    with ThreadPoolExecutor(len(starts)) as pool:
        jobs = [pool.submit(start, number, *each) for number, each in enumerate(starts)]
    echoes, *others = (job.result() for job in jobs)
    ready = [server for server in others if server]
    if args.pause:
        sys.stdin.readline()
    if not ready or ready[0].name != "Laneway":
        return
    own, *peers = ready
    measured.append(own)
    if not benchmark.rate:
        benchmark.choose_rate(own)
    for peer in peers:
        try:
            if not np.allclose(embeddings[peer.name], embeddings[own.name], atol=1e-4):
                raise RuntimeError("its embedding differs from Laneway's")
            measured.append(peer)
            benchmark.measure(peer)
        except FAILURES as error:
            progress(f"{peer.name}: {error}")
    # Laneway would take even idle peers for neighbours, and excuse some delays as theirs.
    with ThreadPoolExecutor() as pool:
        list(pool.map(stop, peers))
    if echoes:
        print(benchmark.added_by_python(echoes), flush=True)
    benchmark.measure(own)


def main() -> None:
    args = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    common.halve_thread_pools()
    benchmark = Benchmark(args)
    measured: list[Server] = []
    with contextlib.ExitStack() as stack:
        try:
            run(benchmark, stack, measured)
        except (*FAILURES, KeyboardInterrupt) as error:
            progress(f"The run is incomplete: {error!r}")
        counts = [math.ceil(benchmark.rate * s) for s in (args.seconds, args.peer_seconds)]
        print(
            f"\nEach latency is of {counts[0]} texts for Laneway, and {counts[1]} for the others.\n"
        )
        print(markdown(table(measured)), flush=True)
    finished = [server.name for server in measured if server.saturated]
    if missing := [name for name in plan(args) if name not in finished]:
        sys.exit(f"These were not measured in full: {'; '.join(missing)}")


if __name__ == "__main__":
    main()
