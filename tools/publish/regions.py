"""The Markdown of each region of the docs. A piece that has no results has no table."""

import re
import statistics
from collections.abc import Callable, Iterator
from functools import partial

from tools.peers.common import markdown
from tools.peers.loadgen import report
from tools.publish.loads import Load, latency, loads_of, micros, share
from tools.publish.pieces import PIECES
from tools.publish.results import Results, Run

Blocks = Iterator[str]  # Paragraphs and tables.

REAL_WORK = ["programs", "served"]
NOTHING_YET = "This has not been measured yet."


def runs_of(results: Results, pieces: list[str]) -> list[Run]:
    return [run for name in pieces if name in results for run in results[name]["runs"]]


def machines_of(results: Results, pieces: list[str]) -> str:
    return "; ".join(dict.fromkeys(results[name]["machine"] for name in pieces if name in results))


def unloaded(run: Run) -> str:
    def percentiles(prefix: str) -> str:
        p50, p99 = (micros(latency(run, f"{prefix}_{rank}_us")) for rank in ("p50", "p99"))
        return f"a p50 of {p50} µs and a p99 of {p99} µs"

    text = f"Idle, `{run['cheap']}` has {percentiles('idle')}."
    if run["floor_p50_us"] is not None:
        text += f" The floor has {percentiles('floor')}."
    return text


def failures(runs: list[Run]) -> str:
    errors = sum(run["errors"] for run in runs)
    if not errors:
        return "No message failed."
    auto = sum(row["errors"] for run in runs for row in run["rows"] if row["isolation"] == "auto")
    return f"{errors:,} messages were refused or failed, {auto:,} of them under `auto`."


def load_table(loads: list[Load]) -> Iterator[list[str]]:
    heading = ["Heavy work", "Sharing", "Servers", "p50 µs", "p99 µs", "Range of p99"]
    yield [*heading, "p99 ÷ idle", "Heavy kept"]
    for load in loads:
        for number, each in enumerate(filter(None, [load.control, load.laneway])):
            spread = " to ".join(map(micros, each.p99_range)) if each.servers > 1 else ""
            ratio = f"{each.p99 / load.idle_p99:.2f}".replace("inf", "∞")
            names = ["" if number else load.title, each.sharing, str(each.servers)]
            yield [*names, micros(each.p50), micros(each.p99), spread, ratio, share(each.kept)]


def beside_loads(runs: list[Run]) -> Blocks:
    for run in runs:
        sentences = []
        if loads := loads_of([run]):
            yield markdown(load_table(loads))
            sent = f"{run['rows'][0]['messages']:,} messages beside each load"
            sentences += [f"Each server got {sent}, at {run['rate']:,g} a second.", unloaded(run)]
        if saturated := run.get("saturated"):
            sentences.append(f"Saturated, it answers {saturated['per_second']:,.0f} a second.")
            if saturated["ratio"]:
                sentences.append(f"That is {saturated['ratio']:.0%} of a bare gRPC echo's rate.")
        yield " ".join([*sentences, failures([run])])


def light(runs: list[Run]) -> Blocks:
    heading = ["Messages a second", "Servers", "Messages each", "p50 µs", "Range of p50", "p99 µs"]
    table, busiest_p50 = [[*heading, "p50 ÷ the busiest row's"]], None
    for rate in sorted({run["rate"] for run in runs}, reverse=True):
        own = [run for run in runs if run["rate"] == rate]
        p50s, p99s = ([latency(run, f"idle_{rank}_us") for run in own] for rank in ("p50", "p99"))
        p50, p99 = statistics.median(p50s), statistics.median(p99s)
        busiest_p50 = busiest_p50 or p50
        messages = statistics.median(run["idle_messages"] for run in own)
        counts = [f"{rate:,g}", str(len(own)), f"{messages:,.0f}"]
        spread = f"{micros(min(p50s))} to {micros(max(p50s))}" if len(own) > 1 else ""
        table.append([*counts, micros(p50), spread, micros(p99), f"{p50 / busiest_p50:.2f}"])
    yield markdown(table)
    yield failures(runs)


