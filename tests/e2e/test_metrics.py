"""What Prometheus and `laneway status` show."""

import numpy as np
from protocol import failure, request
from servers import THROW, script


def test_counts_each_outcome_once_and_makes_no_label_from_a_clients_text(scripted):
    server = scripted()
    for _ in range(3):
        server.client.infer(script(1))
    server.client.infer(script(1, priority=1))
    for bad in [script(THROW), request("scripted"), request('made"up')]:
        failure(server.client.begin(bad))
    counted = {
        tuple(sample.labels[key] for key in ["lane", "model", "outcome"]): sample.value
        for sample in server.samples()
        if sample.name == "laneway_requests_total" and sample.value
    }
    assert counted == {
        ("bulk", "scripted", "ok"): 3,
        ("fast", "scripted", "ok"): 1,
        ("bulk", "scripted", "failed"): 1,
        ("bulk", "scripted", "invalid"): 1,
        ("", "", "not_found"): 1,
    }
    for name in ["request", "queue", "compute"]:
        assert server.metric(f"{name}_duration_seconds_count", lane="bulk", model="scripted") == 3
    assert server.metric("batch_messages_count", lane="bulk") == 4


def test_latencies_agree_with_the_replies(serve):
    server = serve({"isolation": "streams", "models": [{"name": "score"}]})
    reply = server.client.infer(request("score", x=np.ones((64, 512), np.float32)))
    queued, compute = (reply.parameters[f"{key}_us"].int64_param for key in ["queue", "compute"])
    micros = {
        name: server.metric(f"{name}_duration_seconds_sum") * 1e6
        for name in ["request", "queue", "compute"]
    }
    assert abs(micros["queue"] - queued) <= 1
    assert abs(micros["compute"] - compute) <= 1
    assert micros["request"] >= queued + compute > 0
    busy = server.metric("gpu_busy_seconds_total", lane="fast") * 1e6
    assert compute <= busy + 1
    assert busy <= micros["request"]
    # On a GPU, the busy time also has the moving of the tensors.
    if server.status()["device"]["kind"] == "cpu":
        assert abs(busy - compute) <= 1
    buckets = [s for s in server.samples() if s.name == "laneway_request_duration_seconds_bucket"]
    first = next(float(bucket.labels["le"]) for bucket in buckets if bucket.value)
    assert micros["request"] <= first * 1e6 <= max(micros["request"] * 1.1, 20)


def test_shows_the_device_and_what_each_lane_was_granted(serve):
    lanes = [{"name": "fast", "p99_target": "1ms"}, {"name": "bulk", "gpu_share": "50%"}]
    server = serve({"isolation": "clamp", "lanes": lanes, "models": [{"name": "echo"}]})
    sms = server.metric("gpu_sms")
    assert server.metric("lane_sms", lane="fast") == sms
    assert server.metric("lane_sms", lane="bulk") == max(1, sms // 2)
    assert [lane["sms"] for lane in server.status()["lanes"]] == [sms, max(1, sms // 2)]
    assert server.metric("device_info", isolation="clamp") == 1
    assert server.metric("build_info") == server.metric("ready") == 1
    assert server.metric("lane_p99_target_seconds", lane="fast") == 0.001
    assert 0 < server.metric("gpu_memory_used_bytes") < server.metric("gpu_memory_total_bytes")
