"""The Open Inference Protocol over HTTP, through Triton's own client and through curl."""

import gzip
import json
import subprocess
import uuid

import numpy as np
import pytest
import tritonclient.http as triton
from http_calls import HTTP, address_of, ask, fetch, one_input, refusal
from protocol import PATIENCE
from servers import (
    ECHO,
    FREE_PORTS,
    PATIENT,
    REFUSE,
    THROW,
    Server,
    echo_of,
    laneway,
    scripted_model,
)
from triton_support import client_program
from triton_support import refusal as triton_refusal
from tritonclient.utils import np_to_triton_dtype, triton_to_np_dtype
from tritonclient.utils import shared_memory as shm

INTEGERS = [f"{sign}INT{bits}" for sign in ["", "U"] for bits in [8, 16, 32, 64]]
TYPES = [*INTEGERS, "BOOL", "FP16", "BF16", "FP32", "FP64", "BYTES"]
RAW = {"Inference-Header-Content-Length": "0"}


@pytest.fixture(scope="module", params=["off", "on"], ids=["sleeping", "polling"])
def either(request, tmp_path_factory):
    config = {"device": "cpu", "isolation": "streams", "models": [{"name": "echo"}]}
    config |= {"polling": request.param, "lanes": [{"name": "fast", "queue": PATIENT}]}
    with Server(tmp_path_factory.mktemp("either"), config, *HTTP) as started:
        yield started


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("http")
    models = [{**echo_of(name, (name, [-1])), "lane": "fast"} for name in TYPES]
    models += [
        {"name": "echo", "lane": "fast"},
        echo_of("pair", ("INT8", [-1]), ("BYTES", [-1])),
        echo_of("team/grid", ("INT32", [-1, 2])),
        {**echo_of("team/grid", ("INT32", [-1, 3])), "version": 2},
        scripted_model(folder, lane="bulk"),
    ]
    config = {"device": "cpu", "isolation": "streams", "max_message": "8MiB", "models": models}
    config |= {"lanes": [{"name": name, "queue": PATIENT} for name in ["fast", "bulk"]]}
    config |= {"rules": [{"when": {"header": {"x-tier": "batch"}}, "lane": "bulk"}]}
    with Server(folder, {**config, "shared_memory": True, "model_control": True}, *HTTP) as started:
        yield started


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(address_of(server), network_timeout=PATIENCE) as connected:
        yield connected


def tensor(name, array, binary=True):
    made = triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
    return made.set_data_from_numpy(array, binary_data=binary)


def path(model):
    return f"/v2/models/{model}/infer"


def with_text(datatype, *numbers):
    """A request whose elements are spelled exactly so."""
    text = json.dumps(one_input("x0", datatype, "@", [len(numbers)]))
    return text.replace('"@"', f"[{', '.join(numbers)}]").encode()


def test_the_port_is_closed_unless_asked_for(serve):
    config = {"device": "cpu", "isolation": "streams", "models": [{"name": "echo"}]}
    assert "HTTP on" not in serve(config).banner


def test_a_busy_or_repeated_address_is_named(server, tmp_path):
    refused = laneway("serve", "--device", "cpu", *FREE_PORTS, "--http", address_of(server))
    assert refused.returncode == 1
    assert "--http sets another" in refused.stderr
    (tmp_path / "same.yaml").write_text("http: 127.0.0.1:8001")
    assert "listen and http are both" in laneway("check", tmp_path / "same.yaml").stderr
    (tmp_path / "own.yaml").write_text("http: 127.0.0.1:8000")
    assert "http: 127.0.0.1:8000\n" in laneway("check", tmp_path / "own.yaml").stdout.replace(
        '"', ""
    )


def test_describes_the_server_and_its_models(client):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.is_model_ready("team/grid", "2")
    assert not client.is_model_ready("team/grid", "3")
    assert {"binary_tensor_data", "statistics"} <= {*client.get_server_metadata()["extensions"]}
    metadata = client.get_model_metadata("team/grid", "1")
    assert metadata["versions"] == ["1", "2"]
    assert metadata["inputs"] == [{"name": "x0", "datatype": "INT32", "shape": [-1, 2]}]
    assert client.get_model_metadata("team/grid")["inputs"][0]["shape"] == [-1, 3]
    config = client.get_model_config("scripted")
    assert config["input"] == [
        {"name": "x", "data_type": "TYPE_INT32", "dims": [], "optional": False}
    ]
    assert config["dynamic_batching"]["priority_queue_policy"]["2"]["allow_timeout_override"]
    status, cause = triton_refusal(client.get_model_metadata, "nobody")
    assert status == "404"
    assert "there is no model 'nobody'" in cause


