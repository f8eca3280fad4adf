"""Programs and Python models at launch gates, with gated_driver.cc in place of CUDA."""

import contextlib
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from protocol import BUILD, PATIENCE, lane_of, outputs, request
from python_models import config_of, python_model
from servers import HOLD, LANEWAY, PATIENT, Server, eventually, laneway, script, scripted_model

PRIVATE = BUILD / "lib/laneway"
pytestmark = pytest.mark.skipif(
    not (PRIVATE / "launch-gates.so").exists(), reason="this build has no CUDA"
)

# `launch()` launches for longer than a gate may stay closed, and gives how many launches waited.
CUDA = """
import ctypes, time
cuda = ctypes.CDLL("libcuda.so.1")
cuda.cuInit(0)
def launch():
    before = cuda.ClosedGates()
    for _ in range(40):
        cuda.cuLaunchKernel(*[None] * 11)
        time.sleep(0.001)
    return cuda.ClosedGates() - before
"""
PROGRAM = CUDA + "import sys\nfor _ in sys.stdin: print(launch(), flush=True)"


@pytest.fixture
def env(tmp_path):
    folder = tmp_path / "driver"
    folder.mkdir()
    for name in ["libcuda.so.1", *(path.name for path in PRIVATE.glob("libcupti.so.*"))]:
        (folder / name).symlink_to(BUILD / "tests/bin/libgated_driver.so")
    return {**os.environ, "LD_LIBRARY_PATH": str(folder)}


def config(folder, urgent="fast", lanes=("fast", "middle", "bulk")):
    models = [scripted_model(folder, lane=urgent)]
    return config_of(*models, lanes=[{"name": name} for name in lanes])


class Program:
    def __init__(self, process):
        self.process = process

    def waits(self):
        self.process.stdin.write("\n")
        self.process.stdin.flush()
        return int(self.process.stdout.readline())

    def is_held_back(self):
        eventually(self.waits)
        return True

    def runs_freely(self):
        eventually(lambda: self.waits() == 0)
        return True


