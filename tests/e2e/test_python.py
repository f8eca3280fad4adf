"""Python models: their tensors, their errors and their processes."""

import json
import os
import signal
import sys
import venv

import numpy as np
import pytest
from protocol import TYPES, failure, ints, lane_of, message, outputs, request
from python_models import FIRST_LINE, config_of, processes_of, python_model, text_request, texts_of
from servers import FREE_PORTS, Server, eventually, is_gone, laneway, scripted_model, write_config

# It evaluates the text that it is sent.
OBEDIENT = """
class Model:
    inputs = {"text": ("BYTES", [-1])}
    outputs = {"y": (%r, %r)}
    def __init__(self, options):
        self.options = options
    def __call__(self, text, parameters):
        return eval(text[0])
"""
ADDER = """
class Model:
    inputs = {"x": ("INT32", [-1])}
    outputs = {"y": ("INT32", [-1]), "rows": ("INT32", [-1])}
    def __init__(self, options):
        self.step = int(options.get("step", 1))
    def __call__(self, x):
        if -1 in x:
            wait("go")
        if -2 in x:
            raise ValueError("minus two")
        return {"y": x + self.step, "rows": [len(x)] * len(x)}
"""


def run(server, code, model="text", **parameters):
    return server.client.begin(text_request(model, code, **parameters))


def say(server, expression, **parameters):
    return texts_of(run(server, f"{{'y': str({expression})}}", **parameters).result())[0].decode()


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("python")
    kinds = {"text": "BYTES", "bytes": "UINT8", "half": "FP16", "brain": "BF16", "long": "UINT64"}
    models = [
        python_model(folder, OBEDIENT % (kind, [-1]), name, options={"size": "007"})
        for name, kind in kinds.items()
    ]
    everything = {name: (name, [-1, 2]) for name in [*TYPES, "BF16"]}
    mirror = f"""
    class Model:
        inputs = outputs = {everything!r}
        def __call__(self, **arrays):
            return {{name: array[:, ::-1] for name, array in arrays.items()}}
    """
    keeper = """
    class Model:
        kept = []
        def __call__(self, x, extra=None):
            self.kept.append(x)
            return {"y": self.kept[0] + (0 if extra is None else extra)}
    """
    ports = [{"name": name, "type": "INT32", "shape": ["n"]} for name in ["x", "extra", "y"]]
    models += [
        python_model(folder, mirror, "mirror"),
        python_model(folder, keeper, "keeper", inputs=ports[:2], outputs=ports[2:]),
    ]
    with Server(folder, config_of(*models)) as server:
        yield server


def test_every_type_comes_through_exactly(shared):
    numbers = np.random.default_rng(0)
    sent = {
        name: numbers.integers(0, 2 if name == "BOOL" else 120, (3, 2 * np.dtype(kind).itemsize))
        .astype(np.uint8)
        .view(kind)
        for name, kind in TYPES.items()
    }
    made = request("mirror", **sent)
    made.inputs.add(name="BF16", datatype="BF16", shape=[1, 2])
    made.raw_input_contents.append(b"\x80\x3f\x49\xc0")
    reply = shared.client.infer(made)
    assert reply.raw_output_contents.pop() == b"\x49\xc0\x80\x3f"
    reply.outputs.pop()
    for name, array in outputs(reply).items():
        assert array.tobytes() == sent[name][:, ::-1].tobytes(), name


def test_bytes_keep_their_zeros_and_text_becomes_utf8(shared):
    code = "{'y': [text[1], 'é', b'', str(text.dtype)]}"
    reply = shared.client.infer(text_request("text", code, b"\xff\0\0"))
    assert texts_of(reply) == [b"\xff\0\0", "é".encode(), b"", b"object"]


def test_the_model_gets_its_options_and_the_requests_parameters(shared):
    assert say(shared, "self.options") == "{'size': '007', 'device': 'cpu'}"
    assert say(shared, "parameters") == "{}"
    sent = {"a": True, "b": -3, "c": 0.5, "d": "é"}
    assert say(shared, "parameters", **sent, priority=2) == str(sent)
    assert "ignored_parameters" not in run(shared, "{'y': ''}", a=1).result().parameters
    assert failure(run(shared, "0", a="x" * 20_000))[0] == "RESOURCE_EXHAUSTED"
    made = ints("keeper", 5)
    made.parameters["a"].int64_param = 1
    assert shared.client.infer(made).parameters["ignored_parameters"].string_param == "'a'"


