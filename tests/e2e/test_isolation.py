"""Gates, and what `auto` shows of its choices."""

import numpy as np
import pytest
from protocol import outputs, request
from servers import HOLD, script, scripted_model


@pytest.mark.parametrize("isolation", ["gate", "fence+gate"])
def test_gates_pause_the_bulk_lane_while_the_fast_one_has_work_but_never_for_good(
    serve, tmp_path, isolation
):
    models = [scripted_model(tmp_path, lane="fast"), {"name": "echo", "lane": "bulk"}]
    server = serve({"device": "cpu", "isolation": isolation, "models": models})
    sent = request("echo", x=np.ones(3, np.uint8))
    server.client.infer(sent)
    assert server.metric("gate_paused_seconds_total") == 0
    with server.holding(script(HOLD)):
        for _ in range(3):
            assert outputs(server.client.infer(sent))["y"].tolist() == [1, 1, 1]
    paused = server.metric("gate_paused_seconds_total", lane="bulk")
    assert paused > 0
    assert [lane["paused_seconds"] for lane in server.status()["lanes"]] == pytest.approx(
        [0, paused]
    )


def test_auto_shows_its_setting_its_reason_and_the_target(serve):
    models = [{"name": "echo"}, {"name": "heavy", "handler": "echo", "lane": "bulk"}]
    server = serve({"models": models}, "--p99-target", "fast=1us")
    x = np.ones(3, np.uint8)
    server.client.infer(request("heavy", x=x))
    status = server.status()
    [setting] = status["settings"]
    assert setting["isolation"] == status["isolation"] in ("fence+gate", "clamp+gate")
    assert (setting["lane"], setting["model"], setting["slices"]) == ("bulk", "heavy", 1)
    assert setting["sms"] == status["lanes"][1]["sms"]
    assert "safest" in setting["reason"]
    labels = {"lane": "bulk", "model": "heavy", "isolation": setting["isolation"], "reason": "new"}
    assert server.metric("auto_setting_info", **labels) == 1
    assert (status["lanes"][0]["target_us"], status["lanes"][0]["target_state"]) == (1, "")

    # No message goes from receipt to reply in a microsecond.
    for _ in range(70):
        server.client.infer(request("echo", x=x))
    fast = server.status()["lanes"][0]
    assert fast["target_state"] == "unreachable"
    assert fast["idle_p99_us"] == pytest.approx(server.metric("lane_idle_p99_seconds") * 1e6)
    assert server.metric("lane_p99_target_seconds") == pytest.approx(1e-6)
    assert server.metric("lane_target_missed") == server.metric("lane_target_unreachable") == 1
