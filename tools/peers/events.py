"""Measures what new shapes, reloads and faults cost a cheap model beside a heavy one.

Run it as `python -m tools.peers.events`. One server goes through every event, while cheap messages
arrive at random and three heavy ones are in flight. Progress goes to stderr, and a table to stdout.
"""

import argparse
import itertools
import json
import math
import random
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from tools.peers.common import markdown, progress
from tools.peers.traffic import Call, call, closed_loop, connect, open_loop
from tools.soak.server import PATIENCE, Server
from tools.soak.wire import SERVICE, Messages

Model = dict[str, Any]  # An entry of a configuration's `models`.

WINDOW = 3  # Seconds.
NEW_SHAPES = 30
TYPES = {"FP16": np.float16, "FP32": np.float32, "INT32": np.int32, "INT64": np.int64}


@dataclass
class Event:
    name: str
    began: float
    seconds: float  # That the event itself took.
    windows: int  # They cover it, and at least a second more.
    outcome: str

    @property
    def ended(self) -> float:
        return self.began + self.windows * WINDOW


def request_for(messages: Messages, model: Model, rows: int = 0, length: int = 64) -> bytes:
    """Rows default to the model's usual batch. `length` is any other size that varies."""
    request = messages.request(model_name=model["name"])
    rows = rows or model.get("options", {}).get("batches", [1])[0]
    for spec in model["inputs"]:
        shape = [n if n != -1 else length if i else rows for i, n in enumerate(spec["shape"])]
        whole = spec["type"].startswith("INT")
        values = np.ones(shape) if whole else np.random.default_rng(0).uniform(-1, 1, shape)
        request.inputs.add(name=spec["name"], datatype=spec["type"], shape=shape)
        request.raw_input_contents.append(values.astype(TYPES[spec["type"]]).tobytes())
    return bytes(request.SerializeToString())


def wait_for(what: str, condition: Callable[[], object]) -> None:
    limit = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > limit:
            raise RuntimeError(f"waited {PATIENCE} s for {what}")
        time.sleep(0.1)


class Run:
    """The server, and what can be done to it."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.program = args, args.build / "bin/laneway"
        self.messages = Messages(args.build)
        self.config = {**yaml.safe_load(args.config.read_text()), "device": args.device}
        self.models: dict[str, Model] = {each["name"]: each for each in self.config["models"]}
        for model in self.models.values():
            if "file" in model:
                model["file"] = str(args.config.resolve().parent / model["file"])
        self.added = self.models.pop(args.add)
        self.server = Server(self.program, args.output, self.with_models())
        self.heavy: list[Call] = []

    def with_models(self, *more: Model) -> dict[str, Any]:
        return {**self.config, "models": [*self.models.values(), *more]}

    def reload(self, *more: Model) -> str:
        count = partial(self.server.metric, "reloads_total")
        before, failed = count(), count(outcome="failed")
        self.server.reload(json.dumps(self.with_models(*more)))
        wait_for("the reload", lambda: count() > before)
        return "the reload FAILED" if count(outcome="failed") > failed else ""

    def replace_cheap(self) -> str:
        model = self.models[self.args.cheap]
        model["file"] = str(shutil.copy(model["file"], self.args.output))
        return self.reload()

    def settle(self) -> str:
        """Waits until the heavy model answers, and no worker or standby is starting."""
        since = time.monotonic()
        status = [self.program, "status", "--json", "--target", self.server.address]

        def processes() -> list[dict[str, Any]]:
            found = json.loads(subprocess.check_output(status, timeout=PATIENCE))
            return [*found["workers"], *found["standby"]]

        wait_for("a heavy answer", lambda: any(c.due > since and not c.error for c in self.heavy))
        wait_for("the workers", lambda: all(each["state"] == "ready" for each in processes()))
        return f"{sum(int(each['restarts']) for each in processes())} restarts so far"

    def fault(self, arguments: list[str]) -> str:
        command = [self.program, "send", *arguments, "--target", self.server.address]
        sent = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
        answer = sent.stderr.strip() if sent.returncode else "it did NOT fail"
        return f"{answer}; {self.settle()}"

    def new_shapes(self, name: str) -> str:
        """Each shape comes a few times, so that the server may also capture it."""
        sizes, calls = random.Random(0), []
        with connect(self.server.address) as channel:
            method = channel.unary_unary(SERVICE + "ModelInfer")
            for _ in range(NEW_SHAPES):
                rows, length = round(32 ** sizes.random()), sizes.randint(1, 512)
                request = request_for(self.messages, self.models[name], rows, length)
                calls += [call(method, request, time.monotonic()) for _ in range(3)]
        errors = [each.error for each in calls if each.error]
        return f"{len(errors)} of its messages FAILED: {errors[0]}" if errors else ""

    def steps(self) -> Iterator[tuple[str, Callable[[], str], float]]:
        """Each event's name, its action, and the least time for which it is watched."""
        yield "Steady", str, self.args.steady
        for name in self.args.new_shapes:
            yield f"New shapes for {name}", partial(self.new_shapes, name), 0
        yield f"Loading {self.args.add}", partial(self.reload, self.added), 0
        yield f"Removing {self.args.add}", self.reload, 0
        yield f"Reloading {self.args.cheap}", self.replace_cheap, 0
        for arguments in self.args.fault:
            yield f"A fault in {arguments[0]}", partial(self.fault, arguments), 0

    def events(self) -> Iterator[Event]:
        self.settle()
        time.sleep(self.args.warm_up)
        for name, action, least in self.steps():
            progress(name)
            began = time.monotonic()
            outcome = action()
            seconds = time.monotonic() - began
            windows = math.ceil(max(least, seconds + 1) / WINDOW)
            event = Event(name, began, seconds, windows, outcome)
            time.sleep(max(0, event.ended - time.monotonic()))
            yield event