def test_statistics_count_both_ports_in_plain_numbers(server, client):
    def successes():
        [model] = client.get_inference_statistics("echo")["model_stats"]
        return model["inference_stats"]["success"]["count"]

    before = successes()
    client.infer("echo", [tensor("x", np.ones(1, np.uint8))])
    assert server.command("send", "echo", "--text", "a").returncode == 0
    assert successes() == before + 2
    assert len(client.get_inference_statistics()["model_stats"]) > len(TYPES)


def test_unloads_and_loads_a_model(server, client):
    def state():
        return {each["name"]: each["state"] for each in client.get_model_repository_index()}["INT8"]

    client.unload_model("INT8")
    assert state() == "UNAVAILABLE"
    assert "INT8" not in str(
        {each["name"] for each in ask(server, "/v2/repository/index", {"ready": True})} - {"UINT8"}
    )
    response, body = fetch(server, "/v2/models/INT8/ready")
    assert (response.status, json.loads(body)) == (503, {"name": "INT8", "ready": False})
    assert refusal(server, path("INT8"), one_input("x0", "INT8", [1]))[0] == 503
    assert "'config' is not supported" in triton_refusal(client.load_model, "INT8", config="{}")[1]
    client.load_model("INT8")
    assert state() == "READY"


@pytest.mark.parametrize("datatype", TYPES)
def test_every_type_comes_back_exactly_as_bytes_and_as_json(server, client, datatype):
    dtype = triton_to_np_dtype(datatype)
    if datatype == "BYTES":
        x = np.array([b"", 'a"\\\n\x00\x1f\x7f é🦒'.encode()], object)
    elif datatype == "BOOL":
        x = np.array([True, False])
    elif datatype in INTEGERS:
        x = np.array([np.iinfo(dtype).min, 0, np.iinfo(dtype).max], dtype)
    else:  # Every value of 16 bits, and a sample of the wider ones.
        size = np.dtype(dtype).itemsize
        bits = np.arange(2**16, dtype="u2").tobytes()
        x = np.frombuffer(bits if size == 2 else np.random.default_rng(1).bytes(2**16), dtype)
        x = np.append(x, np.array([-0.0, 7.038531e-26], dtype))
        with np.errstate(invalid="ignore"):
            x = x[np.isfinite(x.astype(float))]

    def same(y):
        return y.tolist() == x.tolist() if datatype == "BYTES" else y.tobytes() == x.tobytes()

    assert same(client.infer(datatype, [tensor("x0", x)]).as_numpy("y0"))
    as_json = [triton.InferRequestedOutput("y0", binary_data=False)]
    [output] = client.infer(datatype, [tensor("x0", x)], outputs=as_json).get_response()["outputs"]
    data = output["data"]
    assert same(np.array([each.encode() for each in data] if datatype == "BYTES" else data, dtype))
    binary = {"parameters": {"binary_data_output": True}}
    response, body = fetch(server, path(datatype), one_input("x0", datatype, data, **binary))
    length = int(response.headers["Inference-Header-Content-Length"])
    assert same(triton.InferResult.from_response_body(body, header_length=length).as_numpy("y0"))


@pytest.mark.parametrize(
    ("datatype", "text", "nearest"),
    [
        ("FP32", "7.038531e-26", float.fromhex("0x1.5c87fap-84")),  # Not so by way of a double.
        ("FP32", "16777217", 16777216),
        ("FP32", "3.4028235e38", float(np.finfo("f4").max)),
        ("FP16", "1.00048828125001", 1 + 2**-10),  # Not so by way of a float.
        ("FP16", "1.00048828125", 1),
        ("FP16", "2.98024e-8", 2**-24),  # Just over half of the least subnormal number.
        ("FP16", "8.9406e-8", 2**-24),
        ("BF16", "1.00390625001", 1 + 2**-7),
        ("FP64", "123456789012345678901234567890", 1.2345678901234568e29),
    ],
)
def test_a_float_is_rounded_once_to_the_nearest(server, datatype, text, nearest):
    [found] = ask(server, path(datatype), with_text(datatype, text))["outputs"][0]["data"]
    assert (found if datatype == "FP64" else float(np.float32(found))) == nearest


