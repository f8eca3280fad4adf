"""What `make package` makes, and `make install` in a clone, outside the checkout."""

import os
import shutil

import numpy as np
import pytest
import servers
from programs import program
from projects import ROOT, build_example, run, without
from protocol import BUILD, outputs, request


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    program("dpkg-shlibdeps")
    folder = tmp_path_factory.mktemp("packages")
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder)
    return folder


def install_from_a_clone(folder):
    """Of the latest commit. It is not optimised, to save time, and its sources do not stay."""
    clone, prefix = folder / "clone", folder / "prefix"
    run(program("git"), "clone", "--depth=1", ROOT.as_uri(), clone)
    flags = f"CMAKE_FLAGS=-DCMAKE_BUILD_TYPE=None -DLANEWAY_CUDA=OFF {os.getenv('CMAKE_FLAGS', '')}"
    run("make", "-C", clone, "install", "BUILD=build", f"PREFIX={prefix}", flags, timeout=3600)
    shutil.rmtree(clone)
    return prefix


@pytest.fixture(params=["archive", "deb", pytest.param("clone", marks=pytest.mark.slow)])
def installed(request, tmp_path):
    if request.param == "clone":
        return install_from_a_clone(tmp_path)
    packages = request.getfixturevalue("packages")
    if request.param == "deb":
        run("dpkg-deb", "-x", *packages.glob("*.deb"), tmp_path)
        return tmp_path / "usr"
    run("tar", "-C", tmp_path, "--strip-components=1", "-xf", *packages.glob("*.tar.gz"))
    return tmp_path


def test_it_serves_a_built_in_model_and_an_example_built_against_it(
    installed, tmp_path, monkeypatch
):
    monkeypatch.setattr(servers, "LANEWAY", installed / "bin/laneway")
    example = build_example("histogram", installed, tmp_path, *without("CUDAToolkit"))
    handler = {"name": "histogram", "handler": str(example / "build/libhistogram.so")}
    config = {"device": "cpu", "isolation": "streams", "models": [{"name": "score"}, handler]}
    with servers.Server(tmp_path, config) as server:
        assert server.command("send", "score", "--random").returncode == 0
        reply = server.client.infer(request("histogram", data=np.zeros(7, np.uint8)))
        assert outputs(reply)["counts"].sum() == 7


def test_the_deb_depends_on_the_libraries_and_on_nothing_for_building(packages):
    depends = run("dpkg-deb", "-f", *packages.glob("*.deb"), "Depends")
    for library in ["libgrpc++", "libprotobuf", "libopenblas", "libtcmalloc", "libprometheus-cpp"]:
        assert library in depends
    assert "libsimdjson" in depends
    assert "libssl" in depends
    assert "-dev" not in depends
