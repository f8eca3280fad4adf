"""What both comparisons share: their flags, the server, and the form of a table."""

import argparse
import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from tools.peers.triton import launch


def parser_with(description: str | None) -> argparse.ArgumentParser:
    def absolute(text: str) -> Path:
        return Path(text).absolute()

    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--output", type=absolute, required=True, help="a folder for the logs")
    parser.add_argument("--build", type=absolute, default="build")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    return parser


@contextlib.contextmanager
def laneway(args: argparse.Namespace, config: dict[str, object]) -> Iterator[tuple[str, str]]:
    """Yields the addresses for gRPC and for HTTP."""
    args.output.mkdir(parents=True, exist_ok=True)
    file = args.output / "laneway.yaml"
    file.write_text(yaml.safe_dump({**config, "http": "127.0.0.1:0"}))
    with launch.laneway(args.build / "bin/laneway", file, args.device, args.output) as address:
        log = (args.output / "server.log").read_text()
        yield address, re.findall(r"HTTP on http://(\S+)", log)[0]


def print_table(heading: list[str], rows: list[list[object]]) -> None:
    print(f"| {' | '.join(heading)} |\n|{' --- |' * len(heading)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
