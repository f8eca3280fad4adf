"""`laneway bench` and `laneway tune`, with the servers and clients that they start."""

import json

from servers import laneway, write_config

SMALL = {"name": "small", "handler": "mlp", "lane": "quick", "options": {"width": 64, "depth": 1}}
BIG = {"name": "big", "handler": "mlp", "lane": "slow", "options": {"width": 256, "depth": 2}}
# Idle-priority threads are slow on a busy machine, so the bulk lane's queue is patient.
LANES = [{"name": "quick"}, {"name": "slow", "queue": {"timeout": "10min"}}]
OWN_MODELS = {"lanes": LANES, "models": [SMALL, BIG, {"name": "nbody"}]}
SHAPES = ["--shape", "big=64x512", "--shape", "nbody=512x4"]


def measure(command, folder, config, *flags):
    path = write_config(folder, config)
    result = laneway(command, "--quick", "--config", path, "--json", "out.json", *flags, cwd=folder)
    assert result.returncode == 0, result.stderr
    report = json.loads((folder / "out.json").read_text())
    assert report["wrong"] == 0
    return result, report


def test_bench_reports_a_checked_row_for_each_setting_of_the_files_own_models(tmp_path):
    flags = ["--isolation", "streams,clamp@1sm/4", "--shape", "small=1..4x512", "--count", "30"]
    result, report = measure("bench", tmp_path, OWN_MODELS, *SHAPES, *flags)
    assert report["floor_p99_us"] >= report["floor_p50_us"] > 0
    rows = report["rows"]
    assert [(row["isolation"], row["cheap"], row["heavy"], row["slices"]) for row in rows] == [
        ("streams", "small", "big", 1),
        ("streams", "small", "nbody", 1),
        ("clamp@1sm/4", "small", "big", 4),
        ("clamp@1sm/4", "small", "nbody", 1),
    ]
    assert rows[2]["bulk_sms"] == 1
    assert all(row["idle_p50_us"] > 0 and row["messages"] == 30 for row in rows)
    assert "clamp@1sm/4 (whole)" in result.stdout
    assert "[1..4,512]" in result.stdout


def test_bench_runs_the_other_scenarios(tmp_path):
    config = {"lanes": LANES, "models": [SMALL, {"name": "nbody"}, {"name": "echo"}]}
    flags = ["--scenario", "saturated,sparse,rare,changing,quiet", "--isolation", "auto"]
    flags += ["--heavy", "nbody,echo", "--shape", "nbody=512x4", "--shape", "echo=1000000"]
    flags += ["--p99-target", "10ms", "--sparse-count", "2", "--count", "20"]
    result, report = measure("bench", tmp_path, config, *flags)
    assert "sent with priority 2" in result.stderr
    assert report["rows"] == []
    assert report["saturated"]["in_flight"] > report["saturated"]["connections"] > 1
    assert report["saturated"]["bare_per_second"] is not None
    assert report["sparse"]["messages"] == 2
    assert report["rare"][0]["kinds"][0]["heavy"] == "nbody"
    changes = report["changing"][0]["changes"]
    assert [(each["from"], each["to"]) for each in changes] == [(None, "nbody"), ("nbody", "echo")]
    assert [row["heavy"] for row in report["quiet"]] == ["nbody", "echo"]
    assert not report["quiet"][1]["void"]
