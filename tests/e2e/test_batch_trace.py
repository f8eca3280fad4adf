"""LANEWAY_BATCH_TRACE."""

import csv
import os

import numpy as np
import pytest
from protocol import request
from servers import Server

CONFIG = {"device": "cpu", "models": [{"name": "echo"}]}


def test_the_trace_has_a_line_for_each_batch(tmp_path):
    with Server(
        tmp_path, CONFIG, env=os.environ | {"LANEWAY_BATCH_TRACE": str(tmp_path)}
    ) as server:
        for size, priority in [(3, 1), (5, 2)]:
            server.client.infer(request("echo", x=np.zeros(size, np.uint8), priority=priority))
    (trace,) = tmp_path.glob("batches-*.csv")
    rows = list(csv.DictReader(trace.read_text().splitlines()))
    assert [(row["lane"], row["bytes"], row["messages"]) for row in rows] == [
        ("0", "3", "1"),
        ("1", "5", "1"),
    ]
    assert all(int(row["took"]) >= int(row["compute"]) >= 0 for row in rows)


def test_a_folder_that_is_missing_stops_the_server(tmp_path):
    with pytest.raises(AssertionError, match="LANEWAY_BATCH_TRACE: cannot write"):
        Server(tmp_path, CONFIG, env=os.environ | {"LANEWAY_BATCH_TRACE": str(tmp_path / "none")})
