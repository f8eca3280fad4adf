"""The six RPCs, and what a bad message gets."""

import struct

import numpy as np
import pytest
from protocol import TYPES, failure, lane_of, message, outputs, request
from servers import Server, echo_of

CONTENTS = {
    "BOOL": "bool_contents",
    **dict.fromkeys(["UINT8", "UINT16", "UINT32"], "uint_contents"),
    **dict.fromkeys(["INT8", "INT16", "INT32"], "int_contents"),
    **{name: f"{name.lower()}_contents" for name in ["UINT64", "INT64", "FP32", "FP64"]},
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    models = [
        {"name": "echo"},
        {"name": "score"},
        echo_of("pair", ("INT8", [-1, 2]), ("FP64", [-1])),
        *(echo_of(name, (name, [-1])) for name in [*TYPES, "BYTES"]),
    ]
    config = {"isolation": "streams", "max_message": "8MiB", "models": models}
    with Server(tmp_path_factory.mktemp("protocol"), config) as started:
        yield started


def score_request(**options):
    return request("score", x=np.ones((1, 512), np.float32), **options)


def test_describes_itself_and_its_models(server):
    ask = server.client.ask
    assert ask("ServerLive").result().live
    assert ask("ServerReady").result().ready
    assert ask("ModelReady", name="score", version="1").result().ready
    assert ask("ServerMetadata").result().name == "laneway"
    model = ask("ModelMetadata", name="score").result()
    assert [(t.name, t.datatype, t.shape) for t in [*model.inputs, *model.outputs]] == [
        ("x", "FP32", [-1, 512]),
        ("y", "FP32", [-1, 512]),
    ]
    assert failure(ask("ModelMetadata", name="nothing"))[0] == "NOT_FOUND"
    assert failure(ask("ModelReady", name="score", version="2"))[0] == "NOT_FOUND"


@pytest.mark.parametrize("size", [0, 1, 4097, 2**20 + 1, 8 * 2**20])
def test_echoes_any_size_up_to_the_limit(server, size):
    x = np.random.default_rng(size).integers(0, 256, size, np.uint8)
    sent = request("echo", x=x)
    sent.id = "first"
    sent.parameters["triton_enable_empty_final_response"].bool_param = False
    reply = server.client.infer(sent)
    assert np.array_equal(outputs(reply)["y"], x)
    assert (reply.id, reply.model_name, lane_of(reply)) == ("first", "echo", "fast")
    assert reply.parameters["queue_us"].HasField("int64_param")
    assert reply.parameters["compute_us"].HasField("int64_param")


@pytest.mark.parametrize("datatype", TYPES)
def test_takes_every_type_raw_and_as_contents(server, datatype):
    x = np.array([1, 0, 100]).astype(TYPES[datatype])
    sent = request(datatype, x0=x)
    assert np.array_equal(outputs(server.client.infer(sent))["y0"], x)
    sent.ClearField("raw_input_contents")
    if datatype not in CONTENTS:
        assert "raw_input_contents only" in failure(server.client.begin(sent))[1]
        return
    getattr(sent.inputs[0].contents, CONTENTS[datatype]).extend(x.tolist())
    assert np.array_equal(outputs(server.client.infer(sent))["y0"], x)


def test_takes_bytes_elements(server):
    sent = message("ModelInferRequest")(model_name="BYTES")
    sent.inputs.add(name="x0", datatype="BYTES", shape=[2])
    sent.inputs[0].contents.bytes_contents.extend([b"abc", b""])
    packed = struct.pack("<I3sI", 3, b"abc", 0)
    assert server.client.infer(sent).raw_output_contents == [packed]
    sent.inputs[0].ClearField("contents")
    sent.raw_input_contents.append(packed[:-1])
    assert "cut short" in failure(server.client.begin(sent))[1]


def test_takes_bytes_elements_that_arrive_in_many_pieces(server):
    elements = [np.random.default_rng(size).bytes(size) for size in [2**21, 0, 70_001, 3]]
    packed = b"".join(struct.pack("<I", len(each)) + each for each in elements)
    sent = message("ModelInferRequest")(model_name="BYTES", raw_input_contents=[packed])
    sent.inputs.add(name="x0", datatype="BYTES", shape=[4])
    assert server.client.infer(sent).raw_output_contents == [packed]
    sent.raw_input_contents[0] = packed[:-1]
    assert "cut short" in failure(server.client.begin(sent))[1]


def test_takes_inputs_in_any_order_and_gives_the_outputs_asked_for(server):
    x1 = np.array([0.5, 2])
    sent = request("pair", x1=x1, x0=np.ones((2, 2), np.int8))
    assert list(outputs(server.client.infer(sent))) == ["y0", "y1"]
    sent.outputs.add(name="y1")
    [(name, y1)] = outputs(server.client.infer(sent)).items()
    assert (name, y1.tolist()) == ("y1", x1.tolist())


def reshape(sent, *shape):
    sent.inputs[0].shape[:] = shape


def repeat_input(sent):
    sent.inputs.append(sent.inputs[0])
    sent.raw_input_contents.append(sent.raw_input_contents[0])


def share_memory(sent):
    sent.outputs.add(name="y").parameters["shared_memory_region"].string_param = "region"


BAD = "INVALID_ARGUMENT"
SPOILERS = [
    (lambda r: setattr(r, "model_name", "no\nsuch"), "NOT_FOUND", r"no model 'no\nsuch'"),
    (lambda r: setattr(r, "model_version", "2"), "NOT_FOUND", "no version '2'"),
    (lambda r: setattr(r.inputs[0], "name", "z"), BAD, "no input 'z'; it has 'x'"),
    (lambda r: setattr(r.inputs[0], "datatype", "INT32"), BAD, "takes FP32"),
    (lambda r: reshape(r, 512), BAD, "takes [-1,512]"),
    (lambda r: reshape(r, -1, 512), BAD, "its shape is [-1,512]"),
    (lambda r: reshape(r, 2, 512), BAD, "needs 4096 bytes, but the data has 2048"),
    (lambda r: reshape(r, 2**53 + 1, 512), BAD, "overflows"),
    (lambda r: reshape(r, *[1] * 10_000), BAD, "of rank 10000"),
    (lambda r: r.raw_input_contents.append(b""), BAD, "2 entries for 1 inputs"),
    (lambda r: r.ClearField("raw_input_contents"), BAD, "needs 512 values in fp32_contents"),
    (lambda r: r.inputs[0].contents.fp32_contents.append(1), BAD, "rules out"),
    (lambda r: [r.ClearField(f) for f in ["inputs", "raw_input_contents"]], BAD, "'x' is missing"),
    (lambda r: setattr(r, "id", "i" * 1025), BAD, "the limit is 1024"),
    (repeat_input, BAD, "named twice"),
    (lambda r: r.outputs.add(name="z"), BAD, "no output 'z'"),
    (lambda r: setattr(r.parameters["priority"], "int64_param", -1), BAD, "priority"),
    (lambda r: setattr(r.parameters["timeout"], "string_param", "1s"), BAD, "timeout"),
    (share_memory, "UNIMPLEMENTED", "shared memory is off"),
]


@pytest.mark.parametrize(("spoil", "code", "text"), SPOILERS, ids=[row[2] for row in SPOILERS])
def test_a_bad_message_gets_its_cause_and_harms_no_other(server, spoil, code, text):
    expected = outputs(server.client.infer(score_request()))["y"]
    bad = score_request()
    spoil(bad)
    before, refused, after = map(server.client.begin, [score_request(), bad, score_request()])
    assert failure(refused)[0] == code
    assert text in failure(refused)[1]
    for call in before, after:
        np.testing.assert_allclose(outputs(call.result())["y"], expected, atol=1e-5)


def test_refuses_bytes_that_are_no_request_and_values_out_of_range(server):
    assert failure(server.client.begin(b"\x0a\xff"))[0] == BAD
    sent = message("ModelInferRequest")(model_name="UINT8")
    sent.inputs.add(name="x0", datatype="UINT8", shape=[1]).contents.uint_contents.append(256)
    assert "256 is out of range" in failure(server.client.begin(sent))[1]


def test_refuses_what_is_too_large_and_then_serves(server):
    for size, text in [(8 * 2**20 + 1, "max_message, 8MiB"), (40 * 2**20, "larger than max")]:
        code, details = failure(server.client.begin(request("echo", x=np.zeros(size, np.uint8))))
        assert code == "RESOURCE_EXHAUSTED"
        assert text in details
    assert lane_of(server.client.infer(score_request())) == "fast"
