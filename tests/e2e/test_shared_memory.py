"""System shared memory, through Triton's own client."""

import os
import queue
import uuid

import numpy as np
import pytest
import tritonclient.grpc as triton
from protocol import PATIENCE, failure, request
from servers import Server, echo_of, eventually
from triton_support import refusal, tensor
from tritonclient.utils import serialize_byte_tensor
from tritonclient.utils import shared_memory as shm


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    models = [
        {"name": "echo"},
        echo_of("pair", ("INT8", [-1]), ("FP64", [-1])),
        echo_of("text", ("BYTES", [-1])),
    ]
    config = {"isolation": "streams", "max_message": "8MiB", "models": models}
    config |= {"shared_memory": True, "max_regions": 3}
    with Server(tmp_path_factory.mktemp("shared"), config) as started:
        yield started


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(server.address) as connected:
        yield connected
        connected.unregister_system_shared_memory()
        connected.unregister_cuda_shared_memory()


@pytest.fixture
def share():
    """Makes an object, and registers all of it from `offset` on."""
    handles = []

    def make(client, name, size, offset=0):
        key = f"laneway-test-{uuid.uuid4()}"
        handles.append(shm.create_shared_memory_region(name, key, size))
        client.register_system_shared_memory(name, key, size - offset, offset)
        return handles[-1], key

    yield make
    for handle in handles:
        shm.destroy_shared_memory_region(handle)


def placed(name, datatype, count, *where):
    made = triton.InferInput(name, [count], datatype)
    made.set_shared_memory(*where)
    return made


def wanted(name, *where):
    made = triton.InferRequestedOutput(name)
    made.set_shared_memory(*where)
    return made


def contents(handle, kind, count, offset=0):
    return shm.get_contents_as_numpy(handle, kind, [count], offset).copy()


@pytest.mark.parametrize("size", [5, 6 * 2**20])
def test_carries_inputs_and_outputs_at_their_offsets(client, share, size):
    handle, key = share(client, "both", 2 * size + 16, offset=3)
    x = np.random.default_rng(size).integers(1, 256, size, np.uint8)
    shm.set_shared_memory_region(handle, [x], 3 + 2)
    inputs = [placed("x", "UINT8", size, "both", size, 2)]
    reply = client.infer("echo", inputs, outputs=[wanted("y", "both", size + 4, size + 7)])
    assert reply.get_output("y").shape == [size]
    assert reply.get_response().raw_output_contents == [b""]
    assert contents(handle, np.uint8, size + 2, 3 + size + 6).tobytes() == b"\0%s\0" % x.tobytes()
    status = client.get_system_shared_memory_status().regions["both"]
    assert (status.key, status.offset, status.byte_size) == (key, 3, 2 * size + 13)
    assert "system_shared_memory" in client.get_server_metadata().extensions


def test_mixes_shared_and_inline_tensors_on_a_stream(client, share):
    handle, _ = share(client, "r", 64)
    shm.set_shared_memory_region(handle, [np.array([1, -2], np.int8)])
    inputs = [placed("x0", "INT8", 2, "r", 2), tensor("x1", np.array([0.25]))]
    results = queue.Queue()
    client.start_stream(lambda result, error: results.put(error or result))
    chosen = [wanted("y1", "r", 8, 16), triton.InferRequestedOutput("y0")]
    client.async_stream_infer("pair", inputs, outputs=chosen)
    assert results.get(timeout=PATIENCE).as_numpy("y0").tolist() == [1, -2]
    assert contents(handle, np.float64, 1, 16).tolist() == [0.25]


def test_checks_shared_strings_as_it_does_others(client, share):
    handle, _ = share(client, "r", 64)
    shm.set_shared_memory_region(handle, [serialize_byte_tensor(np.array([b"ab", b"c"], object))])
    reply = client.infer("text", [placed("x0", "BYTES", 2, "r", 11)])
    assert reply.as_numpy("y0").tolist() == [b"ab", b"c"]
    assert "cut short" in refusal(client.infer, "text", [placed("x0", "BYTES", 2, "r", 10)])[1]


