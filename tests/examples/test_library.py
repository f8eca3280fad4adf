"""laneway::lanes, as a program outside the repository gets it. `pytest -rP` shows the tables."""

from pathlib import Path

import pytest
from projects import ROOT, attempt, build, build_example, configure_command, has_gpu, run, without

CONSUMER = Path(__file__).parent / "consumer"
needs_gpu = pytest.mark.skipif(not has_gpu(), reason="there is no GPU")


def check_consumers(binary):
    for name in ["static_runtime", "shared_by_property", "shared_by_target"]:
        output = run("env", "-u", "CUDA_DEVICE_MAX_CONNECTIONS", binary / name)
        assert "queues: 32\n" in output
        if has_gpu():
            assert "fast comes first\nerror: UseAllHardwareQueues came after" in output
        else:
            assert "error: " in output
        # Exactly one runtime: the program's own copy, or the shared library.
        linked_in = " cudaStreamGetPriority\n" in run("nm", "--defined-only", binary / name)
        shared = "libcudart.so" in run("readelf", "--dynamic", binary / name)
        assert (linked_in, shared) == (name == "static_runtime", name != "static_runtime")
    assert "queues: 4\n" in run("env", "CUDA_DEVICE_MAX_CONNECTIONS=4", binary / "static_runtime")


@pytest.mark.usefixtures("cuda_prefix")
def test_builds_and_installs_without_the_server(tmp_path):
    library = build(ROOT, tmp_path / "library", "-DLANEWAY_SERVER=OFF")
    run("cmake", "--install", library, "--prefix", tmp_path / "installed")
    moved = (tmp_path / "installed").rename(tmp_path / "moved")
    assert not (moved / "bin").exists()
    check_consumers(build(CONSUMER, tmp_path / "consumer", f"-DCMAKE_PREFIX_PATH={moved}"))


@pytest.mark.usefixtures("cuda_prefix")
def test_works_as_a_subdirectory(tmp_path):
    check_consumers(build(CONSUMER, tmp_path, f"-DLANEWAY_SOURCE={ROOT}"))


def test_asking_for_lanes_without_cuda_says_why_not(prefix, tmp_path):
    flags = [f"-DCMAKE_PREFIX_PATH={prefix}", *without("CUDAToolkit")]
    result = attempt(*configure_command(CONSUMER, tmp_path, *flags))
    assert result.returncode != 0
    assert "There is no laneway::lanes: " in result.stderr


@pytest.fixture(scope="module")
def programs(cuda_prefix, tmp_path_factory):
    return build_example("lanes", cuda_prefix, tmp_path_factory.mktemp("example")) / "build"


@pytest.mark.parametrize("name", ["two_streams", "measure"])
def test_the_example_builds_and_says_when_there_is_no_gpu(programs, name):
    result = attempt("env", "CUDA_VISIBLE_DEVICES=", programs / name)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("No GPU: ")


@needs_gpu
@pytest.mark.parametrize(
    ("command", "rows"),
    [("two_streams", 7), ("measure shares", 6), ("measure calls", 19), ("measure settings", 4)],
)
def test_the_example_gets_right_results(programs, command, rows):
    """The programs compare every request and a sample of each load with the CPU's results."""
    name, *arguments = command.split()
    result = attempt(programs / name, *arguments)
    print(result.stdout)
    if "green contexts need" in result.stderr:
        pytest.skip(result.stderr)
    assert result.returncode == 0, result.stderr
    assert sum(line.startswith("| ") for line in result.stdout.splitlines()) == 2 + rows
