"""Triton's model repository: its folders, its config.pbtxt, and what is refused."""

import re

import numpy as np
import pytest
import tritonclient.grpc as triton
import tritonclient.http as triton_http
import yaml
from protocol import failure, ints, lane_of, outputs, request
from repositories import HTTP, add_model, each_request, ensemble, settings, tensors
from servers import Server, eventually, laneway, write_config
from triton_support import refusal, tensor

SAME = each_request("reply(y=x)")
VERSION = each_request("reply(y=[int(self.args['model_version'])])")
HELD = each_request("(-1 in x and wait('go')) or reply(y=x)")


def checked(root):
    result = laneway("check", root)
    assert result.returncode == 0, result.stderr
    return yaml.safe_load(result.stdout), result.stderr


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    root = folder / "models"
    add_model(root, "versions", tensors() + "version_policy {all {}}", VERSION, (0, 2, 10))
    oldest = ensemble(("versions", "x", "y")).replace("model_version: -1", "model_version: 0")
    add_model(root, "oldest", oldest + tensors())
    labelled = tensors("FP32", "FP32", "[3]", "format: FORMAT_NCHW", 'label_filename: "labels"')
    scores = add_model(root, "scores", labelled + "max_batch_size: 4", SAME)
    (scores / "labels").write_bytes("\ufeffant\r\nbee fly\r\n".encode())
    reshaped = tensors("INT32", "INT32", "[-1, 4]", *["reshape {shape: [-1, 2, 2]}"] * 2)
    turn = each_request("reply(y=x.swapaxes(-1, -2))")
    add_model(root, "reshaped", reshaped + "max_batch_size: 4", turn)
    add_model(root, "unbatched", tensors("FP32", "FP32", "[3]"), each_request("reply(y=x * 2)"))
    both = ensemble(("unbatched", "x", "h"), ("scores", "h", "y")) + tensors("FP32", "FP32", "[3]")
    add_model(root, "both", both + "max_batch_size: 4", versions=())
    add_model(root, "plan", 'platform: "tensorrt_plan"')
    add_model(root, "needs_plan", ensemble(("plan", "x", "y")) + tensors())
    (root / ".git").mkdir()
    (root / "README.md").touch()
    config = settings(root, models=[{"name": "scores", "lane": "fast"}])
    del config["model_repository"]
    with Server(folder, config, "--model-repository", root, *HTTP) as started:
        yield started


@pytest.fixture(params=[triton, triton_http], ids=["grpc", "http"])
def port(request, server):
    """A client of that port, and its module."""
    address = re.search(r"HTTP on http://(\S+)", server.banner)[1]
    module = request.param
    with module.InferenceServerClient(server.address if module is triton else address) as client:
        yield client, module


def top(port, model, array, count):
    client, module = port
    sent = module.InferInput("x", array.shape, "FP32")
    sent.set_data_from_numpy(array.astype(np.float32))
    asked = module.InferRequestedOutput("y", class_count=count)
    return client.infer(model, [sent], outputs=[asked]).as_numpy("y").astype(str).tolist()


def test_the_highest_version_is_the_default(server):
    assert outputs(server.client.infer(ints("versions", 0)))["y"].tolist() == [10]
    sent = ints("versions", 0)
    sent.model_version = "2"
    assert outputs(server.client.infer(sent))["y"].tolist() == [2]


def test_a_step_can_name_version_0(server):
    assert outputs(server.client.infer(ints("oldest", 1)))["y"].tolist() == [0]


def test_a_configuration_gives_a_model_its_lane(server):
    assert lane_of(server.client.infer(request("scores", x=np.ones((1, 3), np.float32)))) == "fast"


def test_classification_ranks_each_row_with_its_labels(port):
    assert top(port, "scores", np.array([[1, 3, 2], [5, np.nan, 5]]), 2) == [
        ["3.000000:1:bee fly", "2.000000:2"],
        ["5.000000:0:ant", "5.000000:2"],
    ]
    assert top(port, "unbatched", np.array([1, 3, 2]), 9) == [
        "6.000000:1",
        "4.000000:2",
        "2.000000:0",
    ]


def test_an_ensemble_fits_batch_dimensions_and_has_its_last_labels(port):
    assert top(port, "both", np.array([[4, 3, 2]]), 1) == [["8.000000:0:ant"]]


