"""KServe's own package: its REST client, and its schema of a ServingRuntime."""

import json
from pathlib import Path

import yaml
from http_calls import address_of, fetch
from projects import ROOT, run
from servers import Server

RUNTIME = yaml.safe_load((ROOT / "deploy/kubernetes/kserve/serving-runtime.yaml").read_text())


def test_the_rest_client_calls_a_model(peers, server, monkeypatch):
    script = Path(__file__).with_name("kserve_client.py")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    output = run(peers / "python", script, f"http://{address_of(server)}")
    assert "the model has no input 'x0'" in output


def test_the_serving_runtime_fits_kserves_schema(peers):
    def faults(runtime):
        script = Path(__file__).with_name("kserve_schema.py")
        return run(peers / "python", script, json.dumps(runtime))

    assert not faults(RUNTIME)
    wrong = {"spec": {"containers": [{"arguments": []}], "protocolVersions": [2]}}
    assert len(faults(wrong).splitlines()) == 2


def test_the_serving_runtimes_command_passes_its_probes(tmp_path):
    [container] = RUNTIME["spec"]["containers"]
    command, *flags = container["args"]
    given = dict(flag.split("=") for flag in flags)
    assert (command, [*given]) == (
        "serve",
        ["--config", "--http", "--listen", "--metrics", "--device"],
    )
    config = {"models": [{"name": "echo"}]}
    with Server(tmp_path, config, "--http=127.0.0.1:0", "--device=cpu") as server:
        for probe in ["readinessProbe", "livenessProbe"]:
            asked = container[probe]["httpGet"]
            assert given["--http"] == f"0.0.0.0:{asked['port']}"
            assert fetch(server, asked["path"])[0].status == 200
