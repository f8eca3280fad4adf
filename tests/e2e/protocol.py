"""An Open Inference Protocol client that shares no code with Laneway's own."""

import os
import queue
from pathlib import Path

import grpc
import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

BUILD = Path(os.environ.get("LANEWAY_BUILD_DIR", Path(__file__).parents[2] / "build")).resolve()
PATIENCE = 120  # Seconds. It only bounds a test that has already failed.

TYPES = {
    "BOOL": np.bool_,
    "UINT8": np.uint8,
    "UINT16": np.uint16,
    "UINT32": np.uint32,
    "UINT64": np.uint64,
    "INT8": np.int8,
    "INT16": np.int16,
    "INT32": np.int32,
    "INT64": np.int64,
    "FP16": np.float16,
    "FP32": np.float32,
    "FP64": np.float64,
}

# A pool of its own, since tritonclient puts the same names in the default one.
_pool = descriptor_pool.DescriptorPool()
for _name in ["inference", "health", "reflection"]:
    _bytes = (BUILD / f"generated/proto/{_name}.desc").read_bytes()
    _pool.Add(descriptor_pb2.FileDescriptorSet.FromString(_bytes).file[0])


def message(name, package="inference"):
    return message_factory.GetMessageClass(_pool.FindMessageTypeByName(f"{package}.{name}"))


def request(model, *, priority=None, timeout_us=None, **inputs):
    made = message("ModelInferRequest")(model_name=model)
    for name, array in inputs.items():
        datatype = next(key for key, value in TYPES.items() if array.dtype == value)
        made.inputs.add(name=name, datatype=datatype, shape=array.shape)
        made.raw_input_contents.append(array.tobytes())
    if priority is not None:
        made.parameters["priority"].uint64_param = priority
    if timeout_us is not None:
        made.parameters["timeout"].int64_param = timeout_us
    return made


def ints(model, *values, **options):
    return request(model, x=np.array(values, np.int32), **options)


def outputs(reply):
    return {
        tensor.name: np.frombuffer(raw, TYPES[tensor.datatype]).reshape(tensor.shape)
        for tensor, raw in zip(reply.outputs, reply.raw_output_contents, strict=True)
    }


def lane_of(reply):
    return reply.parameters["lane"].string_param


def failure(future):
    """The name of the status that a call failed with, and its text."""
    error = future.exception(PATIENCE)
    assert error is not None, "the call succeeded"
    return error.code().name, error.details()


class Stream:
    """One ModelStreamInfer call."""

    def __init__(self, channel, headers):
        self.outbox = queue.Queue()
        method = channel.stream_stream(
            "/inference.GRPCInferenceService/ModelStreamInfer",
            response_deserializer=message("ModelStreamInferResponse").FromString,
        )
        self.call = method(iter(self.outbox.get, None), timeout=PATIENCE, metadata=headers)

    def send(self, sent, name=""):
        if not isinstance(sent, bytes):
            sent.id = name
            sent = sent.SerializeToString()
        self.outbox.put(sent)

    def close(self):
        self.outbox.put(None)

    def __iter__(self):
        return self

    def __next__(self):
        return next(self.call)


class Client:
    def __init__(self, address, *more_options):
        options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
        options += [("grpc.use_local_subchannel_pool", 1), *more_options]
        self.channel = grpc.insecure_channel(address, options)

    def begin(self, sent, rpc="ModelInfer", deadline=PATIENCE, headers=None):
        method = self.channel.unary_unary(
            f"/inference.GRPCInferenceService/{rpc}",
            response_deserializer=message(f"{rpc}Response").FromString,
        )
        wire = sent if isinstance(sent, bytes) else sent.SerializeToString()
        return method.future(wire, timeout=deadline, metadata=headers)

    def infer(self, sent, **options):
        return self.begin(sent, **options).result()

    def stream(self, headers=None):
        return Stream(self.channel, headers)

    def ask(self, rpc, **fields):
        return self.begin(message(f"{rpc}Request")(**fields), rpc)
