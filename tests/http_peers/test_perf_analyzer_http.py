"""Triton's load generator, unmodified, whose default protocol is HTTP."""

import csv

import pytest
from http_calls import address_of
from projects import run
from triton_support import client_program

# Its random bytes would make NaNs.
AS_JSON = [
    "--input-data",
    "zero",
    "--input-tensor-format",
    "json",
    "--output-tensor-format",
    "json",
]


@pytest.mark.parametrize("flags", [[], ["--async"], AS_JSON], ids=["binary", "async", "json"])
def test_completes_a_run_with_the_servers_statistics(server, tmp_path, flags):
    before = server.metric("requests_total", model="score", outcome="ok")
    command = [client_program("perf_analyzer"), "-m", "score", "-u", address_of(server), *flags]
    run(*command, "--concurrency-range", "2", "--request-count", "200", "-f", tmp_path / "run.csv")
    [row] = csv.DictReader((tmp_path / "run.csv").read_text().splitlines())
    assert float(row["Server Compute Infer"]) > 0
    assert server.metric("requests_total", model="score", outcome="ok") == before + 200