def test_a_kept_input_is_not_overwritten_and_one_with_a_default_is_optional(shared):
    first = outputs(shared.client.infer(ints("keeper", 5)))["y"]
    for x in [6, 7]:
        assert outputs(shared.client.infer(ints("keeper", x)))["y"] == first
    both = {"x": np.int32([1]), "extra": np.int32([10])}
    assert outputs(shared.client.infer(request("keeper", **both)))["y"] == first + 10
    both["extra"] = np.int32([1, 2])
    assert failure(shared.client.begin(request("keeper", **both)))[0] == "INVALID_ARGUMENT"


@pytest.mark.parametrize(
    ("model", "value", "raw"),
    [
        ("bytes", "[1.0, 255]", b"\1\xff"),
        ("bytes", "np.zeros(0)", b""),
        ("bytes", "True", b"\1"),
        ("long", "[2**64 - 1, 2**60 + 1]", np.array([2**64 - 1, 2**60 + 1], np.uint64).tobytes()),
        ("half", "np.float64([0.1, np.inf])", np.float16([0.1, np.inf]).tobytes()),
        ("brain", "[1.00390625, 1.01171875, np.nan]", b"\x80\x3f\x82\x3f\xc0\x7f"),
    ],
)
def test_outputs_are_converted_where_no_value_is_lost(shared, model, value, raw):
    assert run(shared, f"{{'y': {value}}}", model).result().raw_output_contents == [raw]


@pytest.mark.parametrize(
    ("model", "result", "cause"),
    [
        ("bytes", "{'y': [256]}", "the output 'y' has the value 256, which UINT8 cannot hold"),
        ("bytes", "{'y': [-1]}", "has the value -1"),
        ("bytes", "{'y': [0.5]}", "has the value 0.5"),
        ("half", "{'y': [70000.0]}", "has the value 70000.0, which FP16 cannot hold"),
        ("brain", "{'y': np.float32([3.4e38])}", "which BF16 cannot hold"),
        ("bytes", "{'y': [[1]]}", "has the shape [1, 1], and is declared [-1]"),
        ("bytes", "{'y': ['a']}", "has the dtype <U1"),
        ("bytes", "{'y': [[1], [1, 2]]}", "is no tensor"),
        ("text", "{'y': [1]}", "holds a int, and BYTES takes str or bytes"),
        ("bytes", "{'z': [1]}", "the output 'y' is missing from ['z']"),
        ("bytes", "{'y': [1], 'z': [1]}", "gave the output 'z', and declares only ['y']"),
        ("bytes", "(x for x in [])", "use `yield from`"),
        ("long", "{'y': [2**64]}", "which UINT64 cannot hold"),
        ("bytes", "None", "gave a NoneType, and not a dict"),
    ],
)
def test_a_wrong_output_is_named_with_its_file_and_line(shared, model, result, cause):
    code, text = failure(run(shared, result, model))
    assert code == "INTERNAL"
    assert text.startswith(f"model {model}: {model}.py:{FIRST_LINE + 5}: ")
    assert cause in text


def test_an_empty_list_stands_for_no_rows(serve, tmp_path):
    server = serve(config_of(python_model(tmp_path, OBEDIENT % ("INT32", [-1, 4]), "text")))
    assert outputs(run(server, "{'y': []}").result())["y"].shape == (0, 4)


def test_outputs_are_held_to_max_message(shared):
    call = run(shared, "{'y': np.zeros(2**23 + 1, 'uint8')}", "bytes")
    assert failure(call)[0] == "RESOURCE_EXHAUSTED"


