"""`laneway bench` and `laneway tune`, with the servers and clients that they start."""

import json
import re
import sys
from xml.etree import ElementTree

import yaml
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
    flags = ["--isolation", "streams, clamp@1sm/4", "--shape", "small=1..4x512", "--count", "30"]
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


def test_a_cheap_python_model_is_measured_without_a_floor(tmp_path):
    (tmp_path / "double.py").write_text(
        "class Model:\n"
        "    inputs = outputs = {'x': ('FP32', [4])}\n"
        "    def __call__(self, x): return {'x': 2 * x}\n"
    )
    double = {"name": "double", "file": "double.py", "lane": "quick", "python": sys.executable}
    config = {"lanes": LANES, "models": [double, BIG]}
    flags = ["--isolation", "streams", "--shape", "big=64x512", "--count", "10"]
    _, report = measure("bench", tmp_path, config, *flags)
    assert report.get("floor_p50_us") is None
    assert [(row["cheap"], row["messages"]) for row in report["rows"]] == [("double", 10)]


def test_a_programs_rate_alone_is_pooled_from_before_and_after_the_modes(tmp_path):
    config = write_config(tmp_path, {"device": "cpu", "lanes": LANES, "models": [SMALL]})
    program = "steps=echo start >> starts; while echo step; do sleep 0.01; done"
    flags = ["--isolation", "streams", "--count", "10", "--program", program, "--json", "out.json"]
    result = laneway("bench", "--config", config, *flags, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    (row,) = json.loads((tmp_path / "out.json").read_text())["rows"]
    assert (row["heavy"], row["isolation_in_force"], row["messages"]) == ("steps", "ungated", 10)
    assert len((tmp_path / "starts").read_text().split()) == 3
    rates = [float(each) for each in re.findall(r"steps alone: ([\d.]+)", result.stderr)]
    assert len(rates) == 2
    assert min(rates) - 0.1 <= row["heavy_alone_per_second"] <= max(rates) + 0.1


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


def test_tune_names_a_mistake_in_its_choice_of_models(tmp_path):
    config = write_config(tmp_path, {"lanes": LANES, "models": [SMALL, BIG]})
    for cheap, heavy, cause in [("big", "small", "swap --cheap"), ("small", "Big", "--heavy: unk")]:
        flags = ["--device", "cpu", "--config", config, "--cheap", cheap, "--heavy", heavy]
        result = laneway("tune", *flags, cwd=tmp_path)
        assert (result.returncode, cause in result.stderr) == (1, True), result.stderr


def merged(config, advice):
    """The configuration with the advice's keys, and those of its lanes and models by name."""
    result = {**config, **advice}
    for key in advice.keys() & {"lanes", "models"}:
        own = {each["name"]: each for each in config[key]}
        result[key] = [{**own[each["name"]], **each} for each in advice[key]]
    return result


def test_tune_prints_lines_that_pass_check_even_when_no_setting_meets_the_target(tmp_path):
    config = {"lanes": [{**LANES[0], "p99_target": "1ns"}, LANES[1]], "models": [SMALL, BIG]}
    flags = ["--shape", "big=2x512", "--count", "10", "--svg", "chart.svg"]
    result, report = measure("tune", tmp_path, config, *flags)
    assert "step 1 of " in result.stderr
    assert "No setting meets the target" in result.stdout
    assert (report["tune"]["measured_by"], report["tune"]["meets"]) == ("server", False)
    assert {"priority", "fence@94%", "gate", "gate/4"} <= {r["isolation"] for r in report["rows"]}
    [chosen] = [row for row in report["rows"] if row["chosen"]]
    assert chosen["server_p99_us"] == min(row["server_p99_us"] for row in report["rows"])

    lines = re.search("```yaml\n(.*)```", result.stdout, re.DOTALL)[1]
    assert lines in (tmp_path / "laneway-tune.html").read_text()
    assert "gate/4" in "".join(ElementTree.parse(tmp_path / "chart.svg").getroot().itertext())
    checked = laneway("check", write_config(tmp_path, merged(config, yaml.safe_load(lines))))
    assert checked.returncode == 0, checked.stderr
    filled = yaml.safe_load(checked.stdout)
    assert filled["isolation"] == chosen["isolation_in_force"]
    assert filled["models"][1]["slice_rows"] == (1 if chosen["slices"] == 2 else 0)
