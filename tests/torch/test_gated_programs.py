"""Real programs on a GPU under `laneway run --lane`. The server's own device does not matter."""

import contextlib
import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest
from checks import needs_gpu
from cut_operators import CASES
from protocol import BUILD
from servers import HOLD, LANEWAY, Server, eventually, script, scripted_model

pytestmark = needs_gpu


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gated")
    lanes = [{"name": "fast", "p99_target": "200us"}, {"name": "bulk"}]
    models = [scripted_model(folder, lane="fast")]
    with Server(folder, {"device": "cpu", "lanes": lanes, "models": models}) as running:
        yield running


@contextlib.contextmanager
def gated(server, *command):
    with subprocess.Popen(
        [LANEWAY, "run", "--lane", "bulk", "--target", server.address, "--", *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        yield process
    assert process.returncode == 0


def counted(server, process, field):
    rows = server.status()["gated_processes"]
    return sum(row[field] for row in rows if row["pid"] == process.pid)


@pytest.mark.parametrize(
    ("program", "way"),
    [
        *[("legacy", way) for way in ["default", "cooperative", "attributes", "graph", "reset"]],
        ("legacy", "child graph"),
        *[("per-thread", way) for way in ["default", "cooperative", "attributes", "graph"]],
    ],
)
def test_every_way_to_launch_is_gated_and_goes_on(server, program, way):
    steps = 3
    command = BUILD / f"tests/bin/launches-{program}", way, str(steps)
    with server.holding(script(HOLD)), gated(server, *command) as process:
        assert [process.stdout.readline() for _ in range(steps)][-1] == f"{steps - 1}\n"
        launches = steps if "graph" in way else 64 * steps
        eventually(lambda: counted(server, process, "launches") >= launches)
        # At most 12 kernels share a gate, within a graph too.
        assert counted(server, process, "gates") >= 64 // 12 * steps


FRAMEWORKS = {
    "cupy": "import cupy as n; f = lambda x: n.tanh(x @ x)",
    "jax": "import jax, jax.numpy as n; f = jax.jit(lambda x: n.tanh(n.tanh(x @ x) @ x))",
}
STEPS = """
x = n.eye(1024, dtype="float32")
for _ in range(200):
    y = f(x)
print(float(y[0, 0]) > 0.6, float(y[0, 1]) == 0, flush=True)
open(0).read()
"""


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_other_frameworks_are_held_back(server, framework, monkeypatch):
    if importlib.util.find_spec(framework) is None:
        pytest.skip(f"this Python has no {framework}")
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    command = sys.executable, "-c", FRAMEWORKS[framework] + STEPS
    with server.holding(script(HOLD)), gated(server, *command) as process:
        assert process.stdout.readline() == "True True\n"
        eventually(lambda: counted(server, process, "gates") >= 100)
        assert counted(server, process, "paused_seconds") > 0


@pytest.fixture(scope="module")
def comparer(server):
    with gated(server, sys.executable, Path(__file__).parent / "cut_operators.py") as process:
        yield process


@pytest.mark.parametrize("case", CASES)
def test_a_long_operator_is_cut_and_gives_the_whole_ones_result(server, comparer, case):
    def ask(line):
        print(line, file=comparer.stdin, flush=True)
        return comparer.stdout.readline()

    before = counted(server, comparer, "cut_operators")
    assert ask(case) == "same\n"
    # The server reads the count every 20 ms, and a status call takes longer.
    assert max(counted(server, comparer, "cut_operators") for _ in range(3)) > before
    assert counted(server, comparer, "gates") > 0


@pytest.mark.parametrize(
    ("model", "package"), [("resnet50", "torchvision"), ("gpt2", "transformers")]
)
def test_deterministic_training_gives_the_same_losses(server, model, package):
    if importlib.util.find_spec(package) is None:
        pytest.skip(f"this Python has no {package}")
    program = Path(__file__).parents[2] / "examples/heavy/training.py"
    command = sys.executable, program, model, "--deterministic", "--steps"
    plain = subprocess.check_output([*command, "8"], text=True).split()
    # It runs on for longer, so that it is still listed when its gates are counted.
    with server.holding(script(HOLD)), gated(server, *command, "10") as process:
        assert [process.stdout.readline().strip() for _ in plain] == plain
        assert counted(server, process, "paused_seconds") > 0
        process.communicate()
    assert len(set(plain)) == 8
