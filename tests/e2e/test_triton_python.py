"""A model.py that was written for Triton."""

import json
import re
import signal

import numpy as np
import pytest
import tritonclient.http as triton_http
from protocol import failure, ints, outputs
from python_models import text_request, texts_of
from repositories import HTTP, add_model, each_request, ensemble, settings, tensors
from servers import FREE_PORTS, PATIENT, Server, eventually, laneway, write_config

DECOUPLED = "model_transaction_policy {decoupled: true}\n"
BATCHED = "max_batch_size: 8 dynamic_batching {}\n"
CODE = """
input [{name: "text" data_type: TYPE_STRING dims: -1},
       {name: "extra" data_type: TYPE_FP32 dims: 1 optional: true}]
output [{name: "y" data_type: TYPE_STRING dims: -1}]
parameters {key: "colour" value {string_value: "red"}}
"""
# It runs the text that it is sent, and returns what that leaves in `result`.
OBEDIENT = """
def initialize(self, args):
    self.args = args
def execute(self, requests):
    [request] = requests
    names = {**globals(), "self": self, "request": request}
    names["send"] = request.get_response_sender().send
    exec(first(request)[0], names)
    result = names.get("result")
    names.clear()
    return result
"""
# It counts to its input from a thread of its own. A negative input makes it wait to be cancelled.
COUNTER = """
def execute(self, requests):
    threading.Thread(target=self.count, args=(requests[0],), daemon=True).start()
def count(self, request):
    sender, array = request.get_response_sender(), np.zeros(1, np.int32)
    for array[0] in range(first(request)[0]):
        sender.send(pb.InferenceResponse([pb.Tensor("y", array)]))
    if first(request)[0] < 0:
        (FOLDER / "waiting").touch()
        while not request.is_cancelled():
            time.sleep(0.002)
        (FOLDER / "cancelled").touch()
    sender.send(flags=FINAL)
"""
GATHER = """
async def execute(self, requests):
    import asyncio
    call = lambda: pb.InferenceRequest(model_name="completed", inputs=requests[0].inputs(),
                                       requested_output_names=["y"]).async_exec()
    both = await asyncio.gather(call(), call())
    response = reply(y=sum(each.output_tensors()[0].as_numpy() for each in both))
    requests[0].get_response_sender().send(response, FINAL)
"""
COMPLETED = """
@staticmethod
def auto_complete_config(config):
    config.add_input({"name": "x", "data_type": "TYPE_INT32", "dims": [1]})
    config.add_output({"name": "y", "data_type": "TYPE_INT32", "dims": [1]})
    config.set_max_batch_size(4)
    return config
def execute(self, requests):
    return [reply(y=first(request) + 1) for request in requests]
"""
CALL = "pb.InferenceRequest(model_name={!r}, requested_output_names=['y'], inputs=[pb.Tensor('x', np.int32({}))])"  # noqa: E501


def say(server, expression, before="", **parameters):
    code = f"{before}\nresult = [reply(y=[json.dumps({expression})])]"
    return json.loads(texts_of(server.client.infer(text_request("code", code, **parameters)))[0])


def parts(server, sent):
    stream = server.client.stream()
    stream.send(sent)
    stream.close()
    return list(stream)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("triton")
    root = folder / "models"
    add_model(root, "code", CODE + "instance_group [{kind: KIND_GPU}]", OBEDIENT, [7])
    add_model(root, "streaming_code", CODE + DECOUPLED, OBEDIENT)
    add_model(root, "counter", tensors() + DECOUPLED, COUNTER)
    add_model(root, "completed", source=COMPLETED)
    add_model(root, "gather", tensors(dims="[1, 1]"), GATHER)
    add_model(root, "streaming_gather", tensors(dims="[1, 1]") + DECOUPLED, GATHER)
    add_model(
        root, "named", tensors(gives="STRING"), each_request("reply(y=[request.request_id()])")
    )
    add_model(root, "named_whole", ensemble(("named", "x", "y")) + tensors(gives="STRING"))
    with Server(folder, settings(root), *HTTP) as started:
        yield started


