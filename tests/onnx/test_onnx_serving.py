"""Serving a file as it is."""

import os
import re
import signal
from pathlib import Path

import graphs as g
import numpy as np
import onnx
import pytest
from onnx_host import DEVICE, PYTHON, config, outputs, request
from protocol import lane_of
from servers import Server, eventually, laneway


def environment_of(pid):
    return Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")


def mapped_weights(pid):
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    return {Path(line.split()[-1]) for line in lines if line.endswith("/weights")}


def test_a_file_alone_is_served_under_its_name(tmp_path):
    model = g.entry(tmp_path, g.mlp(), "scorer")
    inputs = {"x": g.normal(3, 64)}
    env = {**os.environ, "LANEWAY_PYTHON": PYTHON}
    flags = ["--device", DEVICE, "--isolation", "streams"]
    with Server(tmp_path, None, model["file"], *flags, env=env) as server:
        g.assert_answers(outputs(server.client.infer(request("scorer", inputs))), model, inputs)
        assert server.command("send", "scorer", "--random").returncode == 0


def test_check_shows_the_handler_and_the_interpreter(tmp_path):
    g.entry(tmp_path, g.mlp())
    (tmp_path / "a.yaml").write_text(f"python: {PYTHON}\nmodels: [{{name: m, file: m.onnx}}]")
    shown = laneway("check", tmp_path / "a.yaml").stdout
    assert "handler: onnx" in shown
    assert shown.count(PYTHON) == 2


@pytest.mark.parametrize("level", ["none", "basic", "extended", "all"])
def test_each_level_of_optimisation_gives_the_same_answers(host, tmp_path, level):
    model = g.entry(tmp_path, g.convnet(), options={"optimization": level})
    host.load(model)
    for shape in [(1, 3, 8, 8), (5, 3, 17, 9)]:
        inputs = {"x": g.normal(*shape)}
        g.assert_answers(host.answer(inputs), model, inputs)


def test_both_lanes_serve_one_model_at_once(host, tmp_path):
    model = g.entry(tmp_path, g.embedder())
    host.load(model)
    sent = [g.sentences(1 + i % 3, 1 + i % 7, seed=i) for i in range(60)]
    calls = [host.client.begin(request("m", each, 1 + i % 2)) for i, each in enumerate(sent)]
    for call, inputs in zip(calls, sent, strict=True):
        g.assert_answers(outputs(call.result()), model, inputs)
    assert {lane_of(call.result()) for call in calls} == {"fast", "bulk"}


def test_weights_may_lie_in_a_file_beside_the_model(host, tmp_path):
    file = tmp_path / "m.onnx"
    onnx.save(g.mlp(), file, save_as_external_data=True, location="m.data")
    model = {"name": "m", "file": str(file)}
    host.load(model)
    inputs = {"x": g.normal(2, 64)}
    g.assert_answers(host.answer(inputs), model, inputs)


def test_a_value_that_the_model_refuses_fails_only_its_message(host, tmp_path):
    text = "(float[n] x, float[m] y) => (float[k] z) { z = Add(x, y) }"
    host.load(g.entry(tmp_path, text))
    workers, start = host.workers(), len(host.log())
    code, cause = host.error({"x": g.normal(3), "y": g.normal(4)})
    assert code == "INVALID_ARGUMENT"
    assert "Add" in cause
    assert "onnxruntime_src" not in cause
    assert host.answer({"x": np.float32([1, 2]), "y": np.float32([3])})["z"].tolist() == [4, 5]
    assert host.workers() == workers
    assert "Add" not in host.log()[start:]


def test_a_model_that_divides_by_its_input_survives_zeros(host, tmp_path):
    text = "(int32[n] x, int32[n] y) => (int32[n] q, int32[n] r) { q = Div(x, y) r = Mod(x, y) }"
    host.load(g.entry(tmp_path, text))
    found = host.answer({"x": np.int32([7]), "y": np.int32([2])})
    assert (found["q"].tolist(), found["r"].tolist()) == ([3], [1])


def test_a_reload_serves_a_replaced_file(host, tmp_path):
    inputs = {"x": g.normal(2, 64)}
    for seed in (1, 2):
        model = g.entry(tmp_path, g.mlp(seed=seed))
        host.load(model)
        g.assert_answers(host.answer(inputs), model, inputs)


def test_the_optimised_files_go_with_their_model_and_with_a_lost_worker(tmp_path):
    model = g.entry(tmp_path, g.mlp())
    with Server(tmp_path, config(model)) as server:
        (worker,) = server.workers()
        (first,) = mapped_weights(worker)
        os.kill(worker, signal.SIGKILL)
        eventually(lambda: not first.parent.exists())
        eventually(lambda: server.command("status", "--ready").returncode == 0)
        (second,) = mapped_weights(server.workers()[0])
        assert server.reload(config({"name": "echo"}))
        eventually(lambda: not second.parent.exists())


def test_telemetry_is_off_whatever_the_environment_says(tmp_path):
    env = {**os.environ, "ORT_DISABLE_TELEMETRY": "0"}
    # No ONNX model is loaded, so that a fault here could send nothing.
    with Server(tmp_path, config({"name": "echo"}), env=env) as server:
        assert b"ORT_DISABLE_TELEMETRY=1" in environment_of(server.workers()[0])


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="a lane has no helper threads")
def test_helper_threads_take_their_lanes_priority(tmp_path):
    model = g.entry(tmp_path, g.mlp(), lane="bulk")
    with Server(tmp_path, {**config(model, device="cpu"), "isolation": "priority"}) as server:
        server.client.infer(request("m", {"x": g.normal(1, 64)}))
        policies = {}
        for task in Path(f"/proc/{server.workers()[0]}/task").iterdir():
            name = (task / "comm").read_text().strip()
            policies.setdefault(name, []).append(os.sched_getscheduler(int(task.name)))
    # A thread has the name of the one that made it.
    assert len(policies["lane-bulk"]) > 2
    assert set(policies["lane-bulk"]) == {os.SCHED_IDLE}
    assert os.SCHED_IDLE not in policies["lane-fast"]


def test_lanes_on_the_cpu_share_one_copy_of_the_weights(tmp_path):
    def resident_bytes(server):
        status = Path(f"/proc/{server.workers()[0]}/status").read_text()
        return int(re.search(r"VmRSS:\s+(\d+)", status)[1]) * 1024

    weights = np.ones((4096, 4096), np.float32)
    text = "(float[1, 4096] x) => (float[1, 4096] y) { y = MatMul(x, w) }"
    small = g.entry(tmp_path, g.mlp(), "small")
    large = g.entry(tmp_path, g.build(text, {"w": weights}))
    with Server(tmp_path, config(small, device="cpu")) as server:
        before = resident_bytes(server)
        assert server.reload(config(small, large, device="cpu"))
        for lane in (1, 2):
            reply = server.client.infer(request("m", {"x": weights[:1]}, lane))
            assert (outputs(reply)["y"] == 4096).all()
        assert resident_bytes(server) - before < 1.5 * weights.nbytes