@pytest.mark.parametrize(
    ("datatype", "text"),
    [
        *[("INT8", "128"), ("INT8", "-129"), ("UINT8", "-1"), ("INT32", "1.5"), ("INT32", "true")],
        *[("INT64", str(2**63)), ("UINT64", str(2**64)), ("INT16", "null"), ("INT8", "01")],
        *[("FP16", "65520"), ("BF16", "3.4e38"), ("FP32", "1e39"), ("FP64", "1e309")],
        *[("FP32", "NaN"), ("FP64", "-Infinity"), ("FP32", '"1"'), ("BOOL", "1")],
        *[("BYTES", "7"), ("BYTES", '"\\ud800"')],
    ],
)
def test_a_value_that_its_type_cannot_hold_is_named(server, datatype, text):
    first = {"BOOL": "true", "BYTES": '""'}.get(datatype, "0")
    status, cause = refusal(server, path(datatype), with_text(datatype, first, text))
    assert status == 400
    assert cause.startswith("input 'x0': element 1 is ")
    assert cause.replace("\\\\", "\\").endswith(
        f"{text.strip(chr(34))}', which {datatype} cannot hold"
    )


@pytest.mark.parametrize(
    ("x", "named"),
    [
        (np.array([1, np.nan], "f4"), "element 1 is nan"),
        (np.array([0] * 5000 + [-np.inf], "f2"), "element 5000 is -inf"),
        (np.array([b"a", b"\xff"], object), "element 1 is '\\xff'"),
    ],
)
def test_an_output_that_json_lacks_is_named(client, x, named):
    as_json = [triton.InferRequestedOutput("y0", binary_data=False)]
    model = np_to_triton_dtype(x.dtype)
    status, cause = triton_refusal(client.infer, model, [tensor("x0", x)], outputs=as_json)
    assert status == "406"
    assert f"output 'y0' needs binary_data: {named}".lower() in cause.lower()


def test_mixes_binary_and_json_tensors(client):
    x0, x1 = np.array([1, -2], np.int8), np.array([b"a", b"bc"], object)
    outputs = [triton.InferRequestedOutput("y1"), triton.InferRequestedOutput("y0", False)]
    inputs = [tensor("x1", x1, binary=False), tensor("x0", x0)]
    result = client.infer("pair", inputs, outputs=outputs, request_id='an "id"')
    assert result.get_response()["id"] == 'an "id"'
    assert [each["name"] for each in result.get_response()["outputs"]] == ["y1", "y0"]
    assert (result.as_numpy("y0").tolist(), result.as_numpy("y1").tolist()) == ([1, -2], [*x1])


@pytest.mark.parametrize("binary", [True, False], ids=["binary", "json"])
@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_one_connection_carries_small_and_large_messages_in_turn(either, binary, compression):
    outputs = [triton.InferRequestedOutput("y", binary)]
    with triton.InferenceServerClient(address_of(either), network_timeout=PATIENCE) as client:
        for size in [0, 1, 20_000, 1, 1_200_000 if binary else 40_000, 1]:
            x = np.random.default_rng(size).integers(0, 256, size, np.uint8)
            result = client.infer(
                "echo",
                [tensor("x", x, binary)],
                outputs=outputs,
                request_compression_algorithm=compression,
            )
            assert np.array_equal(result.as_numpy("y"), x)


@pytest.mark.parametrize("size", [3, 100_000])
def test_every_member_of_a_gzip_file_is_read(server, size):
    first, second = (np.random.default_rng(seed).bytes(size) for seed in [1, 2])
    packed, headers = gzip.compress(first), {**RAW, "Content-Encoding": "gzip"}
    reply = fetch(server, path("echo"), packed + gzip.compress(second), headers)[1]
    assert reply.endswith(b"}" + first + second)
    assert "damaged" in refusal(server, path("echo"), packed + second, headers)[1]


