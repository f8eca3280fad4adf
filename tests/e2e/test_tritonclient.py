"""Triton's own Python client, unmodified."""

import asyncio
import queue
import subprocess
import sys
import time
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import tritonclient.grpc as triton
import tritonclient.grpc.aio as triton_aio
from protocol import PATIENCE, TYPES
from servers import HOLD, Server, echo_of, eventually, write_config
from triton_support import refusal, tensor
from tritonclient.grpc import model_config_pb2

ARRAYS = {name: np.array([1, 0, 100]).astype(kind) for name, kind in TYPES.items()}
ARRAYS["BF16"] = np.array([1.5, -2, 256], ml_dtypes.bfloat16)
ARRAYS["BYTES"] = np.array([b"one", b"", b"\xff\x00two"], object)
ROW = np.linspace(-1, 1, 512, dtype=np.float32)[None]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    models = [
        {"name": "echo"},
        {"name": "score"},
        echo_of("pair", ("INT8", [-1, 2]), ("FP64", [-1])),
        *(echo_of(name, (name, [-1])) for name in ARRAYS),
    ]
    config = {"isolation": "streams", "models": models}
    with Server(tmp_path_factory.mktemp("triton"), config) as started:
        yield started


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(server.address) as connected:
        yield connected


def test_sees_the_server_and_its_models(client):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.is_model_ready("score", "1")
    extensions = set(client.get_server_metadata().extensions)
    assert extensions == {"schedule_policy", "model_configuration", "statistics", "classification"}
    assert client.get_model_metadata("score").versions == ["1"]
    index = {
        each.name: (each.version, each.state) for each in client.get_model_repository_index().models
    }
    assert index["score"] == ("1", "READY")
    assert len(index) == len(ARRAYS) + 3


def test_reads_configurations_by_tritons_conventions(client):
    score = client.get_model_config("score").config
    assert (score.backend, score.max_batch_size) == ("mlp", 256)
    assert [(t.name, t.dims) for t in [*score.input, *score.output]] == [("x", [512]), ("y", [512])]
    assert score.dynamic_batching.priority_levels == 2
    assert score.dynamic_batching.priority_queue_policy[1].max_queue_size == 1024
    pair = client.get_model_config("pair").config
    assert (pair.max_batch_size, pair.input[0].dims) == (0, [-1, 2])
    for name in ARRAYS:
        kind = model_config_pb2.DataType.Name(
            client.get_model_config(name).config.input[0].data_type
        )
        assert kind == f"TYPE_{name}".replace("BYTES", "STRING")
    assert refusal(client.get_model_config, "nothing")[0] == "NOT_FOUND"


@pytest.mark.parametrize("datatype", ARRAYS)
def test_sends_every_type(client, datatype):
    reply = client.infer(datatype, [tensor("x0", ARRAYS[datatype], datatype)])
    assert reply.as_numpy("y0").tolist() == ARRAYS[datatype].tolist()


def test_chooses_outputs_version_id_priority_and_timeout(client):
    inputs = [tensor("x0", np.ones((2, 2), np.int8)), tensor("x1", np.array([0.5]))]
    wanted = [triton.InferRequestedOutput("y1")]
    options = {"request_id": "mine", "priority": 2, "timeout": 10**8, "parameters": {"own": 1.5}}
    reply = client.infer("pair", inputs, "1", wanted, **options)
    assert (reply.as_numpy("y0"), reply.as_numpy("y1").tolist()) == (None, [0.5])
    head = reply.get_response()
    assert (head.id, head.model_version, head.parameters["lane"].string_param) == (
        "mine",
        "1",
        "bulk",
    )


@pytest.mark.parametrize("algorithm", ["gzip", "deflate"])
@pytest.mark.parametrize("size", [4000, 3 * 2**20])
def test_compresses_requests(client, algorithm, size):
    x = np.random.default_rng(size).integers(0, 4, size, np.uint8)
    reply = client.infer("echo", [tensor("x", x)], compression_algorithm=algorithm)
    assert np.array_equal(reply.as_numpy("y"), x)


def test_counts_statistics(client):
    def counted():
        [statistics] = client.get_inference_statistics("score").model_stats
        return statistics

    before = counted()
    client.infer("score", [tensor("x", ROW.repeat(3, 0))])
    assert refusal(client.infer, "score", [])[0] == "INVALID_ARGUMENT"
    after = counted()
    assert after.inference_count - before.inference_count == 3
    assert after.execution_count - before.execution_count == 1
    times = after.inference_stats
    for name in ["success", "fail", "queue", "compute_infer"]:
        assert getattr(times, name).count - getattr(before.inference_stats, name).count == 1
    assert 0 < times.queue.ns + times.compute_infer.ns <= times.success.ns
    assert abs(after.last_inference / 1000 - time.time()) < PATIENCE
    assert len(client.get_inference_statistics().model_stats) == len(ARRAYS) + 3
    assert refusal(client.get_inference_statistics, "score", "2")[0] == "NOT_FOUND"


def test_calls_back(client):
    results = queue.Queue()
    for i in range(50):
        inputs = [tensor("x", np.array([i], np.uint8))]
        client.async_infer("echo", inputs, lambda result, error: results.put(error or result))
    assert sorted(results.get(timeout=PATIENCE).as_numpy("y")[0] for _ in range(50)) == [*range(50)]


