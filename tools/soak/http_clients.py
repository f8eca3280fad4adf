"""Clients of the HTTP port: some wait for every answer, and some stall or vanish."""

import asyncio
import json
import re
from types import SimpleNamespace

import numpy as np

from .client_group import ClientGroup
from .models import FLOOD, UNRULY, Question
from .server import PATIENCE
from .wire import DATATYPES

CODES = {500: "INTERNAL", 503: "UNAVAILABLE"}
MAX_JSON_ELEMENTS = 400_000  # Python would take too long over more.


class HttpClients(ClientGroup):
    """Each public coroutine is one short episode, to be repeated."""

    def _encode(self, question: Question) -> tuple[str, bytes]:
        """Its tensors go as JSON or as bytes, at random."""
        number, x = self._encoder.number(question), question.tensor
        tensor: dict[str, object] = {
            "name": question.name,
            "datatype": DATATYPES[x.dtype.char],
            "shape": x.shape,
        }
        binary = x.size > MAX_JSON_ELEMENTS or self._chance.random() < 0.5
        if binary:
            tensor["parameters"] = {"binary_data_size": x.nbytes}
        else:
            tensor["data"] = x.ravel().tolist()
        fields = {"id": number, "inputs": [tensor], "parameters": {"binary_data_output": binary}}
        text = json.dumps(fields).encode()
        body = text + x.tobytes() if binary else text
        head = (
            f"POST /v2/models/{question.model}/infer HTTP/1.1\r\nContent-Length: {len(body)}\r\n"
            f"Inference-Header-Content-Length: {len(text)}\r\n\r\n"
        )
        return number, head.encode() + body

    async def _hear(self, reader: asyncio.StreamReader, question: Question, number: str) -> None:
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        lengths = {
            name: int(size) for name, size in re.findall(r"(\S*)Content-Length: (\d+)", head)
        }
        body = await reader.readexactly(lengths[""])
        split = lengths.get("Inference-Header-", len(body))
        fields, status = json.loads(body[:split]), int(head.split()[1])
        if status != 200:
            code = CODES.get(status, str(status))
            self._ledger.check_failure(question, number, code, fields["error"])
            return
        first = fields["outputs"][0]
        raw = np.array(first["data"], question.tensor.dtype) if "data" in first else body[split:]
        reply = SimpleNamespace(
            id=fields["id"],
            model_name=fields["model_name"],
            outputs=[SimpleNamespace(**each) for each in fields["outputs"]],
            raw_output_contents=[bytes(raw)],
        )
        self._ledger.check(question, number, reply)

    async def _ask(self, questions: list[Question]) -> None:
        """In turn, on one connection."""
        reader, writer = await asyncio.open_connection(*self._address.split(":"))
        try:
            async with asyncio.timeout(PATIENCE):
                for question in questions:
                    number, wire = self._encode(question)
                    writer.write(wire)
                    await self._hear(reader, question, number)
                writer.write_eof()
                if await reader.read():
                    self._ledger.fault("answered twice", f"message {number}, over HTTP")
        except (EOFError, OSError) as error:
            self._ledger.fault("lost", f"a message over HTTP: {error!r}")
        writer.close()
        self._ledger.events["messages over HTTP"] += len(questions)

    async def cheap(self) -> None:
        await self._ask([self._questions.cheap() for _ in range(10)])
        await asyncio.sleep(self._chance.uniform(0, 0.1))

    async def heavy(self) -> None:
        await self._ask([self._questions.heavy(), self._questions.cheap()])
        await asyncio.sleep(self._chance.uniform(0, 0.4))

    async def flood(self) -> None:
        """More connections at once than the bulk lane holds messages."""
        await asyncio.gather(*(self._ask([self._questions.layers(FLOOD, 30)]) for _ in range(80)))
        await asyncio.sleep(self._chance.uniform(4, 12))

    async def leave(self) -> None:
        """Goes at any point of its request, or of a reply that it does not read."""
        questions = self._questions
        wire = self._encode(self._chance.choice([questions.cheap, questions.heavy])(UNRULY))[1]
        _, writer = await asyncio.open_connection(*self._address.split(":"), limit=1)
        whole = self._chance.random() < 0.7
        writer.write(wire if whole else wire[: self._chance.randrange(len(wire))])
        await asyncio.sleep(self._chance.choice([0, 0.001, 0.01, 1]))
        writer.transport.abort()
        self._ledger.events["HTTP clients that left"] += 1
        await asyncio.sleep(0.05)