def test_takes_json_as_an_editor_on_windows_saves_it(server):
    text = json.dumps(one_input("x", "UINT8", [7]), indent=2).replace("\n", "\r\n") + "\r\n"
    assert ask(server, path("echo"), text.encode("utf-8-sig"))["outputs"][0]["data"] == [7]


def test_many_connections_beside_grpc_each_get_their_own_answers(either):
    with triton.InferenceServerClient(address_of(either), concurrency=16) as client:
        sent = [np.full(1 + i * 997 % 90_000, i % 256, np.uint8) for i in range(64)]
        others = [either.client.begin(ECHO) for _ in sent]
        calls = [client.async_infer("echo", [tensor("x", x)]) for x in sent]
        for x, call in zip(sent, calls, strict=True):
            assert np.array_equal(call.get_result().as_numpy("y"), x)
    assert all(each.result().raw_output_contents == [b"\5"] for each in others)


def test_priority_and_rules_choose_the_lane(client):
    def parameters(**options):
        result = client.infer("echo", [tensor("x", np.ones(1, np.uint8))], **options)
        return result.get_response()["parameters"]

    assert parameters(timeout=10**9)["lane"] == "fast"
    assert parameters(priority=2)["lane"] == "bulk"
    assert parameters(headers={"X-Tier": "batch"})["lane"] == "bulk"
    assert parameters(parameters={"colour": "red"})["ignored_parameters"] == "'colour'"
    assert triton_refusal(parameters, sequence_id=4) == (
        "400",
        "the parameter sequence_id is not supported",
    )


def test_takes_nested_data_null_fields_and_any_order(server):
    sent = one_input("x0", "INT32", [[1, 2], [3, 4]], [2, 2], id=None, outputs=None)
    for model in ["team/grid/versions/1", "team%2Fgrid/versions/%31"]:
        reply = ask(server, path(model) + "?a=b", json.dumps(sent, sort_keys=True).encode())
        assert (reply["model_name"], reply["model_version"]) == ("team/grid", "1")
        assert reply["outputs"] == [
            {"name": "y0", "datatype": "INT32", "shape": [2, 2], "data": [1, 2, 3, 4]}
        ]


def grid(data, shape=(2, 3), **fields):
    return {"inputs": [{**one_input("x0", "INT32", data, shape)["inputs"][0], **fields}]}


