"""The wheel without the extra, and an install from a git URL."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from environments import Environment, bare_variables, foreign, loaded_libraries, torch_model
from projects import ROOT, attempt, run
from protocol import BUILD
from servers import Server, eventually

BUILT_IN = {"device": "cpu", "isolation": "streams", "models": [{"name": "score"}]}


def files_under(folder, *parts):
    found = (path for part in parts for path in (folder / part).rglob("*") if path.is_file())
    return {path.relative_to(folder) for path in found if "__pycache__" not in path.parts}


def test_it_has_all_that_cmake_installs_in_bin_and_lib_laneway(plain, tmp_path):
    run("cmake", "--install", BUILD, "--prefix", tmp_path)
    installed = files_under(tmp_path, "bin", "lib/laneway")
    assert Path("lib/laneway/laneway-worker") in installed
    assert installed <= files_under(plain.native, ".")


def test_it_serves_with_no_library_or_program_of_this_machine(plain, use, tmp_path):
    use(plain)
    with Server(tmp_path, BUILT_IN, env=bare_variables()) as server:
        assert server.command("send", "score", "--random").returncode == 0
        libraries = loaded_libraries(server)
    for name in ["libgrpc", "libopenblas", "libtcmalloc"]:
        assert any(library.name.startswith(name) for library in libraries)
    assert foreign(libraries, plain.packages) == set()


def test_it_serves_a_python_file_in_its_own_interpreter(plain, use, tmp_path):
    use(plain)
    (tmp_path / "where.py").write_text(
        "import sys\n"
        "class Model:\n"
        "    inputs = outputs = {'text': ('BYTES', [1])}\n"
        "    def __call__(self, text):\n"
        "        return {'text': sys.prefix}\n"
    )
    flags = ["--device", "cpu", tmp_path / "where.py"]
    with Server(tmp_path, None, *flags, env=bare_variables()) as server:
        reply = json.loads(server.command("send", "where", "--text", "", "--json").stdout)
    assert plain.packages.is_relative_to(reply["outputs"][0]["data"][0])


def test_no_file_links_to_a_library_of_this_machine(plain):
    """This covers the programs and handlers that the test above does not load."""
    files = [path for path in plain.native.rglob("*") if path.is_file()]
    binaries = [path for path in files if path.read_bytes().startswith(b"\x7fELF")]
    assert plain.native / "lib/laneway/laneway-probe" in binaries
    for binary in binaries:
        if binary.name.endswith(".impl.so"):
            continue  # Its loader supplies some of its libraries.
        if binary.name.startswith("torch-cuts-"):
            continue  # It is loaded only where PyTorch already is.
        listing = run("ldd", binary)
        assert "not found" not in listing, binary
        assert foreign(map(Path, re.findall(r"=> (\S+)", listing)), plain.packages) == set(), binary


@pytest.mark.parametrize("chosen", [None, "/my/own/python"])
def test_the_command_becomes_the_server_and_names_its_python(plain, use, tmp_path, chosen):
    use(plain)
    variables = bare_variables(**({"LANEWAY_PYTHON": chosen} if chosen else {}))
    with Server(tmp_path, BUILT_IN, env=variables) as server:
        process = Path(f"/proc/{server.process.pid}")
        assert (process / "exe").samefile(plain.native / "bin/laneway")
        entries = (process / "environ").read_text().split("\0")
        assert f"LANEWAY_PYTHON={chosen or plain.python}" in entries
        assert server.reload(BUILT_IN)  # By SIGHUP. Leaving the block sends SIGTERM.


def test_the_exit_status_is_the_native_one(plain):
    assert attempt(plain.laneway, "--no-such-flag").returncode == 2
    assert attempt(plain.laneway, "check", "/no/such.yaml").returncode == 1


def test_a_closed_pipe_ends_the_command_by_its_signal(plain):
    reader, writer = os.pipe()
    os.close(reader)
    ended = subprocess.run([plain.laneway, "--version"], stdout=writer, check=False)
    os.close(writer)
    assert ended.returncode == -signal.SIGPIPE


def test_the_package_has_the_programs_version_and_numpy(plain):
    code = "import importlib.metadata as m, numpy; print('laneway', m.version('laneway'))"
    assert run(plain.python, "-c", code) == run(plain.python, "-m", "laneway", "--version")


def test_mypy_sees_the_packages_types(plain, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "from laneway.__main__ import main; reveal_type(main)"
    mypy = [sys.executable, "-m", "mypy", "--strict", "--python-executable", plain.python]
    assert "def () -> Never" in run(*mypy, "-c", code)


@pytest.mark.slow
def test_pip_installs_the_latest_commit_from_a_git_url(use, tmp_path):
    """For speed it has no torch handler, nor CUDA or optimisation unless the variable says so."""
    quick = "cmake.build-type=None cmake.define.LANEWAY_CUDA=OFF"
    settings = ["torch=none", *os.environ.get("LANEWAY_TEST_WHEEL_SETTINGS", quick).split()]
    environment = Environment(tmp_path / "venv")
    environment.install(*(f"--config-settings={s}" for s in settings), f"git+{ROOT.as_uri()}")
    use(environment)
    with Server(tmp_path, BUILT_IN, env=bare_variables()) as server:
        assert server.command("send", "score", "--random").returncode == 0
        assert foreign(loaded_libraries(server), environment.packages) == set()
        (tmp_path / "m.pt").write_text("Not read.")
        assert not server.reload({**BUILT_IN, "models": [torch_model(tmp_path / "m.pt")]})
        eventually(lambda: "built without the torch handler" in server.log())