def test_an_exception_fails_its_message_and_its_traceback_is_logged(shared):
    before = processes_of(shared, "text")
    where = f"model text: text.py:{FIRST_LINE + 6}"
    assert failure(run(shared, "1 / 0")) == (
        "INTERNAL",
        f"{where}: ZeroDivisionError: division by zero",
    )
    code, text = failure(run(shared, r"exec('raise ValueError(\"a\\nforged\\x1b\")')"))
    assert (code, text) == ("INVALID_ARGUMENT", rf"{where}: ValueError: a\nforged\x1b")
    assert "model text |     return eval(text[0])\n" in shared.log()
    assert "\nmodel text | forged\\x1b\n" in shared.log()
    assert processes_of(shared, "text") == before


def test_each_model_has_a_process_with_no_cuda_in_it(shared):
    pids = [processes_of(shared, name)[0] for name in ["text", "bytes", "mirror"]]
    assert len(set(pids)) == 3
    assert say(shared, "(os.getpid(), sys.executable)") == str((pids[0], sys.executable))
    assert say(shared, "'libcuda' in open('/proc/self/maps').read()") == "False"


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("x = (", f"m.py:{FIRST_LINE}: SyntaxError: '(' was never closed"),
        ("import nowhere", f"m.py:{FIRST_LINE}: ModuleNotFoundError: No module named 'nowhere'"),
        ("class Modle: pass", "m.py: it has no class named Model"),
        ("class Model: pass", "has no method __call__"),
        ("class Model:\n def __call__(self): pass", "the model's inputs are not declared"),
        ("class Model:\n async def __call__(self): pass", "is async"),
        (OBEDIENT % ("FLOAT", [1]), "Model.outputs has 'y': ('FLOAT', [1]); write a type"),
        (ADDER.replace("(self, x)", "(self, z)"), "does not take the inputs ['x']"),
        (ADDER.replace('.get("step", 1)', '["step"]'), f"m.py:{FIRST_LINE + 4}: KeyError: 'step'"),
        ("os.abort()", "while loading: the worker was killed by signal 6"),
    ],
)
def test_a_model_that_cannot_load_stops_the_server_with_the_cause(tmp_path, source, cause):
    config = write_config(tmp_path, config_of(python_model(tmp_path, source)))
    result = laneway("serve", "--config", config, *FREE_PORTS)
    assert result.returncode == 1
    assert cause in result.stderr.splitlines()[-1]


