"""The outside programs that the deployment files are for."""

import contextlib
import os
import re
import shutil
import socket
import subprocess

import pytest
from projects import ROOT
from protocol import PATIENCE
from servers import eventually

DEPLOY = ROOT / "deploy"
# scripts/setup.sh fills the first two.
FOLDERS = [
    ROOT / ".venv/prometheus/usr/bin",
    ROOT / ".venv/cluster/bin",
    *os.get_exec_path(),
    "/usr/sbin",
]


def program(name):
    found = shutil.which(name, path=os.pathsep.join(map(str, FOLDERS)))
    return found or pytest.skip(f"there is no {name}")


def free_address():
    """For a program that cannot choose its own port, or must come back on the same one."""
    with socket.create_server(("127.0.0.1", 0)) as held:
        return f"127.0.0.1:{held.getsockname()[1]}"


@contextlib.contextmanager
def running(command, log, ready=""):
    """Yields the process, and the match once its log has the pattern `ready`."""
    with log.open("w") as file:
        process = subprocess.Popen(command, stdout=file, stderr=file)

    def started():
        assert process.poll() is None, log.read_text()
        return re.search(ready, log.read_text())

    try:
        eventually(started)
        yield process, started()
    finally:
        process.terminate()
        try:
            process.wait(PATIENCE)
        finally:
            process.kill()
