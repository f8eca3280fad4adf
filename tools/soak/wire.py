"""The protocol's messages, from the descriptors that a build leaves."""

import itertools
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from .ledger import Ledger
from .models import Question

SERVICE = "/inference.GRPCInferenceService/"
DATATYPES = {"B": "UINT8", "i": "INT32", "f": "FP32"}


class Messages:
    def __init__(self, build: Path) -> None:
        descriptors = (build / "generated/proto/inference.desc").read_bytes()
        pool = descriptor_pool.DescriptorPool()
        pool.Add(descriptor_pb2.FileDescriptorSet.FromString(descriptors).file[0])
        classes: list[Any] = [
            message_factory.GetMessageClass(pool.FindMessageTypeByName(f"inference.Model{name}"))
            for name in ["InferRequest", "InferResponse", "StreamInferResponse"]
        ]
        self.request, self.reply, self.streamed_reply = classes


class Encoder(Messages):
    def __init__(self, build: Path, ledger: Ledger) -> None:
        super().__init__(build)
        self._numbers = map(str, itertools.count())
        self._ledger = ledger

    def number(self, question: Question) -> str:
        """Numbers a message, and counts it as sent."""
        self._ledger.sent[question.model] += 1
        return next(self._numbers)

    def encode(self, question: Question) -> tuple[str, bytes]:
        number = self.number(question)
        request = self.request(model_name=question.model, id=number)
        datatype = DATATYPES[question.tensor.dtype.char]
        request.inputs.add(name=question.name, datatype=datatype, shape=question.tensor.shape)
        request.raw_input_contents.append(question.tensor.tobytes())
        return number, request.SerializeToString()