def test_a_model_runs_in_the_interpreter_that_it_names(tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    for python, cause in [("bare/bin/python", "No module named 'numpy'"), ("pyhton", "pyhton")]:
        config = write_config(tmp_path, config_of(python_model(tmp_path, ADDER, python=python)))
        result = laneway("serve", "--config", config, *FREE_PORTS)
        assert result.returncode == 1
        assert cause in result.stderr.splitlines()[-1]


def test_the_default_interpreter_is_the_one_that_laneway_was_installed_into(serve, tmp_path):
    config = config_of(python_model(tmp_path, OBEDIENT % ("BYTES", [1]), "text"))
    del config["python"]
    server = serve(config, env={**os.environ, "LANEWAY_PYTHON": sys.executable})
    assert say(server, "sys.executable") == sys.executable


@pytest.mark.parametrize(("polling", "given"), [("on", None), ("on", "7"), ("off", None)])
def test_a_models_thread_pools_leave_cores_for_polling(serve, tmp_path, polling, given):
    config = config_of(python_model(tmp_path, OBEDIENT % ("BYTES", [1]), "text"), polling=polling)
    env = {key: value for key, value in os.environ.items() if key != "OMP_NUM_THREADS"}
    server = serve(config, env=env | ({"OMP_NUM_THREADS": given} if given else {}))
    threads = say(server, "__import__('os').getenv('OMP_NUM_THREADS')")
    if polling == "on" and not given:
        assert 1 <= int(threads) <= max(len(os.sched_getaffinity(0)) // 2, 1)
    else:
        assert threads == str(given)


@pytest.mark.parametrize("declared", [True, False])
def test_messages_are_joined_only_if_rows_are_independent(serve, tmp_path, declared):
    options = {"rows_independent": declared}
    server = serve(
        config_of(python_model(tmp_path, ADDER, lane="bulk", max_batch=4, options=options))
    )
    server.admit(ints("m", -1))
    eventually((tmp_path / "go.reached").exists)
    server.admit(ints("m", 0, 0, 0, 0))
    good = [server.admit(ints("m", x, x)) for x in (1, 2)]
    mixed = [server.admit(ints("m", x)) for x in (3, -2)]
    (tmp_path / "go").touch()
    assert [outputs(each.result())["y"][0] for each in [*good, mixed[0]]] == [2, 3, 4]
    assert outputs(good[0].result())["rows"][0] == (4 if declared else 2)
    assert failure(mixed[1])[0] == "INVALID_ARGUMENT"


def test_texts_are_joined_and_each_message_gets_its_own_rows(serve, tmp_path):
    source = """
    class Model:
        inputs = {"text": ("BYTES", [-1])}
        outputs = {"pair": ("BYTES", [-1, 2])}
        rows_independent = True
        def __call__(self, text):
            wait("go")
            return {"pair": [[each * 2, str(len(text))] for each in text]}
    """
    model = python_model(tmp_path, source, lane="bulk", max_batch=4, slice_rows=4)
    server = serve(config_of(model))
    whole = [server.admit(text_request("m", *"abcde")) for _ in range(2)]
    joined = [server.admit(text_request("m", *texts)) for texts in (["long one"], ["", "b"], ["c"])]
    (tmp_path / "go").touch()
    assert texts_of(whole[0].result())[-2:] == [b"ee", b"5"]
    assert [texts_of(each.result()) for each in joined] == [
        [b"long onelong one", b"4"],
        [b"", b"4", b"bb", b"4"],
        [b"cc", b"4"],
    ]


def test_a_busy_model_holds_up_neither_another_nor_its_other_instance(serve, tmp_path):
    models = [python_model(tmp_path, ADDER, n, lane="bulk", instances=2) for n in ["a", "b"]]
    server = serve(config_of(*models, {"name": "echo", "lane": "bulk"}))
    assert len(processes_of(server, "a")) == 2
    held = server.admit(ints("a", -1))
    eventually((tmp_path / "go.reached").exists)
    for name in ["a", "b"]:
        assert lane_of(server.client.infer(ints(name, 1))) == "bulk"
    assert outputs(server.client.infer(request("echo", x=np.uint8([4]))))["y"] == [4]
    (tmp_path / "go").touch()
    assert outputs(held.result())["y"] == [0]


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("sys.exit(3)", "exited with status 3"),
        ("__import__('ctypes').string_at(0)", "signal 11"),
        ("wait('never')", "overran its execution_limit"),
    ],
)
def test_a_process_that_exits_or_hangs_is_replaced(serve, tmp_path, code, cause):
    model = python_model(tmp_path, OBEDIENT % ("BYTES", [1]), "text", execution_limit="2s")
    server = serve(config_of(model))
    regular, before = server.workers()
    status, text = failure(run(server, code))
    assert status == "INTERNAL"
    assert cause in text
    assert say(server, "os.getpid()") != str(before)
    assert server.workers()[0] == regular
    assert server.metric("worker_restarts_total") == 1


def test_a_model_that_exits_takes_its_threads_and_children_with_it(serve, tmp_path):
    server = serve(config_of(python_model(tmp_path, OBEDIENT % ("BYTES", [1]), "text")))
    child = int(say(server, "__import__('subprocess').Popen(['sleep', '600']).pid"))
    say(server, "__import__('threading').Thread(target=wait, args=['never']).start()")
    assert "exited with status 3" in failure(run(server, "sys.exit(3)"))[1]
    eventually(lambda: is_gone(child))


def test_a_dataclass_keeps_its_defaults(serve, tmp_path):
    source = """
    @__import__("dataclasses").dataclass
    class Model:
        step: int = 3
        inputs = outputs = {"x": ("INT32", [1])}
        def __call__(self, x):
            return {"x": x + self.step}
    """
    server = serve(config_of(python_model(tmp_path, source)))
    assert outputs(server.client.infer(ints("m", 1)))["x"] == [4]