def test_reshape_changes_what_the_model_sees_and_not_the_client(server):
    sent = np.arange(24, dtype=np.int32).reshape(2, 3, 4)
    found = outputs(server.client.infer(request("reshaped", x=sent)))["y"]
    np.testing.assert_array_equal(found, sent[..., [0, 2, 1, 3]])
    metadata = server.client.ask("ModelMetadata", name="reshaped").result()
    assert [*metadata.inputs[0].shape] == [*metadata.outputs[0].shape] == [-1, -1, 4]


def test_model_config_is_the_file(port):
    client, module = port

    def config(name):
        if module is triton:
            return client.get_model_config(name, as_json=True)["config"]
        return client.get_model_config(name)

    scores = config("scores")
    assert (scores["backend"], scores["max_batch_size"]) == ("python", 4)
    assert scores["input"][0]["format"] == "FORMAT_NCHW"
    assert [*map(int, scores["input"][0]["dims"])] == [3]
    assert "dynamic_batching" not in scores
    steps = config("both")["ensemble_scheduling"]["step"]
    assert [each["model_name"] for each in steps] == ["unbatched", "scores"]


def test_a_model_that_is_refused_costs_only_itself_and_its_ensembles(server):
    assert server.client.ask("ServerReady").result().ready
    for name in ["plan", "needs_plan"]:
        code, text = failure(server.client.begin(ints(name, 1)))
        assert (code, "'tensorrt' is not supported" in text) == ("UNAVAILABLE", True)
        assert f"model {name} is not served" in server.log()
    index = server.client.ask("RepositoryIndex").result().models
    assert {each.name for each in index if each.state != "READY"} == {"plan", "needs_plan"}


def test_clients_find_the_words_that_they_look_for(server):
    assert "unknown model" in failure(server.client.begin(ints("nobody", 1)))[1]
    check = server.client.channel.unary_unary("/grpc.health.v1.Health/Check")
    name = b"inference.GRPCInferenceService"
    assert check(bytes([10, len(name)]) + name) == b"\x08\x01"  # SERVING


def test_priorities_and_queue_limits(serve, tmp_path):
    batching = """max_batch_size: 1 dynamic_batching {
        priority_levels: 5 default_priority_level: 2 default_queue_policy {max_queue_size: 1}
        priority_queue_policy {key: 4 value {default_timeout_microseconds: 1}}}"""
    folder = add_model(tmp_path / "models", "m", tensors(dims="[1]") + batching, HELD)
    server = serve(settings(folder.parent, models=[{"name": "m", "lane": "fast"}]))
    lanes = [lane_of(server.client.infer(ints("m", [0], priority=n))) for n in [0, 1, 2, 3, 5]]
    assert lanes == ["fast", "fast", "fast", "bulk", "bulk"]
    calls = [server.admit(ints("m", [n], priority=3)) for n in [-1, 0]]
    assert "max_queue_size" in failure(server.client.begin(ints("m", [0])))[1]
    assert "queue timeout" in failure(server.client.begin(ints("m", [0], priority=4)))[1]
    (folder / "1/go").touch()
    assert [outputs(call.result())["y"].item() for call in calls] == [-1, 0]
    eventually(lambda: server.client.begin(ints("m", [0])).exception() is None)


def test_a_reload_follows_the_folders_and_survives_a_mistake(serve, tmp_path):
    root = tmp_path / "models"
    folder = add_model(root, "m", tensors(), VERSION)
    add_model(root, "late", tensors() + "sequence_batching {}", SAME)
    server = serve(settings(root))
    add_model(root, "m", source=VERSION, versions=[3])
    add_model(root, "late", tensors())
    add_model(root, "empty", versions=())
    assert server.reload(settings(root))
    assert outputs(server.client.infer(ints("late", 7)))["y"].tolist() == [7]
    (folder / "config.pbtxt").write_text("max_batch_sise: 4")
    assert not server.reload(settings(root))
    with triton.InferenceServerClient(server.address) as client:
        zero = [tensor("x", np.zeros(1, np.int32))]
        assert client.infer("m", zero).as_numpy("y").tolist() == [3]
        assert refusal(client.infer, "m", zero, model_version="1")[0] == "NOT_FOUND"