def test_initialize_gets_what_triton_gives(server):
    args = say(server, "self.args")
    config = json.loads(args.pop("model_config"))
    assert args == {
        "model_instance_kind": "CPU",
        "model_instance_name": "code_0_0",
        "model_instance_device_id": "0",
        "model_repository": str(server.folder / "models/code"),
        "model_version": "7",
        "model_name": "code",
    }
    assert (config["name"], config["backend"], config["max_batch_size"]) == ("code", "python", 0)
    assert config["input"][0]["dims"] == [-1]
    assert config["parameters"] == {"colour": {"string_value": "red"}}
    assert "its KIND_GPU instances are told KIND_CPU" in server.log()
    assert say(server, "pb.get_model_dir()") == f"{args['model_repository']}/7"


def test_a_request_has_its_parameters_and_only_the_inputs_that_were_sent(server):
    assert say(server, "json.loads(request.parameters())", n=3, on=True) == {"n": 3, "on": True}
    assert say(server, "pb.get_input_tensor_by_name(request, 'extra')") is None


def test_an_output_keeps_its_own_shape_and_others_are_dropped(server):
    code = "result = [reply(y=np.array([[1.5], ['é']], object), z=[0])]"
    reply = server.client.infer(text_request("code", code))
    assert [(each.name, [*each.shape]) for each in reply.outputs] == [("y", [2, 1])]
    assert texts_of(reply) == [b"1.5", "é".encode()]


def test_a_request_has_its_id_on_either_port_and_through_an_ensemble(server):
    sent = ints("named_whole", 0)
    sent.id = 'a "b" é'
    assert texts_of(server.client.infer(sent)) == [sent.id.encode()]
    address = re.search(r"HTTP on http://(\S+)", server.banner)[1]
    with triton_http.InferenceServerClient(address) as client:
        x = triton_http.InferInput("x", [1], "INT32").set_data_from_numpy(np.int32([0]))
        assert client.infer("named", [x], request_id="7").as_numpy("y").tolist() == [b"7"]


def test_a_model_imports_its_neighbours_by_either_kind_of_name(server):
    (server.folder / "models/code/7/helper.py").write_text("value = 3")
    before = (
        "import importlib; importlib.invalidate_caches(); import helper; from .helper import value"
    )
    assert say(server, "[helper.value, value]", before) == [3, 3]


def test_the_cost_of_a_decoupled_model_is_the_time_between_its_responses(server):
    code = "time.sleep(0.05); send(reply(y=['a']), FINAL)"
    [only] = parts(server, text_request("streaming_code", code))
    assert only.infer_response.parameters["compute_us"].int64_param >= 50_000


def test_tensors_pass_through_dlpack(server):
    made = "pb.Tensor.from_dlpack('a', pb.Tensor('b', np.int8([[1, 2]])).to_dlpack())"
    assert say(server, f"np.from_dlpack({made}).tolist()") == [[1, 2]]


def test_auto_complete_config_needs_no_file(server):
    assert outputs(server.client.infer(ints("completed", [1], [2])))["y"].tolist() == [[2], [3]]
    config = server.client.ask("ModelConfig", name="completed").result().config
    assert (config.max_batch_size, [*config.input[0].dims]) == (4, [1])


@pytest.mark.parametrize(
    ("code", "status", "cause"),
    [
        ("raise pb.TritonModelException('no')", "INTERNAL", "TritonModelException: no"),
        (
            "error = pb.TritonError('odd', pb.TritonError.INVALID_ARG)\n"
            "result = [pb.InferenceResponse(error=error)]",
            "INVALID_ARGUMENT",
            "model code: odd",
        ),
        ("result = []", "INTERNAL", "one response for each request"),
        ("result = [3]", "INTERNAL", "not an InferenceResponse"),
        ("pass", "INTERNAL", "dropped the request"),
        (CALL.format("code", 1) + ".exec()", "INTERNAL", "would wait for itself"),
        ("pb.MetricFamily('a b', '', pb.MetricFamily.GAUGE).Metric()", "INTERNAL", "metric's name"),
    ],
)
def test_a_mistake_fails_only_its_request(server, code, status, cause):
    found, text = failure(server.client.begin(text_request("code", code)))
    assert (found, cause in text) == (status, True), text
    assert say(server, "1") == 1


