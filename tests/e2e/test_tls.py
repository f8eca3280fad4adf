"""TLS and mutual TLS, with certificates made for the run."""

import json
import subprocess

import numpy as np
import pytest
import tritonclient.grpc as triton
from protocol import failure
from servers import FREE_PORTS, eventually, laneway, write_config
from triton_support import refusal, tensor

BASE = {"device": "cpu", "isolation": "streams", "models": [{"name": "echo"}]}


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """An authority, a server and a client that it vouches for, and a stranger."""
    folder = tmp_path_factory.mktemp("keys")
    signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"
    names = "-addext subjectAltName=IP:127.0.0.1,DNS:laneway.test"
    for name, more in {
        "ca": "",
        "server": f"{signed} {names}",
        "client": signed,
        "stranger": "",
    }.items():
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2"
        command += f" -subj /CN={name} -keyout {name}.key -out {name}.pem {more}"
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder


def tls_config(keys, **files):
    files = {"cert": "server.pem", "key": "server.key", **files}
    return {**BASE, "tls": {key: str(keys / name) for key, name in files.items()}}


def echoed(server, keys, ca="ca", own=None):
    identity = {"private_key": keys / f"{own}.key", "certificate_chain": keys / f"{own}.pem"}
    with triton.InferenceServerClient(
        server.address, ssl=True, root_certificates=keys / f"{ca}.pem", **(identity if own else {})
    ) as client:
        x = np.arange(100_000).astype(np.uint8)
        return np.array_equal(client.infer("echo", [tensor("x", x)]).as_numpy("y"), x)


def test_serves_only_clients_that_speak_tls_and_trust_it(serve, keys):
    server = serve(tls_config(keys))
    assert echoed(server, keys)
    assert refusal(echoed, server, keys, ca="stranger")[0] == "UNAVAILABLE"
    assert failure(server.client.ask("ServerLive"))[0] == "UNAVAILABLE"
    assert "--tls-ca" in server.banner

    trust = ["--tls-ca", keys / "ca.pem"]
    assert "hello" in server.command("send", "echo", "--text", "hello", *trust).stdout
    assert server.command("status", *trust, "--tls-name", "laneway.test").returncode == 0
    assert server.command("status", *trust, "--tls-name", "other.test").returncode == 1
    assert server.command("status", "--tls").returncode == 1
    assert "add --tls" in server.command("status").stderr
    for wrong in server.log_path, keys / "ca.key":
        refused = server.command("status", "--tls-ca", wrong)
        assert "holds no certificate in PEM form" in refused.stderr


def test_the_server_can_call_itself_under_mutual_tls(serve, keys):
    server = serve(tls_config(keys, client_ca="ca.pem") | {"polling": "on"})
    eventually(
        lambda: echoed(server, keys, own="client") and server.metric("keep_warm_calls_total")
    )
    assert refusal(echoed, server, keys)[0] == "UNAVAILABLE"


def test_mutual_tls_serves_only_clients_that_the_authority_vouches_for(serve, keys, tmp_path):
    server = serve(tls_config(keys, client_ca="ca.pem"))
    assert echoed(server, keys, own="client")
    assert refusal(echoed, server, keys)[0] == "UNAVAILABLE"
    assert refusal(echoed, server, keys, own="stranger")[0] == "UNAVAILABLE"

    flags = ["--tls-ca", keys / "ca.pem"]
    assert "add --tls-cert" in server.command("status", *flags).stderr
    flags += ["--tls-cert", keys / "client.pem"]
    assert server.command("status", *flags).returncode == 2
    mismatched = server.command("status", *flags, "--tls-key", keys / "server.key")
    assert mismatched.stderr.startswith("laneway: --tls-key: ")
    flags += ["--tls-key", keys / "client.key", "--quick", "--count", "10", "--cheap", "echo"]
    flags += ["--heavy", "echo", "--shape", "echo=1000", "--json", tmp_path / "out.json"]
    result = server.command("bench", *flags)
    assert result.returncode == 0, result.stderr
    assert json.loads((tmp_path / "out.json").read_text())["rows"][0]["messages"] == 10


@pytest.mark.parametrize(
    ("files", "text"),
    [
        ({"cert": "absent.pem"}, "No such file"),
        ({"cert": "server.key"}, "holds no certificate"),
        ({"key": "server.pem"}, "holds no unencrypted private key"),
        ({"key": "client.key"}, "is not the key of"),
        ({"client_ca": "ca.key"}, "holds no certificate"),
    ],
)
def test_a_wrong_file_stops_the_server_with_its_key_and_the_cause(tmp_path, keys, files, text):
    config = write_config(tmp_path, tls_config(keys, **files))
    result = laneway("serve", "--config", config, *FREE_PORTS)
    assert result.returncode == 1
    assert f"tls.{next(iter(files))}: " in result.stderr
    assert text in result.stderr
    assert text in laneway("check", config).stderr


def test_a_certificate_that_openssl_finds_too_weak_is_not_taken_for_a_busy_port(tmp_path):
    command = "openssl req -x509 -newkey rsa:512 -noenc -subj /CN=a -keyout weak.key -out weak.pem"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    config = write_config(tmp_path, tls_config(tmp_path, cert="weak.pem", key="weak.key"))
    result = laneway("serve", "--config", config, *FREE_PORTS)
    assert result.returncode == 1
    assert "is refused by OpenSSL: ee key too small" in result.stderr
