"""Triton's load generator, unmodified."""

import csv
import subprocess

import pytest
from protocol import PATIENCE
from triton_support import client_program

MODES = {
    "blocking": [],
    "asynchronous": ["--async", "-b", "4"],
    "streaming": ["--async", "--streaming"],
    "shared memory": ["--shared-memory", "system"],
}


@pytest.mark.parametrize("mode", MODES)
def test_completes_a_run_with_the_servers_statistics(serve, tmp_path, mode):
    command = [client_program("perf_analyzer"), "-i", "grpc", "-m", "score", *MODES[mode]]
    lanes = [{"name": "fast", "queue": {"timeout": "10min"}}, {"name": "bulk"}]
    config = {"isolation": "streams", "lanes": lanes, "models": [{"name": "score"}]}
    server = serve({**config, "shared_memory": True})
    command += ["-u", server.address, "--concurrency-range", "2", "-f", tmp_path / "run.csv"]
    command += ["--request-count", "200", "--request-parameter", "priority:2:int"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    [row] = csv.DictReader((tmp_path / "run.csv").read_text().splitlines())
    assert float(row["Inferences/Second"]) > 0
    assert float(row["Server Compute Infer"]) > 0
    assert server.metric("requests_total", lane="bulk", outcome="ok") == 200
    assert server.metric("requests_total") == 200
