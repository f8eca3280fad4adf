"""`laneway bench --target` against a server that has the protocol and nothing of Laneway's."""

import json
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from protocol import message
from servers import laneway


def metadata(request):
    tensor = {"datatype": "FP32", "shape": [-1, 4]}
    inputs, outputs = [{"name": "x", **tensor}], [{"name": "y", **tensor}]
    return {"name": request.name, "inputs": inputs, "outputs": outputs}


def echo(request):
    output = {"name": "y", "datatype": "FP32", "shape": request.inputs[0].shape}
    return {"outputs": [output], "raw_output_contents": request.raw_input_contents}


def handler(rpc, answer):
    return grpc.unary_unary_rpc_method_handler(
        lambda request, _: message(f"{rpc}Response")(**answer(request)).SerializeToString(),
        message(f"{rpc}Request").FromString,
    )


@pytest.fixture
def target():
    answers = {
        "ServerReady": lambda _: {"ready": True},
        "ModelMetadata": metadata,
        "ModelInfer": echo,
    }
    methods = {rpc: handler(rpc, answer) for rpc, answer in answers.items()}
    service = grpc.method_handlers_generic_handler("inference.GRPCInferenceService", methods)
    server = grpc.server(ThreadPoolExecutor(2), [service])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    yield f"127.0.0.1:{port}"
    server.stop(None).wait()


def bench(target, folder, *flags):
    flags = ["--quick", "--count", "20", "--cheap", "a", "--json", "out.json", *flags]
    result = laneway("bench", "--target", target, *flags, cwd=folder)
    assert result.returncode == 0, result.stderr
    assert "a server other than Laneway" in result.stdout
    report = json.loads((folder / "out.json").read_text())
    assert report["errors"] == 0
    return report


def test_the_idle_scenario_needs_no_heavy_model(target, tmp_path):
    report = bench(target, tmp_path, "--scenario", "idle")
    assert (report["idle_messages"], report["rows"]) == (20, [])


def test_a_row_leaves_out_what_only_laneway_reports(target, tmp_path):
    (row,) = bench(target, tmp_path, "--heavy", "b")["rows"]
    assert (row["heavy"], row["messages"], row["void"]) == ("b", 20, False)
    assert row["heavy_alone_busy"] is None
    assert "compute_p50_us" not in row
