"""Builds CMake projects as a user would."""

import functools
import os
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
SERVER_PACKAGES = ["gRPC", "Protobuf", "absl"]

# Where a toolkit is but not on PATH, Laneway's own build looks here too.
NVCC = os.environ.get("CUDACXX") or shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")


def attempt(*command, timeout=900):
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, check=False)


def run(*command, **options):
    result = attempt(*command, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def has_nvcc():
    return NVCC is not None


@functools.cache
def has_gpu():
    return shutil.which("nvidia-smi") is not None and "GPU 0" in attempt("nvidia-smi", "-L").stdout


def without(*packages):
    return [f"-DCMAKE_DISABLE_FIND_PACKAGE_{package}=ON" for package in packages]


def configure_command(source, binary, *flags):
    """The server's dependencies are out of reach."""
    return [
        *["cmake", "-S", source, "-B", binary, "-G", "Ninja", "-DCMAKE_BUILD_TYPE=Release"],
        *([f"-DCMAKE_CUDA_COMPILER={NVCC}"] if has_nvcc() else []),
        *(["-DCMAKE_CUDA_ARCHITECTURES=native"] if has_gpu() else []),
        *without(*SERVER_PACKAGES),
        *flags,
    ]


def build(source, binary, *flags):
    run(*configure_command(source, binary, *flags))
    run("cmake", "--build", binary, "--parallel", str(len(os.sched_getaffinity(0))))
    return binary


def build_example(name, prefix, folder, *flags):
    """Gives a copy of the example, with its build in build/."""
    copy = folder / name
    shutil.copytree(ROOT / "examples" / name, copy, ignore=shutil.ignore_patterns("build"))
    build(copy, copy / "build", f"-DCMAKE_PREFIX_PATH={prefix}", *flags)
    return copy