GOOD = grid([0] * 6)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "not valid JSON"),
        (b"[]", "not a JSON object"),
        (json.dumps(GOOD).encode()[:-1], "not valid JSON"),
        (json.dumps(GOOD).encode() + b"{}", "more follows its object"),
        (b'{"id": "\xff"}', "UTF-8"),
        (b'{"id": "a", "id": "b"}', "the field 'id' is repeated"),
        (json.dumps(grid("@")).replace('"@"', "[" * 10**5 + "]" * 10**5).encode(), "over 8 deep"),
        ({}, "input 'x0' is missing"),
        ({**GOOD, "ouputs": []}, "the field 'ouputs' of the request is not supported"),
        ({**GOOD, "id": "i" * 1025}, "the limit is 1024"),
        ({**GOOD, "id": 7}, "id must be a string"),
        ({**GOOD, "parameters": {"a": [1]}}, "the parameter 'a' must be a string"),
        ({**GOOD, "parameters": {"a": 2**64}}, str(2**64)),
        ({**GOOD, "parameters": {"priority": -1}}, "priority must be an integer"),
        ({**GOOD, "outputs": [{"name": "z"}]}, "no output 'z'"),
        ({"inputs": GOOD["inputs"] * 300}, "over 256 inputs"),
        (grid([0] * 5), "needs 6 elements, but the data has 5"),
        (grid([[0, 0], [0, 0], [0, 0]]), "nested as [3,2]"),
        (grid([[0, 0, 0, 0], [0, 0]]), "differ in length or in depth"),
        (grid([0, 0, 0, [0, 0, 0]]), "differ in length or in depth"),
        (grid([], [2**40, 2**40]), "overflows"),
        (grid([0] * 6, [3, 2]), "the model takes [-1,3]"),
        (grid([0] * 6, datatype="FLOAT"), "'FLOAT' is not a datatype"),
        (grid([0] * 6, datatype="INT8"), "the model takes INT32"),
        (grid(None), "exactly one of data"),
        (grid(None, parameters={"binary_data_size": 24}), "only 0 bytes are left"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_request_gets_its_cause(server, body, cause):
    status, found = refusal(server, path("team/grid"), body)
    assert status == 400
    assert cause in found


def test_other_failures_have_their_conventional_statuses(server):
    def scripted(value):
        return refusal(server, path("scripted"), one_input("x", "INT32", [value]))

    assert scripted(REFUSE)[0] == 400
    assert scripted(THROW)[0] == 500
    assert refusal(server, path("nobody"), GOOD)[0] == 404
    assert refusal(server, "/v3")[0] == 404
    assert [refusal(server, f"/v2/models/{name}")[0] for name in ["%f", "%ff"]] == [400, 400]
    assert refusal(server, path("echo"), GOOD, {"Content-Encoding": "br"})[0] == 415
    assert "damaged" in refusal(server, path("echo"), GOOD, {"Content-Encoding": "gzip"})[1]
    for length, cause in [("x", "not a number"), ("999", "has only"), ("2", "belong to no input")]:
        headers = {"Inference-Header-Content-Length": length}
        assert cause in refusal(server, path("echo"), b"{} ", headers)[1]
    status, cause = refusal(server, path("INT64"), with_text("INT64", *"0" * (2**20 + 1)))
    assert status == 413
    assert "max_message, 8MiB" in cause
    response, _ = fetch(server, path("echo"))
    assert (response.status, response.headers["Allow"]) == (405, "POST")
    response, body = fetch(server, "/v2", method="HEAD")
    assert (response.status, body) == (200, b"")


def test_a_body_with_no_json_is_the_one_input(server):
    response, body = fetch(server, path("team/grid"), np.arange(6, dtype="i4").tobytes(), RAW)
    length = int(response.headers["Inference-Header-Content-Length"])
    assert json.loads(body[:length])["outputs"][0]["shape"] == [2, 3]
    assert np.frombuffer(body[length:], "i4").tolist() == [*range(6)]
    assert fetch(server, path("BYTES"), b"\xff\xd8", RAW)[1].endswith(b"}\2\0\0\0\xff\xd8")
    assert "do not fill" in refusal(server, path("team/grid"), bytes(8), RAW)[1]
    assert "one input, and not 2" in refusal(server, path("pair"), b"a", RAW)[1]


def test_tensors_may_lie_in_shared_memory(client):
    key = f"/laneway-{uuid.uuid4()}"
    region = shm.create_shared_memory_region("both", key, 16)
    try:
        shm.set_shared_memory_region(region, [np.arange(8, dtype=np.uint8)])
        client.unregister_cuda_shared_memory()
        client.register_system_shared_memory("both", key, 16)
        assert client.get_system_shared_memory_status() == [
            {"name": "both", "key": key, "offset": 0, "byte_size": 16}
        ]
        assert triton_refusal(client.register_system_shared_memory, "both", key, 16)[0] == "409"
        x, y = triton.InferInput("x", [8], "UINT8"), triton.InferRequestedOutput("y")
        x.set_shared_memory("both", 8)
        y.set_shared_memory("both", 8, offset=8)
        assert client.infer("echo", [x], outputs=[y]).get_output("y")["shape"] == [8]
        assert shm.get_contents_as_numpy(region, np.uint8, [16]).tolist() == [*range(8)] * 2
        client.unregister_system_shared_memory("both")
        assert client.get_system_shared_memory_status() == []
    finally:
        shm.destroy_shared_memory_region(region)


@pytest.mark.parametrize(
    "flags",
    [[], ["--http1.0"], ["--http2"], ["-H", "Transfer-Encoding: chunked"]],
    ids=["plain", "1.0", "upgrade", "chunked"],
)
def test_curl_needs_no_headers(server, tmp_path, flags):
    # Over 1 MiB, curl waits for "100 Continue", and here for longer than the test does.
    command = [client_program("curl"), "-sS", "--noproxy", "*", "--expect100-timeout", "9999"]
    command += [*flags, "-d", f"@{tmp_path}/body", f"http://{address_of(server)}{path('echo')}"]
    for data in [[1, 2], [200] * 250_000]:
        (tmp_path / "body").write_text(json.dumps(one_input("x", "UINT8", data)))
        reply = json.loads(subprocess.check_output(command, timeout=PATIENCE))
        assert reply["outputs"][0]["data"] == data