@pytest.mark.parametrize(
    ("policy", "versions"),
    [
        ("", [10]),
        ("version_policy {latest {num_versions: 2}}", [9, 10]),
        ("version_policy {all {}}", [1, 9, 10]),
        ("version_policy {specific {versions: [1, 10]}}", [1, 10]),
    ],
)
def test_version_policies(tmp_path, policy, versions):
    add_model(tmp_path, "m", tensors() + policy, SAME, (1, 9, 10, "011", "old"))
    assert [each["version"] for each in checked(tmp_path)[0]["models"]] == versions


def test_check_prints_a_configuration_that_loads_again(tmp_path):
    root = tmp_path / "models"
    tuned = """max_batch_size: 8 dynamic_batching {max_queue_delay_microseconds: 100}
        instance_group [{count: 2}, {count: 1 kind: KIND_CPU}] response_cache {enable: true}"""
    folder = add_model(root, "m", source=SAME)
    saved = f"\ufeff# Saved on Windows\n{tensors()}{tuned}\n".replace("\n", "\r\n")
    (folder / "config.pbtxt").write_bytes(saved.encode())
    add_model(root, "whole", ensemble(("m", "x", "y")) + tensors())
    config, notes = checked(root)
    assert config["http"] == "127.0.0.1:8000"
    assert (config["models"][0]["max_batch"], config["models"][0]["instances"]) == (8, 3)
    assert re.search("model m: .*no effect: .*max_queue_delay_microseconds.*response_cache", notes)
    assert checked(write_config(tmp_path, config))[0] == config


TENSORRT = 'optimization {execution_accelerators {gpu_execution_accelerator [{name: "tensorrt"}]}}'


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("sequence_batching {oldest {max_candidate_sequences: 4}}", "sequence_batching is not"),
        ('backend: "vllm"', "the backend 'vllm' is not supported"),
        (TENSORRT, "the gpu_execution_accelerator 'tensorrt' is not supported"),
        ('batch_input [{target_name: "n"}]', "batch_input is not supported"),
        ("\n\nmax_batch_sise: 4", 'config.pbtxt:3: Message type "Model" has no field named'),
        ('name: "other"', "name is 'other', and must be that of the model's folder"),
        ('backend: "onnxruntime"', "1/model.onnx: there is no such file"),
        ("version_policy {specific {versions: 2}}", "version 2, which has no folder"),
        (tensors(dims="[4]", more_input="reshape {shape: 5}"), "[4] cannot be reshaped to [5]"),
        (tensors(more_output='label_filename: "gone"'), "gone: cannot read"),
        ('parameters {key: "EXECUTION_ENV_PATH" value {string_value: "e.tar.gz"}}', "unpack"),
        ("dynamic_batching {priority_levels: 2}", "default_priority_level must be from 1"),
        (ensemble(("nobody", "x", "y")) + tensors(), "the unknown model 'nobody'"),
        (ensemble(("bad", "x", "y")) + tensors(), "the steps form a cycle"),
    ],
)
def test_check_names_the_model_and_the_setting(tmp_path, config, cause):
    add_model(tmp_path, "good", tensors(), SAME)
    add_model(tmp_path, "bad", config, SAME)
    result = laneway("check", tmp_path)
    assert result.returncode != 0
    assert re.search(f"model bad is not served: .*{re.escape(cause)}", result.stderr)
    assert [each["name"] for each in yaml.safe_load(result.stdout)["models"]] == ["good"]


def test_a_wrong_folder_or_entry_is_explained(tmp_path):
    folder = add_model(tmp_path / "models", "model", tensors(), SAME)

    def cause(*arguments):
        result = laneway(*arguments)
        assert result.returncode != 0
        return result.stderr

    assert "name the folder that holds it" in cause("check", folder)
    assert "has no models" in cause("check", folder / "1")
    assert "cannot read the folder" in cause("serve", "--model-repository", tmp_path / "gone")
    for entry, text in [
        ({"name": "modle"}, "did you mean 'model'?"),
        ({"name": "model", "version": 2}, "does not serve this version"),
        ({"name": "model", "handler": "echo"}, "the repository has a model"),
    ]:
        assert text in cause(
            "check", write_config(tmp_path, settings(folder.parent, models=[entry]))
        )
