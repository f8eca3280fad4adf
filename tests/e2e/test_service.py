"""Health, reflection, pushback, the lives of connections, and logs."""

import contextlib
import json
import re
import signal
import subprocess

import grpc
import numpy as np
import pytest
import yaml
from google.protobuf import descriptor_pb2
from http2 import GOAWAY, PING, Connection
from protocol import PATIENCE, Client, failure, message, outputs, request
from servers import HOLD, eventually, laneway, script, write_config
from triton_support import client_program

BASE = {"device": "cpu", "isolation": "streams", "models": [{"name": "echo"}]}
SERVING, NOT_SERVING, SERVICE_UNKNOWN = 1, 2, 3


def health(server, method, service):
    kind = {"Check": "unary_unary", "Watch": "unary_stream"}[method]
    reply = message("HealthCheckResponse", "grpc.health.v1")
    call = getattr(server.client.channel, kind)(
        f"/grpc.health.v1.Health/{method}",
        response_deserializer=lambda wire: reply.FromString(wire).status,
    )
    sent = message("HealthCheckRequest", "grpc.health.v1")(service=service)
    return call(sent.SerializeToString(), timeout=PATIENCE)


def test_health_tells_readiness_from_liveness_through_a_drain(scripted):
    server = scripted()
    names = ["", "readiness", "liveness"]
    assert [health(server, "Check", name) for name in names] == [SERVING] * 3
    with pytest.raises(grpc.RpcError, match="no health service 'other'"):
        health(server, "Check", "other")
    assert next(health(server, "Watch", "other")) == SERVICE_UNKNOWN
    ready, live = health(server, "Watch", ""), health(server, "Watch", "liveness")
    assert (next(ready), next(live)) == (SERVING, SERVING)
    server.admit(script(HOLD))
    server.process.send_signal(signal.SIGTERM)
    assert next(ready) == NOT_SERVING
    assert [health(server, "Check", name) for name in names] == [NOT_SERVING, NOT_SERVING, SERVING]
    server.release()
    with pytest.raises(grpc.RpcError, match="the server has stopped"):
        next(live)
    assert server.process.wait(PATIENCE) == 0


@pytest.mark.parametrize("version", ["v1", "v1alpha"])
def test_reflection_describes_every_method_and_each_is_served(serve, version):
    channel = serve(BASE).client.channel
    asked = message("ServerReflectionRequest", "grpc.reflection.v1")
    reflect = channel.stream_stream(
        f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo",
        asked.SerializeToString,
        message("ServerReflectionResponse", "grpc.reflection.v1").FromString,
    )
    listed, absent = reflect(iter([asked(list_services=""), asked(file_containing_symbol="no")]))
    assert absent.error_response.error_code == grpc.StatusCode.NOT_FOUND.value[0]
    names = [each.name for each in listed.list_services_response.service]
    assert {"inference.GRPCInferenceService", "grpc.health.v1.Health"} < set(names)
    replies = reflect(asked(file_containing_symbol=name) for name in names)
    for name, reply in zip(names, replies, strict=True):
        [wire] = reply.file_descriptor_response.file_descriptor_proto
        for method in descriptor_pb2.FileDescriptorProto.FromString(wire).service[0].method:
            call = channel.stream_stream(f"/{name}/{method.name}")(iter([b"\xff"]))
            with contextlib.suppress(grpc.RpcError):
                list(call)
            assert call.code() != grpc.StatusCode.UNIMPLEMENTED, method.name


def test_grpcurl_lists_describes_and_calls(serve):
    program = client_program("grpcurl")
    address = serve(BASE).address

    def grpcurl(*words, data=None):
        flags = ["-d", data] if data else []
        return subprocess.check_output([program, "-plaintext", *flags, address, *words], text=True)

    service = "inference.GRPCInferenceService"
    assert service in grpcurl("list")
    assert "rpc ModelStreamInfer" in grpcurl("describe", service)
    assert json.loads(grpcurl("grpc.health.v1.Health/Check")) == {"status": "SERVING"}
    assert json.loads(grpcurl("laneway.control.Control/Status"))["ready"]
    x = {"name": "x", "datatype": "UINT8", "shape": [2], "contents": {"uint_contents": [104, 105]}}
    sent = json.dumps({"model_name": "echo", "inputs": [x]})
    assert json.loads(grpcurl(f"{service}/ModelInfer", data=sent))["rawOutputContents"] == ["aGk="]
    assert grpcurl(f"{service}/ModelStreamInfer", data=sent * 3).count("aGk=") == 3


def test_a_refusal_says_when_to_retry_and_a_retrying_client_gets_through(scripted):
    server = scripted(queue={"messages": 2, "timeout": "10min"})
    server.hold()
    refused = server.client.begin(script(1))
    assert failure(refused)[0] == "UNAVAILABLE"
    assert 10 <= int(dict(refused.trailing_metadata())["grpc-retry-pushback-ms"]) <= 2000
    invalid = server.client.begin(request("scripted"))
    assert "grpc-retry-pushback-ms" not in dict(invalid.trailing_metadata())

    # Without the pushback, this client's deadline would pass before its second attempt.
    policy = {"maxAttempts": 5, "initialBackoff": "999999s", "maxBackoff": "999999s"}
    policy |= {"backoffMultiplier": 1, "retryableStatusCodes": ["UNAVAILABLE"]}
    settings = json.dumps({"methodConfig": [{"name": [{}], "retryPolicy": policy}]})
    retrying = Client(server.address, ("grpc.service_config", settings))
    assert failure(retrying.begin(script(1)))[0] == "UNAVAILABLE"
    assert server.metric("requests_total", outcome="queue_full") == 1 + 5


