"""The tool that compares the two ports."""

import sys

from projects import ROOT, run
from protocol import BUILD


def test_measures_each_case_with_no_error(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    command = [sys.executable, "-m", "tools.peers.rest.tensors", "--device=cpu", "--beside=echo"]
    command += ["--build", BUILD, "--output", tmp_path, "--rate=50", "--seconds=1", "--rounds=1"]
    lines = run(*command).splitlines()[2:]
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
    assert [row[0] for row in rows] == ["gRPC", "HTTP", "HTTP, beside JSON for `echo`"]
    assert all(0 < int(row[1]) <= int(row[2]) and row[-1] == "0" for row in rows)
