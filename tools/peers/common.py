"""What the comparisons share: their flags, their progress and the form of their tables."""

import os
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

# What a server raises when it does not start, answer or stop.
FAILURES = (OSError, RuntimeError, subprocess.SubprocessError)


def absolute(text: str) -> Path:
    return Path(text).absolute()


def progress(text: object) -> None:
    print(time.strftime("%T"), text, file=sys.stderr, flush=True)


def halve_thread_pools() -> None:
    """Gives every server's models the pools that Laneway gives its own, since the client spins.

    Under a cgroup's quota, which this does not see, set the variable yourself.
    """
    os.environ.setdefault("OMP_NUM_THREADS", str(max(len(os.sched_getaffinity(0)) // 2, 1)))


def is_number(cell: str) -> bool:
    return cell.lstrip("*+-≥ ")[:1] in tuple("0123456789∞")


def markdown(table: Iterable[Sequence[str]]) -> str:
    """The first row is the heading. A column is aligned right if most of its cells are numbers."""
    heading, *rows = table
    columns = [[row[i] for row in rows if row[i]] for i in range(len(heading))]
    rule = ["---:" if 2 * sum(map(is_number, cells)) > len(cells) else "---" for cells in columns]
    return "\n".join(f"| {' | '.join(row)} |" for row in [heading, rule, *rows])


def rate_between(times: Iterable[float], start: float, end: float) -> float:
    """Completions a second, measured from the first in the period to the last."""
    inside = [each for each in times if start <= each < end]
    return (len(inside) - 1) / (max(inside) - min(inside)) if len(inside) > 1 else 0
