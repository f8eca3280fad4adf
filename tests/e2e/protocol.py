"""An Open Inference Protocol client that shares no code with Laneway's own."""

import os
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

_pool = descriptor_pool.DescriptorPool()
_files = descriptor_pb2.FileDescriptorSet.FromString(
    (BUILD / "generated/proto/inference.desc").read_bytes()
)
_pool.Add(_files.file[0])


def message(name):
    return message_factory.GetMessageClass(_pool.FindMessageTypeByName(f"inference.{name}"))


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


class Client:
    def __init__(self, address):
        options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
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

    def ask(self, rpc, **fields):
        return self.begin(message(f"{rpc}Request")(**fields), rpc)
