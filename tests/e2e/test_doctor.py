"""`laneway doctor` with no GPU, and with a scripted probe in place of the kernels."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from protocol import BUILD
from servers import LANEWAY, laneway

PRIVATE = BUILD / "lib/laneway"


@pytest.fixture(scope="module")
def doctor(tmp_path_factory):
    """Runs an installation whose probe is scripted_probe.py."""
    root = tmp_path_factory.mktemp("installed")
    (root / "bin").mkdir()
    (root / "lib/laneway").mkdir(parents=True)
    program = shutil.copy(LANEWAY, root / "bin")
    shutil.copy(PRIVATE / "laneway-mps-keeper", root / "lib/laneway")
    probe = root / "lib/laneway/laneway-probe"
    script = Path(__file__).parent / "scripted_probe.py"
    probe.write_text(f"#!/bin/sh\nexec '{sys.executable}' -IS '{script}'\n")
    probe.chmod(0o755)

    def run(mps, *flags):
        env = {**mps.env, "CUDA_MPS_PIPE_DIRECTORY": str(mps.runtime / "unmanaged")}
        return subprocess.check_output([program, "doctor", *flags], env=env, text=True)

    return run


def failing(report):
    return {name for name, mode in report["modes"].items() if not mode["works"]}


def test_with_no_gpu_it_says_so_and_succeeds():
    env = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    text = laneway("doctor", env=env)
    assert (text.returncode, "No GPU can be used: " in text.stdout) == (0, True)
    report = json.loads(laneway("doctor", "--json", env=env).stdout)
    assert (report["usable"], report["gpu"]) == (False, None)
    assert report["cause"] in text.stdout


def test_measures_everything_and_leaves_nothing(doctor, mps):
    report = json.loads(doctor(mps, "--json", "--share", "50%"))
    assert (len(report["modes"]), failing(report)) == (9, set())
    overlap = {name: each["overlap"] for name, each in report["concurrency"].items()}
    assert overlap == {"streams": True, "processes": False, "mps": True}
    assert [report["share"][mode]["granted_sms"] for mode in ["clamp", "fence", "mps"]] == [
        66,
        64,
        66,
    ]
    assert report["share"]["mps"]["throughput"] == 0.5
    assert report["modes"]["timeslice"]["median_us"] == 2400
    assert not mps.events("terminate_client")
    assert mps.all_gone()


def test_exclusive_process_mode_rules_out_only_timeslice(doctor, mps):
    mps.env["STAND_IN_CARD"] = "exclusive"
    assert failing(json.loads(doctor(mps, "--json"))) == {"timeslice"}


def test_a_daemon_that_fails_is_a_finding(doctor, mps):
    mps.fail("start")
    assert "mps will not work: cannot start an MPS daemon" in doctor(mps)


def test_a_daemon_that_is_running_already_is_noticed(doctor, mps):
    pipes = mps.start_unmanaged()
    assert f'An MPS daemon is running in "{pipes}"' in doctor(mps, "--mps-directory", pipes)
    assert (len(mps.events("start")), mps.events("quit")) == (1, [])


def test_the_probe_lists_each_process_once(mps):
    mps.add_card()
    question = json.dumps({"topic": 2, "mode": "", "sms": 0})
    said = subprocess.check_output(
        [PRIVATE / "laneway-probe", "0"], input=question, env=mps.env, text=True
    )
    assert json.loads(said)["answer"] == [
        {"pid": 702, "name": "nvidia-cuda-mps-server", "memory": 66 << 20, "mps_client": False},
        {"pid": 9000, "name": "", "memory": 0, "mps_client": False},
        {"pid": 747, "name": "python3", "memory": 516 << 20, "mps_client": True},
    ]
