"""Calls a server's HTTP port with nothing but the standard library."""

import contextlib
import http.client
import json
import re
import socket

from protocol import PATIENCE

HTTP = ("--http", "127.0.0.1:0")


def address_of(server):
    return re.search(r"HTTP on https?://(\S+)", server.banner)[1]


def strict_json(text):
    """Python's own reader also takes NaN and Infinity."""

    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text.decode(), parse_constant=refuse)


def begin(server, path, body=None, headers=None, method=None):
    """A body that is not bytes goes as JSON."""
    connection = http.client.HTTPConnection(address_of(server), timeout=PATIENCE)
    if body is not None and not isinstance(body, bytes):
        body = json.dumps(body).encode()
    connection.request(method or ("GET" if body is None else "POST"), path, body, headers or {})
    return connection


def fetch(server, *arguments, **options):
    """The response, and its body."""
    with contextlib.closing(begin(server, *arguments, **options)) as connection:
        response = connection.getresponse()
        return response, response.read()


def ask(server, *arguments, **options):
    """The JSON of a response that must be a success."""
    response, body = fetch(server, *arguments, **options)
    assert response.status == 200, body
    assert response.headers["Content-Type"] == "application/json"
    return strict_json(body)


def error_of(response, body):
    assert response.headers["Content-Type"] == "application/json"
    error = strict_json(body)["error"]
    return response.status, error if isinstance(error, str) else error["message"]


def refusal(server, *arguments, **options):
    """The status and the cause."""
    return error_of(*fetch(server, *arguments, **options))


def events(response):
    """Each event's JSON, as it arrives."""
    assert response.status == 200, response.read()
    assert response.headers["Content-Type"].startswith("text/event-stream")
    while line := response.readline():
        assert line.startswith(b"data: ")
        assert response.readline() == b"\n"
        yield "[DONE]" if line == b"data: [DONE]\n" else strict_json(line[6:])


def connect(server, receive_buffer=None):
    """A bare socket."""
    host, port = address_of(server).split(":")
    client = socket.socket()
    if receive_buffer:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
    client.settimeout(PATIENCE)
    client.connect((host, int(port)))
    return client


def post_head(path, length, *headers):
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", f"Content-Length: {length}", *headers]
    return "\r\n".join([*lines, "", ""]).encode()


def response_on(client):
    response = http.client.HTTPResponse(client)
    response.begin()
    return response, response.read()


def one_input(name, datatype, data, shape=None, **fields):
    shape = [len(data)] if shape is None else shape
    return {
        "inputs": [{"name": name, "datatype": datatype, "shape": shape, "data": data}],
        **fields,
    }
