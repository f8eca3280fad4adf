"""What a user is told about a handler that cannot load."""

import os

import numpy as np
import pytest
from protocol import BUILD, failure, outputs, request
from servers import FREE_PORTS, laneway, write_config


def library(name):
    return BUILD / f"tests/bin/lib{name}.so"


def config(handler, **keys):
    return {"device": "cpu", "models": [{"name": "mine", "handler": str(handler), **keys}]}


def with_table(fault):
    return {**os.environ, "FAULTY_TABLE": fault}


@pytest.fixture
def refusal(tmp_path):
    """Why a server with this handler does not start. The text must point to the model's entry."""

    def start(handler, env=None, **keys):
        path = write_config(tmp_path, config(handler, **keys))
        result = laneway("serve", "--config", path, *FREE_PORTS, env=env)
        assert result.returncode == 1
        assert "laneway.yaml:" in result.stderr
        assert "models[0]" in result.stderr
        return result.stderr

    return start


def test_a_missing_library(refusal):
    assert "libabsent.so" in refusal("./libabsent.so")


def test_a_file_that_is_no_library(refusal, tmp_path):
    (tmp_path / "libtext.so").write_text("These are words, not code. " * 10)
    text = refusal("./libtext.so")
    assert "cannot load" in text
    assert "libtext.so" in text


def test_an_unresolved_symbol_is_named_before_any_call_needs_it(refusal):
    assert "undefined symbol: DefinedNowhere" in refusal(library("unresolved"))


def test_a_library_that_is_no_handler(refusal):
    assert "exports no laneway_handler()" in refusal(library("old_driver"))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("null", "exports no laneway_handler() that returns a table"),
        ("older_major", "was built for handler interface 0."),
        ("newer_major", "was built for handler interface 2."),
        ("newer_minor", "rebuild it against this server's headers"),
        ("no_size", "must set size, load and enqueue"),
        # The table has an enqueue, but beyond the size that it gives.
        ("ends_before_enqueue", "must set size, load and enqueue"),
    ],
)
def test_a_bad_table(refusal, fault, cause):
    assert cause in refusal(library("faulty"), with_table(fault))


def test_a_table_from_a_smaller_struct_serves(serve):
    server = serve(config(library("faulty")), env=with_table("ends_before_capture"))
    reply = server.client.infer(request("mine", x=np.array([3, 1, 4], np.uint8)))
    assert outputs(reply)["y"].tolist() == [3, 1, 4]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("no_inputs", "declares 0 inputs, and must declare 1 to 16"),
        ("too_many", "declares 17 outputs, and must declare 1 to 16"),
        ("no_name", "outputs, '' needs a name of its own"),
        ("same_name", "outputs, 'y' needs a name of its own"),
        ("type", "outputs, 'y' needs"),
        ("rank", "outputs, 'y' needs"),
        ("size", "outputs, 'y' needs"),
        ("silent", "the handler failed, and gave no cause"),
    ],
)
def test_a_bad_declaration(refusal, fault, cause):
    assert cause in refusal(library("faulty"), options={"fault": fault})


def test_a_configuration_that_contradicts_the_handler(refusal):
    inputs = [{"name": "x", "type": "FP32", "shape": [-1]}]
    assert "the handler's own are 'x' UINT8" in refusal(library("faulty"), inputs=inputs)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"step": "load"}, "thrown in load"),
        ({"step": "instantiate"}, "thrown in instantiate"),
        ({"step": "load", "kind": "memory"}, "out of memory"),
        ({"step": "load", "kind": "other"}, "no std::exception"),
        ({"step": "soon"}, "options.step: must be one of never, load, instantiate, not 'soon'"),
        ({"stop": "load"}, "options.stop: unknown option"),
        ({"gpu_only": True}, "this handler runs only on a GPU"),
    ],
)
def test_an_exception_while_loading(refusal, options, cause):
    assert cause in refusal(library("throwing"), options=options)


def test_running_out_of_the_lanes_memory_fails_that_message_alone(serve):
    handler = str(library("throwing"))
    greedy = {"name": "greedy", "handler": handler, "options": {"scratch_bytes": 2**62}}
    server = serve({"device": "cpu", "models": [greedy, {"name": "modest", "handler": handler}]})
    x = np.arange(5, dtype=np.int32)
    assert failure(server.client.begin(request("greedy", x=x)))[0] == "RESOURCE_EXHAUSTED"
    assert outputs(server.client.infer(request("modest", x=x)))["y"].tolist() == [4, 3, 2, 1, 0]
    assert server.metric("worker_restarts_total") == 0
