"""Times `score` over gRPC, over HTTP with binary tensors, and that beside large bodies of JSON.

Run it as `python -m tools.peers.rest.tensors`. One server takes the cases in turn, for several
rounds, and each case's latencies are pooled. It prints a Markdown table.
"""

import argparse
import contextlib
import json
import statistics
import sys
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from tools.peers.rest import common, traffic
from tools.peers.rest.connections import Grpc, Http
from tools.soak.wire import Messages

FEATURES = 512
BODY_BYTES = 16 << 20
X, Y = ([{"name": name, "type": "FP32", "shape": [-1, FEATURES]}] for name in "xy")
MODELS = {
    "score": {"name": "score", "lane": "fast"},
    "dense": {"name": "dense", "lane": "bulk"},
    "echo": {"name": "echo", "lane": "bulk", "inputs": X, "outputs": Y},
}


@dataclass
class Case:
    name: str
    client: traffic.Client
    over: "Case | None" = None  # What its ratios are to.
    beside: str | None = None  # The model that takes the large bodies.
    rounds: list[traffic.Samples] = field(default_factory=list)
    loads: list[traffic.Load] = field(default_factory=list)

    def percentile(self, rank: float) -> float:
        pooled = [micros for each in self.rounds for micros in each.micros]
        return traffic.Samples(pooled).percentile(rank)

    @property
    def errors(self) -> int:
        return sum(each.errors for each in self.rounds) + sum(each.errors for each in self.loads)

    def row(self) -> list[object]:
        ranks, over = [50, 99], self.over
        rates = [each.per_second for each in self.loads]
        return [
            self.name,
            *(f"{self.percentile(rank):.0f}" for rank in ranks),
            over.name if over else "",
            *(f"{self.percentile(r) / over.percentile(r):.2f}" if over else "" for r in ranks),
            ", ".join(f"{each.percentile(99):.0f}" for each in self.rounds),
            f"{statistics.mean(rates):.1f}" if rates else "",
            self.errors,
        ]


def infer_body(rows: int, tensor: dict[str, object], **fields: object) -> bytes:
    x = {"name": "x", "datatype": "FP32", "shape": [rows, FEATURES], **tensor}
    return json.dumps({"inputs": [x], **fields}).encode()


def large_body(x: NDArray[np.float32]) -> bytes:
    """Numbers as Python's clients spell them. The reply is JSON too."""
    row = x.ravel().tolist()
    rows = BODY_BYTES // len(json.dumps(row))
    return infer_body(rows, {"data": row * rows})


def cheap_clients(
    args: argparse.Namespace, grpc: str, http: str, x: NDArray[np.float32]
) -> tuple[traffic.Client, traffic.Client]:
    """Every reply over both ports must be close to the first one that is checked."""
    messages = Messages(args.build)
    answers: list[NDArray[np.float32]] = []

    def is_right(raw: bytes) -> bool:
        y = np.frombuffer(raw, np.float32)
        if not answers:
            answers.append(y)
        return bool(np.abs(y - answers[0]).max() < 1e-3)

    request = messages.request(model_name="score", raw_input_contents=[x.tobytes()])
    request.inputs.add(name="x", datatype="FP32", shape=x.shape)
    binary = {"parameters": {"binary_data_size": x.nbytes}}
    text = infer_body(1, dict(binary), parameters={"binary_data_output": True})
    headers: dict[str, object] = {"Inference-Header-Content-Length": len(text)}
    return (
        traffic.Client(
            lambda: Grpc(grpc, request.SerializeToString()),
            lambda reply: is_right(messages.reply.FromString(reply).raw_output_contents[0]),
        ),
        traffic.Client(
            lambda: Http(http, "/v2/models/score/infer", text + x.tobytes(), headers),
            lambda reply: is_right(reply[-x.nbytes :]),
        ),
    )


def measure(args: argparse.Namespace, grpc: str, http: str) -> list[Case]:
    x = np.random.default_rng(0).standard_normal((1, FEATURES), np.float32)
    body = large_body(x)
    by_grpc, by_http = cheap_clients(args, grpc, http, x)
    baseline = Case("gRPC", by_grpc)
    idle = Case("HTTP", by_http, baseline)
    cases = [baseline, idle]
    cases += [Case(f"HTTP, beside JSON for `{name}`", by_http, idle, name) for name in args.beside]
    with contextlib.closing(by_grpc), contextlib.closing(by_http):
        for seed in range(args.rounds):
            for case in cases:
                with contextlib.ExitStack() as stack:
                    if case.beside:
                        path = f"/v2/models/{case.beside}/infer"
                        load = traffic.back_to_back(http, path, body, b"}", args.connections)
                        case.loads.append(stack.enter_context(load))
                    case.rounds.append(case.client.latencies(args.rate, args.seconds, seed))
    return cases


def main() -> None:
    parser = common.parser_with(__doc__)
    add = parser.add_argument
    add("--beside", nargs="*", choices=MODELS, default=["echo", "score"], help="the bodies' models")
    add("--connections", type=int, default=2, help="that send large bodies")
    add("--rate", type=float, default=2000, help="cheap messages a second")
    add("--seconds", type=float, default=1.5, help="of each case in each round")
    add("--rounds", type=int, default=3)
    args = parser.parse_args()
    models = [model for name, model in MODELS.items() if name in ["score", *args.beside]]
    with common.laneway(args, {"models": models}) as (grpc, http):
        cases = measure(args, grpc, http)
    heading = ["`score` over", "p50 µs", "p99 µs", "Against", "p50 ratio", "p99 ratio"]
    heading += ["Each round's p99", "Bodies a second", "Errors"]
    common.print_table(heading, [case.row() for case in cases])
    if any(case.errors for case in cases):
        sys.exit("Some replies were failures, or were wrong.")


if __name__ == "__main__":
    main()
