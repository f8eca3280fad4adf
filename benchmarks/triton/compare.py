"""Measures Laneway beside Triton, with `laneway bench` as the client of both.

Each server runs alone. Progress goes to stderr, and a Markdown table to stdout.
"""

import argparse
import contextlib
import json
import math
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import launch
import repository
import yaml

Report = dict[str, Any]  # What `laneway bench --json` writes.

ECHO = {
    "name": "echo",
    "max_batch": 256,
    "inputs": [{"name": "x", "type": "FP32", "shape": [-1, 512]}],
    "outputs": [{"name": "y", "type": "FP32", "shape": [-1, 512]}],
}
# Whether the back end is native, its instances, and whether it batches. For each back end, the
# first is set for latency and the second for throughput.
ECHO_SETTINGS = [(True, 1, False), (True, 2, True), (False, 1, False), (False, 4, True)]


def new_folder(args: argparse.Namespace, name: str) -> Path:
    folder: Path = args.output / name
    folder.mkdir(parents=True)
    print(f"== {name}", file=sys.stderr, flush=True)
    return folder


def bench(args: argparse.Namespace, address: str, folder: Path, flags: list[str]) -> Report:
    report = folder / "bench.json"
    command = [args.client or args.laneway, "bench", "--target", address, "--json", report]
    command += [*flags, f"--rate={args.rate}", f"--count={args.count}"]
    if subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode != 0:
        raise RuntimeError(f"`laneway bench` failed; the server's log is in {folder}")
    return dict(json.loads(report.read_text()))


def measure_echo(args: argparse.Namespace) -> Iterator[tuple[str, Report]]:
    flags = ["--scenario", "idle,saturated", "--cheap", "echo"]
    folder = new_folder(args, "echo-laneway")
    config = folder / "laneway.yaml"
    config.write_text(yaml.safe_dump({"models": [ECHO]}))
    with launch.laneway(args.laneway, config, "cpu", folder) as address:
        yield "Laneway", bench(args, address, folder, flags)
    for native, instances, batched in ECHO_SETTINGS:
        backend = "C" if native else "Python"
        folder = new_folder(args, f"echo-triton-{backend.lower()}-{instances}")
        repository.write_echo(folder / "models", args.triton, ECHO, native, instances, batched)
        name = f"Triton, {backend} back end" + (f", {instances} batching instances" * batched)
        with launch.triton(args.triton, folder) as address:
            yield name, bench(args, address, folder, flags)


def measure_pytorch(args: argparse.Namespace) -> Iterator[tuple[str, Report]]:
    models = {each["name"]: each for each in yaml.safe_load(args.config.read_text())["models"]}
    flags = ["--cheap", args.cheap, "--heavy", ",".join(args.heavy)]
    for name in [args.cheap, *args.heavy]:
        shape = repository.message_shape(models[name], models[name]["inputs"][0])
        flags += [f"--shape={name}={'x'.join(map(str, shape))}", f"--tolerance={name}=0.02"]

    folder = new_folder(args, "pytorch-laneway")
    with launch.laneway(args.laneway, args.config, args.device, folder) as address:
        yield "Laneway", bench(args, address, folder, flags)
    for cap in [None, *args.mps]:
        folder = new_folder(args, f"pytorch-triton-mps-{cap}" if cap else "pytorch-triton")
        with contextlib.ExitStack() as stack:
            client_of_mps = stack.enter_context(launch.mps(folder)) if cap else {}
            for name in [args.cheap, *args.heavy]:
                cheap = name == args.cheap
                env = dict(client_of_mps)
                if cap:
                    env["CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"] = "100" if cheap else str(cap)
                    env["CUDA_MPS_CLIENT_PRIORITY"] = "0" if cheap else "1"
                settings = {
                    "file": str(args.config.resolve().parent / models[name]["file"]),
                    "device": args.device,
                    "role": "cheap" if cheap else "heavy",
                }
                instances = args.instances if cheap else 1
                repository.write_torch(
                    folder / "models", args.triton, models[name], instances, settings, env
                )
            with launch.triton(args.triton, folder) as address:
                name = f"Triton under MPS, heavy at {cap}%" if cap else "Triton"
                yield name, bench(args, address, folder, flags)


