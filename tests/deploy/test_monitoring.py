"""The rules and the dashboard, in a real Prometheus that scrapes a server under load."""

import http.client
import json
import math
import re
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import pytest
import yaml
from http_calls import HTTP, fetch
from http_models import WORDS
from programs import DEPLOY, program, running
from projects import run
from protocol import PATIENCE, request
from python_models import python_model
from servers import Server, eventually

DASHBOARD = json.loads((DEPLOY / "grafana/dashboards/laneway.json").read_text())
RULES = DEPLOY / "prometheus/rules.yaml"
CONFIG = {
    "device": "cpu",
    "lanes": [
        {"name": "fast", "queue": {"timeout": "10min"}},
        {"name": "bulk", "queue": {"timeout": "10min"}},
    ],
    "models": [{"name": "score"}, {"name": "nbody"}],
}
CHEAP_MESSAGES = 250
ONLY_ON_A_GPU = "laneway_gpu_neighbours"


@dataclass
class Scraped:
    address: str
    client_seconds: list  # Of each cheap message.
    inner_seconds: list  # The part of that which its reply accounts for.

    def query(self, expression):
        variables = {
            "$instance": ".+",
            "$cheap": "fast",
            "$heavy": "bulk",
            "$__rate_interval": "1h",
        }
        for name, value in variables.items():
            expression = expression.replace(name, value)
        connection = http.client.HTTPConnection(self.address, timeout=PATIENCE)
        connection.request("GET", "/api/v1/query?" + urlencode({"query": expression}))
        reply = json.load(connection.getresponse())
        connection.close()
        assert reply["status"] == "success", (expression, reply)
        return [float(each["value"][1]) for each in reply["data"]["result"]]


def send_load(server, scraped):
    cheap = request("score", x=np.ones((64, 512), np.float32))
    heavy = request("nbody", bodies=np.random.default_rng(0).random((512, 4), np.float32))
    calls = []
    for index in range(CHEAP_MESSAGES):
        if index % 25 == 0:
            calls.append(server.client.begin(heavy))
        start = time.monotonic()
        reply = server.client.infer(cheap)
        scraped.client_seconds.append(time.monotonic() - start)
        micros = [reply.parameters[name].int64_param for name in ["queue_us", "compute_us"]]
        scraped.inner_seconds.append(sum(micros) / 1e6)
    for call in calls:
        call.result()


@pytest.fixture(scope="module")
def scraped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prometheus")
    command = [program("prometheus"), f"--config.file={folder}/prometheus.yaml"]
    command += [f"--storage.tsdb.path={folder}/data", "--web.listen-address=127.0.0.1:0"]
    words = python_model(folder, WORDS, "words", lane="bulk", python=sys.executable)
    with Server(folder, {**CONFIG, "models": [*CONFIG["models"], words]}, *HTTP) as server:
        config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yaml").read_text())
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config["rule_files"] = [str(RULES)]
        config["scrape_configs"][0]["static_configs"] = [{"targets": [server.metrics_address]}]
        (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
        ready = r'(?s)Listening on" address=(\S+).*Server is ready'
        with running(command, folder / "prometheus.log", ready) as (_, found):
            scraped = Scraped(found[1], [], [])
            eventually(lambda: scraped.query("laneway_ready") == [1])
            send_load(server, scraped)
            fetch(server, "/v2/models/words/generate_stream", {"text_input": "a b c"})
            answered = "sum(laneway_lane_request_duration_seconds_count)"
            total = server.metric("requests_total", outcome="ok")
            eventually(lambda: scraped.query(answered) == [total])
            yield scraped


def test_the_configuration_and_the_rules_pass_promtool():
    run(program("promtool"), "check", "config", DEPLOY / "prometheus/prometheus.yaml")
    run(program("promtool"), "test", "rules", Path(__file__).with_name("rules_test.yaml"))


@pytest.mark.parametrize(
    "panel",
    [each for each in DASHBOARD["panels"] if "targets" in each],
    ids=lambda each: each["title"],
)
def test_every_query_of_a_panel_has_data(scraped, panel):
    for target in panel["targets"]:
        values = scraped.query(target["expr"])
        assert values or ONLY_ON_A_GPU in target["expr"], target
        assert all(map(math.isfinite, values)), target


def test_every_series_that_a_rule_or_a_variable_names_has_data(scraped):
    text = RULES.read_text() + json.dumps(DASHBOARD["templating"])
    names = set(re.findall(r"[\w:]*laneway_[\w:]+", text)) - {ONLY_ON_A_GPU}
    assert len(names) > 10
    for name in names:
        eventually(lambda name=name: scraped.query(name))


def test_the_dashboards_p99_is_the_clients(scraped):
    """The server's time for a message lies between these two, and a bucket is under 10% wide."""
    (panel,) = (each for each in DASHBOARD["panels"] if each["title"] == "Cheap p99")
    (shown,) = scraped.query(panel["targets"][0]["expr"])
    inner, outer = (
        np.percentile(seconds, 99, method="inverted_cdf")
        for seconds in (scraped.inner_seconds, scraped.client_seconds)
    )
    print(f"p99: {inner:.6f} in the replies, {shown:.6f} shown, {outer:.6f} at the client")
    assert inner / 1.1 <= shown <= outer * 1.1


def test_the_autoscalers_query_gives_a_mean_delay_in_microseconds(scraped):
    values = yaml.safe_load((DEPLOY / "kubernetes/monitored/adapter-values.yaml").read_text())
    query = values["rules"]["custom"][0]["metricsQuery"]
    query = query.replace("<<.GroupBy>>", "instance").replace("<<.LabelMatchers>>", 'job="laneway"')
    (delay,) = scraped.query(query)
    assert 1 < delay < 1e6 * np.mean(scraped.client_seconds)
