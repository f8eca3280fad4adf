"""What cannot be loaded says why."""

import shutil
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import graphs as g
import onnxruntime
import pytest
from onnx_host import config
from protocol import BUILD
from servers import FREE_PORTS, write_config


def archive(file):
    with zipfile.ZipFile(file, "w") as written:
        written.writestr("model/data.pkl", "")


@pytest.fixture
def bare_python(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    return tmp_path / "bare/bin/python"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the file is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"),
        (struct.pack("<Q", 2) + b"{}", "its format is safetensors"),
        (archive, "use `handler: torch`"),
        (g.mlp().SerializeToString()[:5000], "cannot load it"),
        (g.build("(float x) => (float y) { y = Nonesuch(x) }").SerializeToString(), "Nonesuch"),
    ],
    ids=["empty", "pointer", "safetensors", "archive", "truncated", "operator"],
)
def test_a_file_that_is_no_model_is_named_for_what_it_is(host, tmp_path, content, cause):
    file = tmp_path / "m.onnx"
    content(file) if callable(content) else file.write_bytes(content)
    assert cause in host.refusal({"name": "m", "file": str(file)})


def test_a_model_needs_a_file_of_any_name(host, tmp_path):
    assert "needs a `file`" in host.refusal({"name": "m", "handler": "onnx"})
    file = Path(g.entry(tmp_path, g.mlp())["file"]).rename(tmp_path / "m.bin")
    host.load({"name": "m", "handler": "onnx", "file": str(file)})
    assert host.answer({"x": g.normal(1, 64)})["y"].shape == (1, 8)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"optimisation": "all"}, "options.optimisation: unknown option"),
        ({"optimization": "most"}, "must be one of none, basic, extended, all"),
        ({"batches": [1, 0]}, "options.batches: must be a list of sizes"),
        ({"batches": "a\x1bb"}, r"not 'a\x1bb'"),
        ({"tolerance": 2}, "options.tolerance: must be from 0 to below 1"),
    ],
)
def test_a_bad_option_is_refused(host, tmp_path, options, cause):
    assert cause in host.refusal(g.entry(tmp_path, g.mlp(), options=options))


def test_an_interpreter_without_onnx_runtime_gets_the_command(host, tmp_path, bare_python):
    refusal = host.refusal(g.entry(tmp_path, g.mlp(), python=str(bare_python)))
    assert f"it has no ONNX Runtime: run `{bare_python} -m pip install" in refusal


def test_a_second_onnx_runtime_is_refused(host, tmp_path, bare_python):
    host.load(g.entry(tmp_path, g.mlp()))
    (packages,) = tmp_path.glob("bare/lib/*/site-packages")
    (library,) = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so*")
    (packages / "onnxruntime/capi").mkdir(parents=True)
    (packages / "onnxruntime/__init__.py").touch()
    shutil.copy(library, packages / "onnxruntime/capi")
    refusal = host.refusal(g.entry(tmp_path, g.mlp(), "other", python=str(bare_python)))
    assert "A server's ONNX models share one" in refusal


def test_a_build_without_the_handler_says_so(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "lib/laneway").mkdir(parents=True)
    for program in ["bin/laneway", "lib/laneway/laneway-worker"]:
        shutil.copy(BUILD / program, tmp_path / program)
    for library in BUILD.glob("lib/laneway/launch-gates.so"):  # A CUDA build's worker needs it.
        shutil.copy(library, tmp_path / "lib/laneway")
    file = write_config(tmp_path, config(g.entry(tmp_path, g.mlp())))
    command = [tmp_path / "bin/laneway", "serve", "--config", file, *FREE_PORTS]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert ended.returncode == 1
    assert "this build of Laneway has no onnx handler" in ended.stderr