def micros(report: Report, *keys: str) -> list[str]:
    return [f"{math.inf if report[key] is None else report[key]:.0f}" for key in keys]


def echo_table(reports: dict[str, Report]) -> Iterator[list[str]]:
    yield ["Server", "p50 µs", "p99 µs", "Messages a second", "Errors"]
    for name, report in reports.items():
        rate = f"{report['saturated']['per_second']:.0f}"
        yield [name, *micros(report, "idle_p50_us", "idle_p99_us"), rate, str(report["errors"])]


def pytorch_table(reports: dict[str, Report]) -> Iterator[list[str]]:
    """Heavy kept is over the best rate that any of the servers gave that load alone."""
    yield ["Server", "Beside", "p50 µs", "p99 µs", "Heavy a second", "Alone", "Kept", "Errors"]
    rows = [row for report in reports.values() for row in report["rows"]]
    for name, report in reports.items():
        idle = micros(report, "idle_p50_us", "idle_p99_us")
        unloaded_errors = report["errors"] - sum(row["errors"] for row in report["rows"])
        yield [name, "None: idle", *idle, "", "", "", str(unloaded_errors)]
        for row in report["rows"]:
            rate, alone = row["heavy_per_second"], row["heavy_alone_per_second"]
            best = max(
                each["heavy_alone_per_second"] for each in rows if each["heavy"] == row["heavy"]
            )
            heavy = [f"{rate:.1f}", f"{alone:.1f}", f"{rate / best:.0%}" if best else "-"]
            yield ["", row["heavy"], *micros(row, "p50_us", "p99_us"), *heavy, str(row["errors"])]


def absolute(text: str) -> Path:
    return Path(text).absolute()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--laneway", type=absolute, default="build/bin/laneway")
    parser.add_argument("--client", type=absolute, help="another build of it, to run `bench`")
    parser.add_argument(
        "--triton", type=absolute, required=True, help="pytriton/tritonserver, in nvidia-pytriton"
    )
    parser.add_argument("--output", type=absolute, required=True, help="a new folder for the logs")
    commands = parser.add_subparsers(required=True)

    echo = commands.add_parser("echo", help="2 KiB each way, on the CPU")
    echo.add_argument("--rate", type=float, default=2000)
    echo.add_argument("--count", type=int, default=10_000)
    echo.set_defaults(measure=measure_echo, table=echo_table)

    pair = commands.add_parser("pytorch", help="a cheap model beside heavy ones")
    pair.add_argument("config", type=Path, help="bench.yaml, from bench_models.py")
    pair.add_argument("--cheap", default="resnet18")
    pair.add_argument("--heavy", nargs="+", default=["resnet50", "encoder"])
    pair.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    pair.add_argument("--instances", type=int, default=2, help="Triton's, of the cheap model")
    pair.add_argument(
        "--mps", type=int, nargs="+", default=[], metavar="PERCENT", help="caps on the heavy models"
    )
    pair.add_argument("--rate", type=float, default=190)
    pair.add_argument("--count", type=int, default=3000)
    pair.set_defaults(measure=measure_pytorch, table=pytorch_table)
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    reports = {}
    try:
        for name, report in args.measure(args):
            reports[name] = report
    except (OSError, RuntimeError, subprocess.SubprocessError, KeyboardInterrupt) as error:
        sys.exit(f"The comparison is incomplete: {str(error) or 'it was interrupted'}")
    finally:
        heading, *rows = args.table(reports)
        for row in [heading, ["---"] * len(heading), *rows] if rows else []:
            print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