def loadgen(runs: list[Run]) -> Blocks:
    for run in runs:
        yield markdown(report.table(run))
        yield markdown(report.first_rate_table(run))
        instances = " or ".join(map(str, sorted(run["instances"])))
        alone = run["training_alone_per_second"]
        yield (
            f"Each trial lasted {run['seconds']:g} s, and a batch had at most {run['max_batch']} "
            f"messages. Triton's rows are for {instances} instances, whichever did better. "
            f"Alone, the job makes {alone:.1f} steps a second."
        )


def graphs(runs: list[Run]) -> Blocks:
    table = [["Model", "Eager µs", "Bare graph µs", "Served µs", "Served ÷ bare", "Relative error"]]
    for name, each in (item for run in runs for item in run.items()):
        times = [micros(each[key]) for key in ("eager_us", "graph_us", "served_us")]
        ratio = each["served_us"] / each["graph_us"]
        table.append([f"`{name}`", *times, f"{ratio:.2f}", f"{each['relative_error']:.2%}"])
    yield markdown(table)


def printed(runs: list[Run]) -> Blocks:
    for run in runs:
        yield from map(markdown, run["tables"])
        if sentences := [each for each in run["notes"] if not each.startswith("- ")]:
            yield " ".join(sentences)
        if items := [each for each in run["notes"] if each.startswith("- ")]:
            yield "\n".join(items)


def section(piece: str, blocks: Callable[[list[Run]], Blocks], results: Results) -> Blocks:
    if piece in results:
        yield from blocks(results[piece]["runs"])
        yield f"*{results[piece]['machine']}; `make benchmarks ARGS={piece}`.*"


def headline(results: Results) -> Blocks:
    pieces = [*REAL_WORK, "score"]
    if not (loads := loads_of(runs_of(results, pieces))):
        return
    heading = ["Cheap model", "Heavy work", "Idle p99", "Without Laneway", "With Laneway"]
    table, previous = [[*heading, "Heavy work kept"]], None
    for load in loads:
        names = ["" if load.cheap == previous else load.cheap, load.title]
        without = f"{micros(load.control.p99)} µs" if load.control else ""
        cells = [f"{micros(load.idle_p99)} µs", without, f"**{micros(load.laneway.p99)} µs**"]
        table.append([*names, *cells, share(load.laneway.kept)])
        previous = load.cheap
    yield markdown(table)
    yield (
        f"*{machines_of(results, pieces)}. Without Laneway, a program runs as a plain process, "
        "and a model has stream priority alone.*"
    )


def commands(_: Results) -> Blocks:
    lines = []
    for name, piece in PIECES.items():
        distinct = dict.fromkeys(piece.commands)
        rounds = len(piece.commands) // len(distinct)
        lines += [f"# {name}, {rounds} times over" if rounds > 1 else f"# {name}", *distinct]
    wrapped = (re.sub(r"(.{60,110}) (?=--)(?=.{25})", "\\1 \\\\\n  ", line) for line in lines)
    yield "\n".join(["```sh", *wrapped, "```"])


BLOCKS = {
    "programs": beside_loads,
    "served": beside_loads,
    "loadgen": loadgen,
    "score": beside_loads,
    "light": light,
    "onnx": beside_loads,
    "graphs": graphs,
}
# By page, and then by name.
REGIONS: dict[str, dict[str, Callable[[Results], Blocks]]] = {
    "README.md": {"headline": headline},
    "docs/benchmarks.md": {
        **{name: partial(section, name, BLOCKS.get(name, printed)) for name in PIECES},
        "commands": commands,
    },
}


def rewrite(page: str, text: str, results: Results) -> str:
    """Replaces what stands between each region's two markers, and nothing else."""
    for name, blocks in REGIONS[page].items():
        start, end = f"<!-- results: {name} -->", "<!-- end -->"
        before, _, rest = text.partition(start)
        old, ended, after = rest.partition(end)
        if not ended or "<!-- results:" in old or start in after:
            raise ValueError(f"{page} must have `{start}` once, and `{end}` after it")
        body = "\n\n".join(blocks(results)) or NOTHING_YET
        text = f"{before}{start}\n\n{body}\n\n{end}{after}"
    return text