def p99(values: list[float]) -> float:
    return sorted(values)[math.ceil(0.99 * len(values)) - 1] if values else math.nan


def between(calls: list[Call], start: float, end: float) -> list[Call]:
    return [each for each in calls if start <= each.due < end]


def report(
    events: list[Event],
    cheap: list[Call],
    heavy: list[Call],
    targets: list[tuple[float, float]],
    messages: Messages,
) -> Iterator[str]:
    def in_server(each: Call) -> float:
        """A time that has none of this client's own in it."""
        if each.error:
            return math.inf
        parameters = messages.reply.FromString(each.reply).parameters
        return float(parameters["queue_us"].int64_param + parameters["compute_us"].int64_param)

    steady = events[0]
    usual = between(cheap, steady.began, steady.ended)
    measures: list[Callable[[Call], float]] = [lambda each: each.latency * 1e6, in_server]
    bases = [p99([*map(measure, usual)]) for measure in measures]
    target = [value for when, value in targets if when <= steady.ended][-1]
    yield (
        f"Steady p99: {bases[0]:.0f} µs at the client, and {bases[1]:.0f} µs queued and running. "
        f"The target is then {target * 1e6:.0f} µs.\n"
    )
    ratio_headings = [f"p99 ÷ steady, each {WINDOW} s", "The same, queued and running"]
    heading = ["Event", "Took s", *ratio_headings, "Target moved", "Cheap failed"]
    table = [[*heading, "Longest gap ms", "Heavy a second", "Heavy failed"]]
    answers = sorted(each.ended for each in cheap if not each.error)
    for event in events:
        edges = [event.began + i * WINDOW for i in range(event.windows + 1)]
        windows = [between(cheap, *pair) for pair in itertools.pairwise(edges)]
        ratios = [
            " ".join(f"{p99([*map(measure, window)]) / base:.2f}" for window in windows)
            for measure, base in zip(measures, bases, strict=True)
        ]
        moves = [v / target - 1 for t, v in targets if target and event.began <= t < event.ended]
        gaps = [
            later - earlier
            for earlier, later in itertools.pairwise([*answers, events[-1].ended])
            if later > event.began and earlier < event.ended
        ]
        own, beside = (between(calls, event.began, event.ended) for calls in (cheap, heavy))
        finished = sum(event.began <= c.ended < event.ended and not c.error for c in heavy)
        cells = [
            event.name,
            f"{event.seconds:.1f}",
            *ratios,
            f"{max(moves, key=abs, default=math.nan):+.0%}",
            f"{sum(bool(each.error) for each in own)} of {len(own)}",
            f"{max(gaps, default=math.inf) * 1e3:.0f}",
            f"{finished / (event.ended - event.began):.1f}",
            str(sum(bool(each.error) for each in beside)),
        ]
        table.append(cells)
    yield markdown(table) + "\n"
    yield from (f"- {event.name}: {event.outcome}" for event in events if event.outcome)
    for kind, calls in [("cheap", cheap), ("heavy", heavy)]:
        for error, count in Counter(each.error for each in calls if each.error).most_common(3):
            yield f"- {count} {kind} messages: {error}"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path, help="such as bench.yaml, from bench_models.py")
    parser.add_argument("--output", type=Path, required=True, help="a new folder for the log")
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--cheap", default="resnet18")
    parser.add_argument("--heavy", default="encoder")
    parser.add_argument("--add", default="resnet50", help="the model that is loaded and removed")
    parser.add_argument(
        "--new-shapes",
        action="append",
        default=[],
        metavar="MODEL",
        help="a model that is sent shapes of up to 32 rows, and 512 along any other axis",
    )
    parser.add_argument(
        "--fault",
        type=shlex.split,
        action="append",
        default=[],
        metavar="'MODEL INPUT=VALUE'",
        help="what `laneway send` is given, to end the worker",
    )
    parser.add_argument("--rate", type=float, default=190)
    parser.add_argument("--warm-up", type=float, default=8, metavar="SECONDS")
    parser.add_argument("--steady", type=float, default=12, metavar="SECONDS")
    args = parser.parse_args()
    args.build, args.output = args.build.resolve(), args.output.resolve()
    return args


def main() -> None:
    args = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    args.output.mkdir(parents=True)
    run = Run(args)
    messages, server, done = run.messages, run.server, threading.Event()
    events: list[Event] = []
    targets: list[tuple[float, float]] = []

    def watch_target() -> None:
        while not done.wait(0.25):
            targets.append((time.monotonic(), server.metric("lane_p99_target_seconds")))

    watcher = threading.Thread(target=watch_target)
    watcher.start()
    stopped_by = None
    try:
        small, large = (request_for(messages, run.models[n]) for n in (args.cheap, args.heavy))
        with closed_loop(server.address, large, 3) as run.heavy:
            with open_loop(server.address, small, args.rate) as cheap:
                # An event that never ends should not cost the others their results.
                try:
                    events.extend(run.events())
                except (RuntimeError, subprocess.SubprocessError, KeyboardInterrupt) as error:
                    stopped_by = f"The run is incomplete: {error!r}"
            if events:
                print(*report(events, cheap, run.heavy, targets, messages), sep="\n", flush=True)
    finally:
        done.set()
        watcher.join()
        server.stop()
    sys.exit(stopped_by)


if __name__ == "__main__":
    main()