def test_streams_with_replies_out_of_order(scripted):
    server = scripted()
    results = queue.Queue()
    with triton.InferenceServerClient(server.address) as client:
        client.start_stream(lambda result, error: results.put(error or result))
        held = [tensor("x", np.array([HOLD], np.int32))]
        client.async_stream_infer("scripted", held, request_id="held")
        eventually((server.folder / "held").exists)
        client.async_stream_infer("nothing", [], request_id="unknown")
        assert "no model 'nothing'" in results.get(timeout=PATIENCE).message()
        cheap = [tensor("x", np.array([9], np.uint8))]
        client.async_stream_infer(
            "echo", cheap, request_id="cheap", enable_empty_final_response=True
        )
        assert results.get(timeout=PATIENCE).as_numpy("y").tolist() == [9]
        server.release()
        client.stop_stream()
    assert results.get_nowait().get_response().model_name == "scripted"
    assert results.empty()


def test_works_under_asyncio(server, client):
    async def requests():
        for i in range(20):
            yield {"model_name": "score", "inputs": [tensor("x", ROW)], "request_id": str(i)}

    async def talk():
        async with triton_aio.InferenceServerClient(server.address) as waiting:
            assert await waiting.is_server_ready()
            calls = [waiting.infer("score", [tensor("x", ROW)]) for _ in range(20)]
            streamed = [reply async for reply, _ in waiting.stream_infer(requests())]
            return await asyncio.gather(*calls), streamed

    single, streamed = asyncio.run(talk())
    assert sorted(int(reply.get_response().id) for reply in streamed) == [*range(20)]
    expected = client.infer("score", [tensor("x", ROW)]).as_numpy("y")
    for reply in single + streamed:
        np.testing.assert_allclose(reply.as_numpy("y"), expected, atol=1e-4)


def test_is_told_what_is_not_supported_or_not_allowed(client):
    row = [tensor("x", ROW)]
    for text, (code, details) in {
        "TraceSetting' is not supported": refusal(client.get_trace_settings),
        "LogSettings' is not supported": refusal(client.get_log_settings),
        "CudaSharedMemoryStatus' is not supported": refusal(client.get_cuda_shared_memory_status),
        "sequence_id is not supported": refusal(client.infer, "score", row, sequence_id=5),
        "`model_control: on`": refusal(client.unload_model, "score"),
        "`shared_memory: on`": refusal(client.register_system_shared_memory, "a", "/a", 8),
    }.items():
        assert code == "UNIMPLEMENTED"
        assert text in details
    assert client.is_model_ready("score")


def test_cannot_load_what_the_configuration_does_not_name(scripted):
    with triton.InferenceServerClient(scripted(model_control=True).address) as client:
        assert "model_repository" in client.get_server_metadata().extensions
        for options in [{"config": "{}"}, {"files": {"file:1/model.so": b"code"}}]:
            code, details = refusal(client.load_model, "echo", **options)
            assert code == "UNIMPLEMENTED"
            assert "only as the server's configuration names it" in details


def test_unloads_and_loads_and_chooses_among_versions(serve, tmp_path):
    def version(number, datatype):
        return {**echo_of("m", (datatype, [-1])), "version": number}

    def states():
        return {each.version: each.state for each in client.get_model_repository_index().models}

    config = {"device": "cpu", "isolation": "streams", "model_control": True}
    server = serve({**config, "models": [version(1, "INT8")]})
    old, new = [tensor("x0", ARRAYS["INT8"])], [tensor("x0", ARRAYS["FP32"])]
    with triton.InferenceServerClient(server.address) as client:
        client.unload_model("m")
        assert (states(), client.is_model_ready("m")) == ({"1": "UNAVAILABLE"}, False)
        code, details = refusal(client.infer, "m", old)
        assert (code, "model m is unloaded" in details) == ("UNAVAILABLE", True)
        assert server.reload({**config, "models": [version(1, "INT8")]})
        assert "model m is unloaded" in server.command("status", "--ready").stdout
        write_config(tmp_path, {**config, "models": [version(1, "INT8"), version(3, "FP32")]})
        assert not client.is_model_ready("m", "3")
        client.load_model("m")
        assert states() == {"1": "READY", "3": "READY"}
        assert sorted(client.get_model_metadata("m").versions) == ["1", "3"]
        assert client.infer("m", new).get_response().model_version == "3"
        assert client.infer("m", old, "1").get_response().model_version == "1"
        assert refusal(client.infer, "m", old, "2")[0] == "NOT_FOUND"
        assert (
            client.get_model_config("m", "1").config.input[0].data_type
            == model_config_pb2.TYPE_INT8
        )
        [third] = client.get_inference_statistics("m", "3").model_stats
        assert third.inference_stats.success.count == 1

        assert refusal(client.load_model, "other")[0] == "NOT_FOUND"
        assert refusal(client.unload_model, "other")[0] == "NOT_FOUND"
        write_config(tmp_path, {**config, "models": [{"name": "m", "handler": "./absent.so"}]})
        assert "absent.so" in refusal(client.load_model, "m")[1]
        assert states() == {"1": "READY", "3": "READY"}


def test_the_example_runs(server):
    example = Path(__file__).parents[2] / "examples/python/infer.py"
    printed = subprocess.check_output([sys.executable, example, server.address], text=True)
    assert "lane fast" in printed
    assert printed.count("streamed") == 3