def test_a_model_calls_another(server):
    response = CALL.format(b"completed", [[4]]) + ".exec()"
    assert say(server, f"{response}.output_tensors()[0].as_numpy().tolist()") == [[5]]
    error = CALL.format("nobody", [4]) + ".exec().error()"
    assert say(server, f"{error}.code() == pb.TritonError.NOT_FOUND")
    assert say(server, "[pb.is_model_ready(name) for name in ['counter', 'nobody']]") == [
        True,
        False,
    ]
    assert outputs(server.client.infer(ints("gather", [4])))["y"].tolist() == [[10]]
    [only] = parts(server, ints("streaming_gather", [4]))
    assert outputs(only.infer_response)["y"].tolist() == [[10]]


def test_a_model_calls_a_decoupled_one_and_can_cancel_it(server):
    responses = CALL.format("counter", [3]) + ".exec(decoupled=True)"
    values = f"[[t.as_numpy().item() for t in each.output_tensors()] for each in {responses}]"
    assert say(server, values) == [[0], [1], [2], []]
    begin = f"waiting = {CALL.format('counter', [-1])}.exec(decoupled=True); waiting.cancel()"
    assert say(server, "next(waiting).error().code() == pb.TritonError.CANCELLED", begin)


def test_a_decoupled_model_sends_from_a_thread_and_may_reuse_its_array(server):
    found = [
        outputs(each.infer_response)["y"].item() for each in parts(server, ints("counter", 300))
    ]
    assert found == list(range(300))
    assert parts(server, ints("counter", 0)) == []


def test_a_silent_request_holds_up_no_other_and_hears_of_its_cancellation(server):
    folder = server.folder / "models/counter/1"
    for name in ["waiting", "cancelled"]:
        (folder / name).unlink(missing_ok=True)
    silent = server.client.stream()
    silent.send(ints("counter", -1))
    eventually((folder / "waiting").exists)
    assert len(parts(server, ints("counter", 2))) == 2
    silent.call.cancel()
    eventually((folder / "cancelled").exists)


def test_a_response_is_sent_while_execute_runs_and_keeps_its_final_flag(server):
    stream = server.client.stream()
    code = "send(reply(y=['a'])); wait('go'); send(reply(y=['b']), flags=FINAL)"
    stream.send(text_request("streaming_code", code))
    stream.close()
    replies = [next(stream).infer_response]
    (server.folder / "models/streaming_code/1/go").touch()
    replies += [each.infer_response for each in stream]
    assert [
        (texts_of(each), each.parameters["triton_final_response"].bool_param) for each in replies
    ] == [([b"a"], False), ([b"b"], True)]


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("send(pb.InferenceResponse(error=pb.TritonError('late')), FINAL)", "late"),
        ("result = [reply(y=['b'])]", "must send its responses"),
        ("pass", "dropped the request"),
    ],
)
def test_a_stream_that_fails_ends_with_the_cause(server, code, cause):
    good, bad = parts(server, text_request("streaming_code", f"send(reply(y=['a'])); {code}"))
    assert texts_of(good.infer_response) == [b"a"]
    assert cause in bad.error_message


def test_a_model_has_metrics_and_a_log(server):
    before = """
family = lambda name, kind: pb.MetricFamily(name=name, description="Its own.", kind=kind)
seen = family("seen_total", pb.MetricFamily.COUNTER).Metric(labels={"by": 'a "b"'})
seen.increment(2); seen.increment(3)
family("depth", pb.MetricFamily.GAUGE).Metric().set(-4)
family("size", pb.MetricFamily.HISTOGRAM).Metric(buckets=[1, 10]).observe(5)
pb.Logger.log_warn("one\\ntwo")
"""
    assert say(server, "seen.value()", before) == 5
    own = [each for each in server.samples() if not each.name.startswith("laneway_")]
    assert {(each.name, *each.labels.values()): each.value for each in own} == {
        ("seen_total", 'a "b"'): 5,
        ("depth",): -4,
        ("size_count",): 1,
        ("size_sum",): 5,
        ("size_bucket", "1"): 0,
        ("size_bucket", "10"): 1,
        ("size_bucket", "+Inf"): 1,
    }
    eventually(lambda: "model code | warning: one\nmodel code | two\n" in server.log())


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ("reply(y=x * 10 + len(requests))", [[[13]], [[23], [33]], [[43]]]),
        ("reply(y=x.ravel())", [[1], [2, 3], [4]]),
    ],
    ids=["joined", "without rows"],
)
def test_a_batch_is_a_list_of_its_own_requests(serve, tmp_path, response, expected):
    source = each_request(f"(-1 in x and wait('go')) or {response}")
    folder = add_model(tmp_path / "models", "m", tensors(dims="[1]") + BATCHED, source)
    server = serve(settings(folder.parent, models=[{"name": "m", "lane": "bulk"}]))
    for _ in range(2):  # They fill both slots.
        server.admit(ints("m", *[[-1]] * 8))
    calls = [server.admit(ints("m", *rows)) for rows in [[[1]], [[2], [3]], [[4]]]]
    (folder / "1/go").touch()
    assert [outputs(call.result())["y"].tolist() for call in calls] == expected


