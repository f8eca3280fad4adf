"""docs/openapi.yaml against the server, by schemathesis."""

import pytest
from http_calls import address_of
from projects import ROOT, attempt

# No schema can say that a request must also fit its model, so 400 is a right answer to a valid one.
SETTINGS = """
[checks.positive_data_acceptance]
expected-statuses = ["2xx", "400", "404"]
"""
REAL_MODEL = """
[parameters]
"path.model" = "echo"
"path.version" = "1"
"path.name" = "chat"
"""


@pytest.mark.parametrize("names", ["", REAL_MODEL], ids=["made-up names", "a real model"])
def test_schemathesis_finds_nothing(peers, server, tmp_path, monkeypatch, names):
    (tmp_path / "schemathesis.toml").write_text(SETTINGS + names)
    command = [peers / "schemathesis", "run", ROOT / "docs/openapi.yaml", "--checks=all"]
    command += [f"--url=http://{address_of(server)}", "--max-examples=50", "--seed=1"]
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    before = server.metric("requests_total", outcome="ok")
    result = attempt(*command, timeout=3600)
    assert result.returncode == 0, result.stdout
    assert server.metric("requests_total", outcome="ok") > before
