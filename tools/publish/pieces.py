"""The published benchmarks. Each piece takes under ten minutes on an H100."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from tools.publish import results


@dataclass(frozen=True)
class Piece:
    # Shell commands, run from the repository's root. run.py gives the variables that they use.
    commands: list[str]
    result: str  # The file that each command leaves, by what follows $LOGS in its path.
    read: Callable[[str], results.Run]  # Reduces that file's text to what is kept.
    needs: str | None = None  # A key of EXPORTS.


def bench(*flags: str, needs: str | None = None) -> Piece:
    commands = [f'laneway bench --json "$LOGS.json" {each}' for each in flags]
    return Piece(commands, ".json", results.read_bench, needs)


def printing(command: str, notes: str | None = None, needs: str | None = None) -> Piece:
    """A tool that prints Markdown. Its tables are kept, and the lines that begin with `notes`."""
    return Piece([command], ".txt", partial(results.read_printed, notes=notes), needs)


# `priority` is the control. It gives a model plain stream priority, and a program nothing at all.
MODES = "--isolation priority,auto,auto,auto"
LIGHT = ["--scenario idle --rate 2000 --count 4000", "--scenario idle --rate 10 --count 100"]
PEER = '--build "$BUILD" --output "$LOGS"'

PIECES = {
    "programs": bench(
        f'{MODES} --count 1000 --config "$WORK/heavy/cheap.yaml"'
        " --program 'gpt2=python examples/heavy/training.py gpt2'"
        " --program 'resnet50=python examples/heavy/training.py resnet50'"
        " --program 'generate=python examples/heavy/generation.py'",
        needs="heavy",
    ),
    "served": bench(
        f'{MODES} --count 1000 --config "$WORK/heavy/bench.yaml" --heavy prompt,eager',
        needs="heavy",
    ),
    "loadgen": Piece(
        [
            f'python -m tools.peers.loadgen {PEER} "$WORK/heavy/bench.yaml"'
            ' --triton "$TRITON" --mps 90 --seconds 2'
        ],
        "/results.json",
        results.read_loadgen,
        needs="heavy",
    ),
    "score": bench(f"{MODES} --count 4000 --scenario steady,saturated"),
    "light": bench(*LIGHT * 3),
    "events": printing(
        f'python -m tools.peers.events {PEER} "$WORK/pytorch/events.yaml" --warm-up 5 --steady 9'
        " --new-shapes minilm --fault 'minilm input_ids=999999 attention_mask=1'",
        notes="Steady p99|- ",
        needs="pytorch",
    ),
    "python": printing(
        f'python -m tools.peers.service {PEER} "$WORK/speech/speech.wav"'
        ' --triton "$TRITON" --mlserver "$MLSERVER" --seconds 10 --peer-seconds 5',
        notes="An echo of|Each latency",
        needs="speech",
    ),
    "onnx": bench(
        f'{MODES} --count 800 --config "$WORK/onnx/bench.yaml" --cheap resnet18 --heavy resnet50'
        " --shape resnet50=128x48",
        needs="onnx",
    ),
    "graphs": Piece(
        [
            'laneway serve --config "$WORK/onnx/bench.yaml" > "$LOGS.log"'
            " --listen 127.0.0.1:0 --metrics 127.0.0.1:0 --http 127.0.0.1:0 &\n"
            "trap 'kill $!; wait' EXIT\n"
            "until http=$(grep -soP 'HTTP on http://\\K\\S+' \"$LOGS.log\");"
            " do kill -0 $! || exit; sleep 0.2; done\n"
            'python examples/onnx/compare_graphs.py --http "$http"'
            ' "$WORK"/onnx/{resnet18,bert}.onnx'
        ],
        ".txt",
        results.read_graphs,
        needs="onnx",
    ),
    "http": printing(f"python -m tools.peers.rest.tensors {PEER}"),
    "openai": printing(
        f"python -m tools.peers.rest.text {PEER} --seconds 12", notes="The latencies are"
    ),
}