@pytest.fixture
def run(env):
    with contextlib.ExitStack() as stack:

        def start(server, lane="bulk", command=(sys.executable, "-c", PROGRAM)):
            process = subprocess.Popen(
                [LANEWAY, "run", "--lane", lane, "--target", server.address, "--", *command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                env=env,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            program = Program(process)
            program.waits()
            eventually(lambda: any(each["lane"] == lane for each in gated(server)))
            return program

        yield start


def gated(server):
    return server.status()["gated_processes"]


@pytest.mark.parametrize(
    ("given", "found"),
    [
        (None, ["--xla_gpu_enable_command_buffer="]),
        ("--xla_dump_to=d", ["--xla_dump_to=d", "--xla_gpu_enable_command_buffer="]),
        ("--xla_gpu_enable_command_buffer=FUSION", ["--xla_gpu_enable_command_buffer=FUSION"]),
        ("flags.txt", ["flags.txt"]),
    ],
)
def test_jax_is_told_to_make_no_graphs_unless_the_user_has_chosen(
    serve, env, tmp_path, given, found
):
    env.pop("XLA_FLAGS", None)
    command = [LANEWAY, "run", "--lane", "bulk", "--target", serve(config(tmp_path)).address]
    shown = subprocess.check_output(
        [*command, "--", "printenv", "XLA_FLAGS"],
        env=env | ({"XLA_FLAGS": given} if given else {}),
        text=True,
    )
    assert shown.split() == found


def test_a_program_waits_only_while_a_more_urgent_lane_has_work(serve, run, tmp_path):
    server = serve(config(tmp_path, urgent="middle"))
    bulk, middle = run(server), run(server, "middle")
    assert bulk.waits() == 0
    with server.holding(script(HOLD)):
        # It also goes on, though the lane never empties.
        assert bulk.is_held_back()
        assert middle.waits() == 0
    assert bulk.waits() == 0

    eventually(lambda: server.metric("gated_process_paused_seconds_total", lane="bulk") > 0)
    assert server.metric("gated_process_paused_seconds_total", lane="middle") == 0
    assert server.metric("gated_processes", lane="bulk") == 1
    (row,) = [each for each in gated(server) if each["lane"] == "bulk"]
    assert row["pid"] == bulk.process.pid
    assert row["launches"] >= row["gates"] > 0
    assert row["paused_seconds"] > 0
    assert f"{row['pid']} " in server.command("status").stdout.partition("GATED")[2]


def test_a_program_that_starts_beside_urgent_work_waits_for_it(serve, run, tmp_path):
    server = serve(config(tmp_path))
    with server.holding(script(HOLD)):
        assert run(server).is_held_back()


def test_a_programs_children_are_gated(serve, run, tmp_path):
    server = serve(config(tmp_path))
    child = run(server, command=("sh", "-c", '"$0" -c "$1"; exit', sys.executable, PROGRAM))
    assert gated(server)[0]["pid"] != child.process.pid
    with server.holding(script(HOLD)):
        assert child.is_held_back()


def test_a_program_runs_on_while_the_server_is_frozen(serve, run, tmp_path):
    server = serve(config(tmp_path))
    program = run(server)
    with server.holding(script(HOLD)):
        assert program.is_held_back()
        server.process.send_signal(signal.SIGSTOP)
        try:
            assert program.runs_freely()
            assert program.waits() == 0
        finally:
            server.process.send_signal(signal.SIGCONT)
        assert program.is_held_back()


def test_a_program_outlives_its_server_and_joins_the_next(serve, run, tmp_path):
    first = serve(config(tmp_path))
    program = run(first)
    first.admit(script(HOLD))
    assert program.is_held_back()
    first.kill()
    first.release()
    assert program.runs_freely()
    assert any("the server has gone" in line for line in program.process.stderr)

    folder = tmp_path / "second"
    folder.mkdir()
    reordered = config(folder, lanes=("fast", "bulk"))
    with Server(folder, reordered, listen=first.address) as second:
        eventually(lambda: gated(second))
        assert program.waits() == 0
        with second.holding(script(HOLD)):
            assert program.is_held_back()


def test_a_program_that_is_killed_or_scribbles_harms_no_other(serve, run, tmp_path):
    scribbler = CUDA + (
        "import sys\n"
        "for _ in sys.stdin:\n"
        "    page = next(each for each in open('/proc/self/maps') if 'laneway-gate' in each)\n"
        "    ctypes.memset(int(page.split('-')[0], 16), 0, 4)\n"
        "    print(0, flush=True)\n"
    )
    server = serve(config(tmp_path))
    good = run(server)
    bad = run(server, command=(sys.executable, "-c", scribbler))
    eventually(lambda: len(gated(server)) == 2)
    bad.waits()
    assert good.waits() == 0
    with server.holding(script(HOLD)) as call:
        bad.process.kill()
        eventually(lambda: len(gated(server)) == 1)
        assert good.is_held_back()
    call.result()
    assert good.waits() == 0


def run_once(server, env, *command, lane="bulk"):
    return laneway("run", "--lane", lane, "--target", server.address, "--", *command, env=env)


def test_what_cannot_be_gated_says_so_and_stops(serve, env, tmp_path):
    server = serve(config(tmp_path))
    ran = (sys.executable, "-c", CUDA + "print('ran')")
    for result, cause in [
        (run_once(server, env, *ran, lane="slow"), "no lane 'slow'; it has fast, middle, bulk"),
        (run_once(server, env, *ran, lane="fast"), "the first lane"),
        (run_once(server, {**env, "CUDA_INJECTION64_PATH": "nsys.so"}, *ran), "under a profiler"),
        (run_once(server, env, "env", "CUDA_INJECTION64_PATH=nsys.so", *ran), "as a profiler does"),
        (run_once(server, {**env, "STAND_IN_PROFILER": "1"}, *ran), "a profiler or a debugger"),
    ]:
        assert (result.returncode, result.stdout) == (125, "")
        assert cause in result.stderr
    assert run_once(server, env, "no-such-program").returncode == 127
    assert run_once(server, env, "sh", "-c", "exit 3").returncode == 3
    assert "excludes" in laneway("run", "--lane", "bulk", "--share", "5%", "--", "true").stderr


MODEL = """
class Model:
    def __call__(self, x):
        if x[0]:
            wait("go")
        return {"y": np.array([launch()], np.int32)}
"""
TENSORS = {
    "inputs": [{"name": "x", "type": "INT32", "shape": [1]}],
    "outputs": [{"name": "y", "type": "INT32", "shape": [1]}],
}


@pytest.mark.parametrize("urgent_uses_gpu", [True, False])
def test_a_python_model_waits_for_urgent_work_on_the_gpu(serve, env, tmp_path, urgent_uses_gpu):
    source = CUDA if urgent_uses_gpu else "def launch(): return 0"
    cheap = python_model(tmp_path, source + MODEL, "cheap", lane="fast", **TENSORS)
    heavy = python_model(tmp_path, CUDA + MODEL, "heavy", lane="bulk", **TENSORS)
    server = serve(config_of(cheap, heavy, isolation="gate"), env=env)

    def waits(model, hold=0):
        return server.client.begin(request(model, x=np.array([hold], np.int32)))

    def count(call):
        return outputs(call.result(PATIENCE))["y"][0]

    assert count(waits("cheap")) == count(waits("heavy")) == 0
    held = waits("cheap", hold=1)
    eventually((tmp_path / "go.reached").exists)
    if urgent_uses_gpu:
        eventually(lambda: count(waits("heavy")) > 0)
    else:
        assert count(waits("heavy")) == 0
    (tmp_path / "go").touch()
    assert count(held) == 0
    assert [each["lane"] for each in gated(server)] == ["bulk"]


def test_a_python_model_is_not_paused_for_a_message_that_waits_for_it(serve, env, tmp_path):
    model = python_model(tmp_path, CUDA + MODEL, lane="bulk", **TENSORS)
    lanes = [{"name": "fast", "max_cost": "1min", "queue": PATIENT}, {"name": "bulk"}]
    server = serve(config_of(model, isolation="gate", lanes=lanes), env=env)
    server.client.infer(request("m", x=np.array([0], np.int32)))
    heavy = server.admit(request("m", x=np.array([1], np.int32)))
    eventually((tmp_path / "go.reached").exists)
    urgent = server.admit(request("m", priority=1, x=np.array([0], np.int32)))
    server.status()  # It takes longer than the gate's thread does to notice.
    (tmp_path / "go").touch()
    assert lane_of(urgent.result()) == "fast"
    assert outputs(heavy.result())["y"][0] == 0
