"""The built-in models in each mode, through the commands that a new user types."""

import re
import shlex
import subprocess

import numpy as np
import pytest
from protocol import outputs, request

MODES = ["none", "streams", "priority", "clamp", "fence"]


def test_serves_the_built_in_models_and_its_suggestion_works(serve):
    server = serve(None)
    assert re.search("serving on the (GPU|CPU)", server.banner)
    suggestion = shlex.split(re.search("try: (.*)", server.banner)[1])
    assert "fast" in subprocess.check_output(suggestion, text=True)
    assert "hello" in server.command("send", "echo", "--text", "hello").stdout
    for model in ["dense", "nbody", "search"]:
        assert "bulk" in server.command("send", model, "--random", "--rows", "3").stdout
    assert [model["name"] for model in server.status()["models"]] == [
        "echo",
        "score",
        "dense",
        "nbody",
        "search",
    ]
    missing = server.command("send", "nothing", "--random")
    assert (missing.returncode, "NOT_FOUND" in missing.stderr) == (1, True)


@pytest.mark.parametrize("mode", MODES)
def test_both_lanes_give_right_answers_together(serve, tmp_path, mode):
    random = np.random.default_rng(1)
    table = random.standard_normal((5000, 32), np.float32)
    np.save(tmp_path / "table.npy", table)
    models = [{"name": "nbody"}, {"name": "search", "file": "table.npy", "lane": "fast"}]
    # Under `none` the queries wait for the heavy message, which is slow under a sanitizer.
    lanes = [{"name": name, "queue": {"timeout": "10min"}} for name in ["fast", "bulk"]]
    server = serve({"lanes": lanes, "models": models}, "--isolation", mode)
    assert f"isolation {mode}" in server.banner

    bodies = random.random((1500, 4), np.float32)
    heavy = server.client.begin(request("nbody", bodies=bodies))
    queries = random.standard_normal((20, 1, 32), np.float32)
    for query, call in [(q, server.client.begin(request("search", query=q))) for q in queries]:
        best = np.argsort(-(table.astype(float) @ query[0]))[:10]
        assert outputs(call.result())["ids"].tolist() == [best.tolist()]
    d = bodies[None, :, :3].astype(float) - bodies[:, None, :3]
    pull = bodies[None, :, 3:] * d / ((d * d).sum(2, keepdims=True) + 1e-4) ** 1.5
    error = outputs(heavy.result())["accel"] - pull.sum(1)
    assert np.linalg.norm(error) < 1e-4 * np.linalg.norm(pull.sum(1))