def test_an_old_connection_is_asked_to_go(serve):
    with Connection(serve({**BASE, "connections": {"max_age": "100ms"}}).address) as connection:
        assert connection.await_frame(GOAWAY)[4:8] == bytes(4)  # NO_ERROR.


def test_an_idle_connection_is_closed_and_its_client_makes_another(serve):
    server = serve({**BASE, "connections": {"max_idle": "1s"}})
    for _ in range(2):
        assert server.client.ask("ServerLive").result().live
        eventually(lambda: server.metric("connections") == 0)


def test_a_message_outlives_its_connections_age(scripted):
    server = scripted(connections={"max_age": "300ms"})
    call = server.admit(script(HOLD))
    for _ in range(2):
        with Connection(server.address) as later:
            later.await_frame(GOAWAY)
    server.release()
    assert outputs(call.result())["y"].tolist() == [HOLD + 1]


def test_a_client_that_answers_no_ping_is_dropped(serve):
    server = serve({**BASE, "connections": {"keepalive": "100ms", "keepalive_timeout": "1s"}})
    with Connection(server.address) as connection:
        connection.await_frame(PING)
        connection.await_end()


FORGERY = "a\n2030-01-01 00:00:00.000 error: forged\u2028\x1b[2J"


@pytest.mark.parametrize("form", ["text", "json"])
def test_every_log_line_is_the_servers_own(serve, form):
    server = serve({**BASE, "model_control": True}, "--log", form)
    failure(server.client.begin(request(FORGERY, x=np.zeros(1, np.uint8))))
    failure(server.client.ask("RepositoryModelLoad", model_name=FORGERY))
    for _ in range(200):
        assert failure(server.client.begin(b"\x0a\x02\n\xff"))[0] == "INVALID_ARGUMENT"
    with Connection(server.address) as connection:
        connection.send(GOAWAY, 0, 0, bytes([0] * 7 + [2]) + FORGERY.encode())
        connection.begin(headers={"grpc-timeout": FORGERY, "grpc-encoding": FORGERY})
        connection.send(PING, 0, 0, bytes(8))
        with contextlib.suppress(ConnectionError):
            connection.await_frame(PING)
    server.process.send_signal(signal.SIGTERM)
    server.process.wait(PATIENCE)
    lines = server.log().splitlines()
    assert 0 < sum("protobuf" in line for line in lines) < 200
    for line in lines:
        assert not line.startswith("2030")
        assert "\x1b" not in line
        if form == "json":
            assert list(json.loads(line)) == ["time", "level", "message"]
        else:
            assert re.match(r"\d{4}-\d\d-\d\d [\d:.]{12} (info|warning|error): ", line)


def test_every_command_has_help_and_a_version():
    version = laneway("--version").stdout
    commands = re.findall(r"^  (\w+) ", laneway("--help").stdout.split("Subcommands:")[1], re.M)
    assert {"serve", "send", "status", "check", "bench", "tune"} <= set(commands)
    for command in commands:
        assert (laneway(command, "--version").stdout, laneway(command, "--help").returncode) == (
            version,
            0,
        )
        assert laneway(command, "--no-such-flag").returncode == 2


def test_check_prints_the_limits_and_names_a_wrong_one(tmp_path):
    given = {"log": "JSON", "shared_memory": True, "max_regions": 9, "model_control": True}
    given["connections"] = {"memory": "2 GiB", "max_age": "5min"}
    given["tls"] = {"cert": "a.pem", "key": "b.pem"}
    printed = laneway("check", write_config(tmp_path, given)).stdout
    filled = yaml.safe_load(printed)
    assert (filled["log"], filled["max_regions"], filled["model_control"]) == ("json", 9, True)
    assert filled["connections"].items() >= {"memory": "2GiB", "max": 4096}.items()
    assert laneway("check", write_config(tmp_path, filled)).stdout == printed
    for wrong, text in [
        ({"connections": {"memory": "1MiB"}}, "connections.memory: must be at least 64MiB"),
        ({"connections": {"memory": "511MiB"}}, "at least 512MiB, eight times max_message"),
        ({"connections": {"max_age": "1000h"}}, "is not from 1ms to 24 days"),
        ({"connections": {"keep_alive": "1s"}}, "keepalive"),
        ({"max_regions": 4}, "needs `shared_memory: on`"),
        ({"tls": {"cert": "a.pem"}}, "needs the key 'key'"),
        ({"log": "xml"}, "the choices are text, json"),
    ]:
        assert text in laneway("check", write_config(tmp_path, wrong)).stderr
