"""The command that writes the docs' figures, on made-up results and a made-up checkout."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from tools.publish import pages, regions, results
from tools.publish.run import ROOT

PRINTED = """\
12:00:01 Steady
Steady p99: 900 µs at the client.

| Event | Took s |
| --- | --- |
| Loading | 3.5 |

- Loading: 0 restarts so far
"""


def row(isolation, p99, kept, in_force="launch gates"):
    names = {"heavy": "gpt2", "isolation": isolation, "isolation_in_force": in_force}
    latencies = {"p50_us": 500.0, "p99_us": p99, "messages": 1000}
    return {**names, **latencies, "heavy_kept": kept, "void": False, "errors": 0, "unkept": 1}


def bench(control=5000.0, **changes):
    rows = [row("priority", control, 0.9, "ungated")]
    rows += [row("auto", *each) for each in [(900.0, 0.8), (700.0, 0.88), (750.04, 0.85)]]
    idle = {"idle_p50_us": 300.0, "idle_p99_us": 500.0, "idle_messages": 800}
    floor = {"floor_p50_us": None, "floor_p99_us": None}
    report = {"cheap": "distilbert", "rate": 190.0, "errors": 0, "wrong": 0, "rows": rows}
    return json.dumps({**report, **idle, **floor, **changes})


class Checkout:
    def __init__(self, root):
        self.root = root
        (root / "docs").mkdir()
        for page, names in regions.REGIONS.items():
            marked = "".join(f"<!-- results: {name} -->\nstale\n<!-- end -->\n" for name in names)
            (root / page).write_text(f"Before\n{marked}After\n")

    def publish(self, *arguments):
        command = [sys.executable, "-m", "tools.publish", "--root", self.root, *arguments]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)

    def take(self, piece, text):
        file = self.root / "output"
        file.write_bytes(text.encode())
        return self.publish(piece, "--take", file, "--machine", "A card & <more>")

    def read(self, name):
        return (self.root / name).read_text()


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)


def test_writes_the_medians_and_leaves_the_rest_of_each_page(checkout):
    assert checkout.take("programs", bench()).returncode == 0
    readme, page = checkout.read("README.md"), checkout.read("docs/benchmarks.md")
    assert "| GPT-2 training | 500 µs | 5,000 µs | **750 µs** | 85% |" in readme
    assert "| GPT-2 training | A plain process | 1 | 500 | 5,000 |  | 10.00 | 90% |" in page
    assert "|  | Laneway | 3 | 500 | 750 | 700 to 900 | 1.50 | 85% |" in page
    for text in (readme, page):
        assert text.startswith("Before\n") and text.endswith("After\n") and "stale" not in text
    assert page.count("| Heavy work |") == 1
    assert f"<!-- results: score -->\n\n{regions.NOTHING_YET}\n\n<!-- end -->" in page
    assert "unkept" not in checkout.read(pages.RESULTS)


@pytest.mark.parametrize(("control", "label"), [(5000.0, "5.0 ms"), (None, "Over 1% failed")])
def test_the_chart_has_a_bar_in_proportion_for_each_figure(checkout, control, label):
    checkout.take("programs", bench(control))
    shapes = list(ElementTree.fromstring(checkout.read(pages.CHART)))
    assert {label, "0.75 ms", "85%", "90%", "A card & <more>"} <= {each.text for each in shapes}
    without, laneway = ([s for s in shapes if s.get("class") == c][-1] for c in ("without", "with"))
    if control:
        assert float(laneway.get("width")) / float(without.get("width")) == pytest.approx(0.15)
    else:
        assert without.tag.endswith("polygon")


def test_keeps_a_tools_table_and_notes_however_they_were_saved(checkout):
    checkout.take("events", "\ufeff" + PRINTED.replace("\n", "\r\n"))
    page = checkout.read("docs/benchmarks.md")
    assert "| Loading | 3.5 |\n\nSteady p99: 900 µs at the client.\n\n- Loading: 0 restarts" in page
    assert "12:00:01" not in page


def test_light_traffic_has_the_medians_of_each_rate():
    p50s = [(2000.0, 70.0), (10.0, 400.0), (2000.0, 80.0), (10.0, 120.0), (10.0, 150.0)]
    runs = [results.read_bench(bench(rate=rate, idle_p50_us=p50)) for rate, p50 in p50s]
    assert next(regions.light(runs)).splitlines()[2:] == [
        "| 2,000 | 2 | 800 | 75 | 70 to 80 | 500 | 1.00 |",
        "| 10 | 3 | 800 | 150 | 120 to 400 | 500 | 2.00 |",
    ]


def test_a_merge_replaces_only_the_pieces_that_it_has(checkout):
    checkout.take("programs", bench())
    checkout.take("events", PRINTED)
    other = checkout.root / "other.json"
    newer = {"machine": "Another card", "runs": [results.read_bench(bench(4000.0))]}
    results.update(other, {"programs": newer})
    assert checkout.publish("--merge", other).returncode == 0
    assert "4,000 µs" in checkout.read("README.md")
    assert "| Loading | 3.5 |" in checkout.read("docs/benchmarks.md")


@pytest.mark.parametrize(
    ("piece", "text", "cause"),
    [
        ("programs", bench(wrong=2), "2 replies were wrong"),
        ("programs", "{}", "it has no field"),
        ("events", "The server did not start.", "it has no table"),
        ("nothing", "", "there is no piece 'nothing'"),
    ],
)
def test_refuses_what_cannot_be_published(checkout, piece, text, cause):
    done = checkout.take(piece, text)
    assert done.returncode != 0 and cause in done.stderr and "Traceback" not in done.stderr
    assert not (checkout.root / pages.RESULTS).exists()


def test_a_lost_marker_is_an_error_and_costs_no_text(checkout):
    page = checkout.root / "docs/benchmarks.md"
    page.write_text(broken := page.read_text().replace("<!-- end -->", "", 1))
    assert "docs/benchmarks.md must have" in checkout.take("programs", bench()).stderr
    assert page.read_text() == broken


def test_runs_a_piece_and_keeps_the_old_results_of_one_that_fails(checkout):
    checkout.take("score", bench(4000.0))
    (report := checkout.root / "made-up.json").write_text(bench())
    program = checkout.root / "a build/bin/laneway"
    program.parent.mkdir(parents=True)
    program.write_text(f'#!/bin/sh\ncase "$*" in *saturated*) exit 3;; esac\ncp {report} "$3"\n')
    program.chmod(0o755)
    flags = ["--build", program.parents[1], "--machine", "This card", "--only", "run"]
    assert "These pieces failed: score" in checkout.publish("score", "light", *flags).stderr
    kept = results.load(checkout.root / pages.RESULTS)
    assert kept["light"] == {"machine": "This card", "runs": [results.read_bench(bench())] * 6}
    assert kept["score"]["runs"] == [results.read_bench(bench(4000.0))]
    assert "This card" not in checkout.read("docs/benchmarks.md")


def test_the_docs_agree_with_the_published_results():
    """`python -m tools.publish --only write` mends them."""
    for name, text in pages.render(ROOT, results.load(ROOT / pages.RESULTS)).items():
        assert (ROOT / name).read_text(encoding="utf-8") == text, name