def test_a_full_queue_does_not_refuse_the_call_of_a_running_model(serve, tmp_path):
    root = tmp_path / "models"
    add_model(root, "completed", source=COMPLETED)
    add_model(root, "m", tensors(), each_request(f"{CALL.format('completed', '[x]')}.exec()"))
    server = serve(settings(root, lanes=[{"name": "only", "queue": {"messages": 1, **PATIENT}}]))
    assert outputs(server.client.infer(ints("m", 1)))["y"].tolist() == [[2]]


def test_a_call_to_itself_goes_to_another_instance_in_any_lane(serve, tmp_path):
    root = tmp_path / "models"
    inner = f"{CALL.format('m', '[0] * 64')}.exec().output_tensors()[0].as_numpy()"
    pids = each_request(f"reply(y=[os.getpid(), *({inner} if x[0] else [])])")
    add_model(root, "m", tensors() + "instance_group {count: 2}", pids)
    rules = [{"when": {"min_bytes": "100B"}, "lane": "bulk"}]
    server = serve(settings(root, models=[{"name": "m", "lane": "fast"}], rules=rules))
    caller, called = outputs(server.client.infer(ints("m", 1)))["y"]
    assert caller != called


def test_a_process_that_is_lost_takes_its_calls_and_its_metrics_with_it(serve, tmp_path):
    root = tmp_path / "models"
    add_model(root, "code", CODE, OBEDIENT)
    counter = add_model(root, "counter", tensors() + DECOUPLED, COUNTER) / "1"
    server = serve(settings(root))
    code = f"""
pb.MetricFamily("own", "", pb.MetricFamily.GAUGE).Metric().set(1)
{CALL.format("counter", [-1])}.exec(decoupled=True)
wait("go")
os.abort()
"""
    call = server.client.begin(text_request("code", code))
    eventually((counter / "waiting").exists)
    assert "own" in {each.name for each in server.samples()}
    (root / "code/1/go").touch()
    assert "ended its worker" in failure(call)[1]
    eventually((counter / "cancelled").exists)
    assert "own" not in {each.name for each in server.samples()}
    assert say(server, "pb.is_model_ready('counter')")


def test_a_drain_lets_a_model_make_its_calls_and_then_finalises_it(serve, tmp_path):
    root = tmp_path / "models"
    add_model(root, "completed", source=COMPLETED)
    source = each_request(f"wait('go') or {CALL.format('completed', '[x]')}.exec()")
    source += "def finalize(self):\n    (FOLDER / 'finalised').touch()\n"
    folder = add_model(root, "m", tensors(), source) / "1"
    server = serve(settings(root))
    call = server.admit(ints("m", 1))
    server.process.send_signal(signal.SIGTERM)
    eventually(lambda: "stopping" in server.log())
    (folder / "go").touch()
    assert outputs(call.result())["y"].tolist() == [[2]]
    eventually((folder / "finalised").exists)


def test_a_model_that_cannot_load_is_named(tmp_path):
    folder = add_model(tmp_path / "models", "m", source=each_request("None"))
    result = laneway(
        "serve", "--config", write_config(tmp_path, settings(folder.parent)), *FREE_PORTS
    )
    assert "models/m" in result.stderr
    assert "must give it 1 to 256 inputs" in result.stderr
