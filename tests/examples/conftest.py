"""The examples, built outside the repository against an installed Laneway.

LANEWAY_PREFIX names a package that is installed already; the server is then LANEWAY_BUILD_DIR's.
Without it, that build is installed, moved, and used for both.
"""

import os
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "e2e"))

import servers
from projects import has_nvcc, run
from protocol import BUILD


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    if "LANEWAY_PREFIX" in os.environ:
        return Path(os.environ["LANEWAY_PREFIX"]).resolve()
    folder = tmp_path_factory.mktemp("package")
    run("cmake", "--install", BUILD, "--prefix", folder / "installed")
    return (folder / "installed").rename(folder / "moved")


@pytest.fixture
def installed_server(prefix, monkeypatch):
    if "LANEWAY_PREFIX" not in os.environ:
        monkeypatch.setattr(servers, "LANEWAY", prefix / "bin/laneway")


@pytest.fixture(scope="session")
def cuda_prefix(prefix):
    if not has_nvcc():
        pytest.skip("there is no nvcc")
    if not any(prefix.glob("**/laneway-lanes.cmake")):
        pytest.skip("this build has no CUDA")
    return prefix