def test_a_model_is_not_ready_while_it_has_no_process(serve, tmp_path):
    source = "if (FOLDER / 'slow').exists(): wait('loaded')" + ADDER
    server = serve(config_of(python_model(tmp_path, source)))
    (tmp_path / "slow").touch()
    os.kill(processes_of(server, "m")[0], signal.SIGKILL)
    eventually((tmp_path / "loaded.reached").exists)
    assert not server.client.ask("ModelReady", name="m").result().ready
    waiting = server.admit(ints("m", 1))
    (tmp_path / "loaded").touch()
    assert outputs(waiting.result())["y"] == [2]
    assert server.metric("model_ready", model="m") == 1


@pytest.mark.parametrize("others", [[], [{"name": "echo", "lane": "fast"}]])
def test_a_first_lane_of_python_models_alone_is_ready_with_no_worker(serve, tmp_path, others):
    models = [python_model(tmp_path, ADDER, lane="fast"), scripted_model(tmp_path, lane="bulk")]
    server = serve(config_of(*models, *others, standby="off"))
    (tmp_path / "hold-load").touch()
    os.kill(server.workers()[0], signal.SIGKILL)
    eventually((tmp_path / "held").exists)
    assert server.client.ask("ServerReady").result().ready == (not others)
    assert outputs(server.client.infer(ints("m", 1)))["y"] == [2]
    server.release()


def test_a_traceback_is_one_record_of_a_json_log(serve, tmp_path):
    server = serve(
        config_of(python_model(tmp_path, OBEDIENT % ("BYTES", [-1]), "text"), log="json")
    )
    assert failure(run(server, "1 / 0"))[0] == "INTERNAL"
    eventually(lambda: "ZeroDivisionError" in server.log())
    records = [json.loads(line) for line in server.log().splitlines()]
    [record] = [each for each in records if "ZeroDivisionError" in each["message"]]
    assert record["level"] == "error"
    assert record["message"].startswith("model text | Traceback")
    assert list(record) == list(records[0])


def test_a_reload_replaces_a_changed_model_after_its_messages_and_a_bad_one_changes_nothing(
    serve, tmp_path
):
    config = config_of(python_model(tmp_path, ADDER))
    server = serve(config)
    (old,) = processes_of(server, "m")
    assert server.reload(config)
    assert processes_of(server, "m") == [old]
    held = server.admit(ints("m", -1))
    eventually((tmp_path / "go.reached").exists)

    python_model(tmp_path, "x = (")
    assert not server.reload(config)
    assert "SyntaxError" in server.command("status").stdout
    python_model(tmp_path, ADDER.replace('"step", 1', '"step", 5'))
    assert server.reload(config)
    assert outputs(server.client.infer(ints("m", 1)))["y"] == [6]
    (tmp_path / "go").touch()
    assert outputs(held.result())["y"] == [0]
    eventually(lambda: is_gone(old))


def test_a_new_process_never_serves_a_file_that_changed_with_no_reload(serve, tmp_path):
    server = serve(config_of(python_model(tmp_path, ADDER), {"name": "echo"}))
    python_model(tmp_path, ADDER.replace('"step", 1', '"step", 5'))
    os.kill(processes_of(server, "m")[0], signal.SIGKILL)
    assert "its file has changed" in failure(server.client.begin(ints("m", 1)))[1]


@pytest.mark.parametrize("killed", [False, True])
def test_no_process_outlives_the_server(serve, tmp_path, killed):
    server = serve(config_of(python_model(tmp_path, ADDER, lane="bulk")))
    (process,) = processes_of(server, "m")
    os.kill(process, signal.SIGTERM)  # As a service manager does.
    assert outputs(server.client.infer(ints("m", 1)))["y"] == [2]
    assert processes_of(server, "m") == [process]
    server.kill() if killed else server.process.terminate()
    eventually(lambda: is_gone(process))


def test_metadata_gives_the_tensors_of_the_class(shared):
    metadata = shared.client.ask("ModelMetadata", name="half").result()
    tensor = message("ModelMetadataResponse.TensorMetadata")
    assert list(metadata.outputs) == [tensor(name="y", datatype="FP16", shape=[-1])]
