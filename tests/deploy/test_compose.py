"""The Compose files, as Compose itself reads them."""

import json
from pathlib import Path

import pytest
import yaml
from programs import DEPLOY, program
from projects import run
from servers import laneway


@pytest.mark.parametrize(
    ("files", "device"), [(["compose.yaml"], "cuda"), (["compose.yaml", "compose.cpu.yaml"], "cpu")]
)
def test_the_stack_is_valid_and_stays_on_loopback(files, device):
    flags = [f"--file={DEPLOY / name}" for name in files]
    output = run(program("docker-compose"), *flags, "--profile=load", "config", "--format=json")
    services = json.loads(output)["services"]
    assert services.keys() == {"laneway", "prometheus", "grafana", "load"}
    for service in services.values():
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        mounts = [each for each in service.get("volumes", []) if each["type"] == "bind"]
        assert all(Path(each["source"]).is_dir() and each["read_only"] for each in mounts)
    server = services["laneway"]
    assert server["command"][-2:] == ["--device", device]
    assert ("nvidia" in json.dumps(server)) == (device == "cuda")
    assert services["load"]["image"] == server["image"]
    checked = yaml.safe_load(laneway("check", DEPLOY / "config/laneway.yaml").stdout)
    published = {f"0.0.0.0:{port['target']}" for port in server["ports"]}
    assert published == {checked[key] for key in ["listen", "http", "metrics"]}


def test_only_the_build_arguments_that_are_set_replace_the_dockerfiles(monkeypatch):
    monkeypatch.setenv("RUN_IMAGE", "another")
    monkeypatch.delenv("BUILD_IMAGE", raising=False)
    command = [program("docker-compose"), f"--file={DEPLOY}/compose.yaml", "config"]
    arguments = json.loads(run(*command, "--format=json"))["services"]["laneway"]["build"]["args"]
    assert arguments["RUN_IMAGE"] == "another"
    assert arguments.get("BUILD_IMAGE") is None
