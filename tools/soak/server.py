"""The server under test: a child process on free ports of the loopback address."""

import asyncio
import http.client
import json
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

PATIENCE = 120  # Seconds. Whatever takes longer counts as lost.


class SoakError(Exception):
    """The soak cannot go on."""


def memory_of(pid: int, field: str) -> int:
    try:
        status = Path(f"/proc/{pid}/status").read_text()
        return 1024 * int(re.findall(rf"{field}:\s*(\d+)", status)[0])
    except (OSError, IndexError):
        raise SoakError(f"process {pid} of the server has ended") from None


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


class Server:
    def __init__(self, program: Path, folder: Path, config: dict[str, Any]) -> None:
        self._program = program
        self._config = folder / "laneway.yaml"
        self._config.write_text(json.dumps(config))
        self._log = folder / "server.log"
        ports = ["--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--metrics", "127.0.0.1:0"]
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [program, "serve", "--exit-with-stdin", "--config", self._config, *ports],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        self.pid = self._process.pid
        assert self._process.stdout
        self.banner = ""
        while "try: " not in self.banner:
            line = self._process.stdout.readline()
            if not line:
                raise SoakError(f"the server did not start:\n{self.log()}")
            self.banner += line
        self.address: str = re.findall(r"listening on (\S+)", self.banner)[0]
        self.http_address: str = re.findall(r"HTTP on http://(\S+)", self.banner)[0]
        self._metrics: str = re.findall(r"metrics on http://(\S+)/metrics", self.banner)[0]

    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def running(self) -> bool:
        return self._process.poll() is None

    def stop(self) -> int:
        """Returns its exit status."""
        self._process.terminate()
        try:
            return self._process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            self._process.kill()
            return self._process.wait()

    def reload(self, text: str) -> None:
        draft = self._config.with_suffix(".new")
        draft.write_text(text)
        draft.replace(self._config)
        self._process.send_signal(signal.SIGHUP)

    async def until(self, what: str, condition: Callable[[], bool]) -> None:
        limit = time.monotonic() + PATIENCE
        while self.running() and not await asyncio.to_thread(condition):
            if time.monotonic() > limit:
                raise SoakError(f"waited {PATIENCE} s for {what}")
            await asyncio.sleep(0.25)
        if not self.running():
            raise SoakError("the server has ended")

    def pids(self) -> dict[str, list[int]]:
        """Those that are ready, under `workers` and `standby`."""
        command = [str(self._program), "status", "--json", "--target", self.address]
        status = json.loads(subprocess.check_output(command, timeout=PATIENCE))
        return {
            role: [each["pid"] for each in status[role] if each["state"] == "ready"]
            for role in ["workers", "standby"]
        }

    def series(self, name: str) -> Iterator[tuple[dict[str, str], float]]:
        connection = http.client.HTTPConnection(self._metrics, timeout=PATIENCE)
        connection.request("GET", "/metrics")
        text = connection.getresponse().read().decode()
        connection.close()
        for labels, value in re.findall(rf"^laneway_{name}(\{{.*\}})? (\S+)$", text, re.MULTILINE):
            yield dict(re.findall(r'(\w+)="([^"]*)"', labels)), float(value)

    def metric(self, name: str, **labels: str) -> float:
        return sum(value for own, value in self.series(name) if labels.items() <= own.items())