@pytest.mark.parametrize(
    ("count", "source", "sink", "code", "text"),
    [
        (8, ("r", 8, 2**24 - 7), None, "INVALID_ARGUMENT", "too few for 8 at offset 16777209"),
        (8, ("r", 8, 2**63 - 1), None, "INVALID_ARGUMENT", "too few for 8"),
        (8, ("r", 8, -1), None, "INVALID_ARGUMENT", "shared_memory_offset must be"),
        (8, ("r", 9), None, "INVALID_ARGUMENT", "needs 8 bytes, but the data has 9"),
        (8, ("other", 8), None, "INVALID_ARGUMENT", "no shared memory region 'other'"),
        (8, ("r", 8), ("r", 7), "INVALID_ARGUMENT", "output 'y': it has 8 bytes"),
        (8, ("r", 8), ("r", 8, 2**24), "INVALID_ARGUMENT", "too few for 8"),
        (2**24, ("r", 2**24), None, "RESOURCE_EXHAUSTED", "max_message, 8MiB"),
    ],
)
def test_checks_bounds_on_every_use(client, share, count, source, sink, code, text):
    share(client, "r", 2**24)
    inputs = [placed("x", "UINT8", count, *source)]
    refused = refusal(client.infer, "echo", inputs, outputs=sink and [wanted("y", *sink)])
    assert refused[0] == code
    assert text in refused[1]


def test_checks_each_registration(client, share):
    register = client.register_system_shared_memory
    _, key = share(client, "first", 16)
    assert refusal(register, "first", key, 16)[0] == "ALREADY_EXISTS"
    assert "has 16 bytes, too few for 17" in refusal(register, "b", key, 17)[1]
    assert "too few for 2 at offset" in refusal(register, "b", key, 2, 2**64 - 1)[1]
    assert "No such file" in refusal(register, "b", f"{key}-absent", 1)[1]
    assert "cannot open" in refusal(register, "b", f"../shm/{key}", 1)[1]
    assert "1 to 255 bytes" in refusal(register, "", key, 1)[1]
    register("second", f"/{key}", 16)
    register("third", key, 16)
    assert "max_regions is 3" in refusal(register, "fourth", key, 16)[1]
    client.unregister_system_shared_memory("second")
    register("fourth", key, 16)
    assert set(client.get_system_shared_memory_status().regions) == {"first", "third", "fourth"}
    assert refusal(client.get_system_shared_memory_status, "second")[0] == "NOT_FOUND"


def test_a_region_needs_its_size(server, client, share):
    share(client, "r", 16)
    sent = request("echo", x=np.zeros(1, np.uint8))
    sent.outputs.add(name="y").parameters["shared_memory_region"].string_param = "r"
    assert "needs shared_memory_byte_size" in failure(server.client.begin(sent))[1]


def test_a_region_may_go_or_shrink_while_it_is_in_use(scripted, share):
    server = scripted(shared_memory=True)
    held = server.hold()
    results = {"gone": queue.Queue(), "shrunk": queue.Queue()}
    with triton.InferenceServerClient(server.address) as client:
        regions = {name: share(client, name, 8192) for name in results}
        for name, box in results.items():
            client.async_infer(
                "scripted",
                [placed("x", "INT32", 1, name, 4)],
                lambda result, error, box=box: box.put(error),
                outputs=[wanted("y", name, 4, 4096)],
            )
        eventually(lambda: server.metric("queue_messages") == len(held) + 2)
        client.unregister_system_shared_memory("gone")
        path = f"/dev/shm/{regions['shrunk'][1]}"
        os.truncate(path, 0)
        server.release()
        assert results["gone"].get(timeout=PATIENCE) is None
        assert contents(regions["gone"][0], np.int32, 1, 4096).tolist() == [1]
        assert "has 0 bytes" in results["shrunk"].get(timeout=PATIENCE).message()
        again = [placed("x", "INT32", 1, "shrunk", 4)]
        assert "has 0 bytes" in refusal(client.infer, "scripted", again)[1]
        assert os.path.getsize(path) == 0
