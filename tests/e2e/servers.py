"""Real server processes, on free ports of the loopback address."""

import contextlib
import http.client
import json
import re
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import yaml
from prometheus_client.parser import text_string_to_metric_families
from protocol import BUILD, PATIENCE, Client, ints, request

LANEWAY = BUILD / "bin/laneway"
FREE_PORTS = ["--listen", "127.0.0.1:0", "--metrics", "127.0.0.1:0"]

# Inputs that the scripted handler obeys.
HOLD, THROW, REFUSE, CRASH, OVERRUN, FLAG, SLOW, SLOW_THROW, SCRIBBLE, PACED = range(-1, -11, -1)
KILL, TRAP, COUNT = range(-11, -14, -1)

ECHO = request("echo", x=np.array([5], np.uint8))
PATIENT = {"timeout": "10min"}  # A lane's queue, in which nothing times out.


def laneway(*arguments, **options):
    return subprocess.run(
        [LANEWAY, *arguments], capture_output=True, text=True, timeout=600, check=False, **options
    )


def eventually(condition):
    limit = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < limit, "the condition never held"
        time.sleep(0.005)


def is_gone(pid):
    try:
        return "State:\tZ" in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


def write_config(folder, config):
    path = folder / "laneway.yaml"
    path.write_text(config if isinstance(config, str) else yaml.safe_dump(config, sort_keys=False))
    return path


def echo_of(name, *tensors):
    def declare(prefix):
        return [
            {"name": f"{prefix}{i}", "type": datatype, "shape": shape}
            for i, (datatype, shape) in enumerate(tensors)
        ]

    return {"name": name, "handler": "echo", "inputs": declare("x"), "outputs": declare("y")}


def scripted_model(folder, **keys):
    library = str(BUILD / "tests/bin/libscripted.so")
    return {"name": "scripted", "handler": library, "options": {"folder": str(folder)}, **keys}


def script(*values, **options):
    return ints("scripted", *values, **options)


class Server:
    def __init__(self, folder, config, *flags, env=None, listen=FREE_PORTS[1]):
        self.folder = folder
        self.expected_exit = 0  # The status that teardown requires.
        self.admitted = []  # gRPC cancels a call whose future is dropped.
        self.log_path = folder / "server.log"
        if config is not None:
            flags = ("--config", write_config(folder, config), *flags)
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen(
                [
                    LANEWAY,
                    "serve",
                    "--exit-with-stdin",
                    "--listen",
                    listen,
                    *FREE_PORTS[2:],
                    *flags,
                ],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env=env,
            )
        assert self.await_banner(), f"the server did not start: {self.log()}"

    def await_banner(self):
        """Connects to the address in the banner. False if the server ends before it prints one."""
        self.banner = ""
        while "try: " not in self.banner:
            line = self.process.stdout.readline()
            if not line:
                return False
            self.banner += line
        self.address = re.search(r"listening on (\S+)", self.banner)[1]
        self.metrics_address = re.search(r"metrics on http://(\S+)/metrics", self.banner)[1]
        self.client = Client(self.address)
        return True

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.release()
        self.client.channel.close()
        self.process.send_signal(signal.SIGTERM)
        try:
            self.process.communicate(timeout=PATIENCE)
        finally:
            self.process.kill()
        assert self.process.returncode == self.expected_exit, (
            f"the server exited with {self.process.returncode}: {self.log()}"
        )

    def kill(self):
        """Kills the front end on purpose, so that teardown expects that exit."""
        self.expected_exit = -signal.SIGKILL
        self.process.kill()
        self.process.wait(PATIENCE)

    def log(self):
        return self.log_path.read_text()

    def mebibytes(self, field):
        """One of the front end's sizes in /proc/PID/status."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s+(\d+)", status)[1]) // 1024

    def command(self, *arguments):
        return laneway(*arguments, "--target", self.address)

    def status(self):
        return json.loads(self.command("status", "--json").stdout)

    def workers(self):
        return [worker["pid"] for worker in self.status()["workers"]]

    def begin_reload(self, config):
        write_config(self.folder, config)
        self.process.send_signal(signal.SIGHUP)

    def reload(self, config):
        """Says whether it took."""
        before, done = self.metric("reloads_total"), self.metric("reloads_total", outcome="ok")
        self.begin_reload(config)
        eventually(lambda: self.metric("reloads_total") > before)
        return self.metric("reloads_total", outcome="ok") > done

    def samples(self):
        connection = http.client.HTTPConnection(self.metrics_address, timeout=PATIENCE)
        connection.request("GET", "/metrics")
        text = connection.getresponse().read().decode()
        connection.close()
        return [each for family in text_string_to_metric_families(text) for each in family.samples]

    def series(self, name, /, **labels):
        """The values of the series that have these labels. There may be none."""
        return [
            sample.value
            for sample in self.samples()
            if sample.name == f"laneway_{name}" and labels.items() <= sample.labels.items()
        ]

    def metric(self, name, /, **labels):
        """The sum of the series that have these labels. Fails the test if there is none."""
        values = self.series(name, **labels)
        assert values, f"no series of laneway_{name} has the labels {labels}"
        return sum(values)

    def admit(self, sent, **options):
        """Begins a call, and returns once the server has admitted it."""
        before = self.metric("queue_messages")
        call = self.client.begin(sent, **options)
        self.admitted.append(call)
        eventually(lambda: self.metric("queue_messages") > before)
        return call

    def hold(self):
        """Keeps the scripted model's worker busy, with one message behind, until release()."""
        first = self.admit(script(HOLD))
        eventually((self.folder / "held").exists)
        return [first, self.admit(script(0))]

    def release(self):
        (self.folder / "release").touch()

    @contextlib.contextmanager
    def holding(self, sent, **options):
        """Begins a call that has a HOLD in it, and keeps it held meanwhile."""
        for name in ["held", "release"]:
            (self.folder / name).unlink(missing_ok=True)
        call = self.client.begin(sent, **options)
        try:
            eventually((self.folder / "held").exists)
            yield call
        finally:
            self.release()
            eventually(lambda: self.metric("queue_messages") == 0)
