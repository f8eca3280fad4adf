"""The CPU image, built by buildah on a base of this machine's own distribution, and then run.

It compiles the whole product, without optimisation to save time. It needs root, and no registry.
"""

import json
import os
import platform
import signal
from pathlib import Path

import pytest
from programs import program, running
from projects import ROOT, attempt, run
from protocol import PATIENCE
from servers import FREE_PORTS

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.geteuid() != 0, reason="it takes root")]


def make_base(buildah, folder):
    release = platform.freedesktop_os_release()["VERSION_CODENAME"]
    mirrors = run("apt-get", "indextargets", "--format=$(REPO_URI)", f"Release: {release}")
    mirror = mirrors.split()[0]
    components = "main,universe" if "ubuntu" in mirror else "main"
    flags = ["--variant=minbase", f"--components={components}"]
    run(program("debootstrap"), *flags, release, folder, mirror)
    container = run(*buildah, "from", "scratch").strip()
    run(*buildah, "copy", container, folder, "/")
    run(*buildah, "commit", "--rm", container, "base")


@pytest.fixture
def buildah(tmp_path, monkeypatch):
    monkeypatch.setenv("BUILDAH_ISOLATION", "chroot")
    storage = [f"--root={tmp_path}/images", f"--runroot={tmp_path}/run", "--storage-driver=vfs"]
    command = [program("buildah"), *storage]
    yield command
    run(*command, "rm", "--all")
    run(*command, "rmi", "--all", "--force")


def facts_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {key: value.split() for key, _, value in (line.partition(":") for line in lines)}


def test_the_cpu_image_serves_as_its_own_user_and_stops_cleanly(buildah, tmp_path):
    make_base(buildah, tmp_path / "base")
    arguments = ["BUILD_IMAGE=localhost/base", "RUN_IMAGE=localhost/base"]
    arguments += ["CMAKE_FLAGS=-DCMAKE_BUILD_TYPE=None", f"JOBS={os.environ.get('JOBS', '')}"]
    flags = [f"--build-arg={each}" for each in arguments]
    build = [*buildah, "build", "--format=docker", "--pull-never", "--tag=laneway", *flags, ROOT]
    run(*build, timeout=3600)

    config = json.loads(run(*buildah, "inspect", "--type=image", "laneway"))["Docker"]["config"]
    inside = [*buildah, "run", run(*buildah, "from", "--pull-never", "laneway").strip(), "--"]
    # A chroot shares this machine's network, so the image's own addresses are replaced.
    serve = [*inside, *config["Entrypoint"], "serve", *FREE_PORTS]
    with running(serve, tmp_path / "server.log", r"listening on (\S+)\s") as (process, found):
        target = ["--target", found[1]]
        health_check = [*inside, *config["Healthcheck"]["Test"][1:], *target]
        run(*health_check)
        assert "lane fast" in run(*inside, "laneway", "send", "score", "--random", *target)

        status = json.loads(run(*inside, "laneway", "status", "--json", *target))
        worker = facts_of(status["workers"][0]["pid"])
        assert worker["Uid"] == ["10001"] * 4
        (first,) = facts_of(*worker["PPid"])["PPid"]
        assert facts_of(first)["Name"] == ["tini"]
        os.kill(int(first), signal.SIGTERM)
        assert process.wait(PATIENCE) == 0
        assert attempt(*health_check).returncode == 1
