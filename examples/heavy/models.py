"""Makes a cheap model and two heavy ones, with seeded weights, and FOLDER/bench.yaml to serve them.

Nothing is declared about the heavy ones. Each takes 48 numbers, which it adds to a fixed input of
its real size, so that the benchmark measures the GPU and not the network.
"""

import argparse
import json
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional


class Layer(nn.Module):
    def __init__(self, width: int, heads: int, causal: bool = False) -> None:
        super().__init__()
        self.heads, self.causal = heads, causal
        self.split = nn.Linear(width, 3 * width)
        self.join = nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.first, self.second = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        parts = self.split(x).unflatten(2, (3, self.heads, -1)).transpose(1, 3).unbind(2)
        mixed = functional.scaled_dot_product_attention(*parts, is_causal=self.causal)
        x = self.first(x + self.join(mixed.transpose(1, 2).flatten(2)))
        return self.second(x + self.feed(x))


class Classifier(nn.Module):
    """The shape of DistilBERT."""

    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(30522, 768)
        self.layers = nn.Sequential(*[Layer(768, 12) for _ in range(6)])
        self.head = nn.Sequential(nn.Linear(768, 768), nn.ReLU(), nn.Linear(768, 16))

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.layers(self.words(x))[:, 0]).float()


class Transformer(nn.Module):
    """One layer stands for all, which keeps the file small and the work the same."""

    def __init__(self, layer: Layer, depth: int, sequences: int, tokens: int) -> None:
        super().__init__()
        width = layer.join.in_features
        self.project = nn.Linear(48, width)
        self.tokens = nn.Parameter(torch.randn(sequences, tokens, width))
        self.layer, self.depth = layer, depth

    def forward(self, x: Tensor) -> Tensor:
        x = self.tokens + self.project(x.type_as(self.tokens))
        for _ in range(self.depth):
            x = self.layer(x)
        return x[..., :16].float().mean((0, 1))[None]


def save(folder: Path, name: str, model: nn.Module, example: Tensor, **keys: object) -> str:
    """Returns the model's line in the configuration."""
    with torch.no_grad():
        traced = torch.jit.trace(model.half().eval(), example, check_trace=False)
    torch.jit.freeze(traced).save(str(folder / f"{name}.pt"))
    datatype = "FP32" if example.is_floating_point() else "INT64"
    entry = {
        "name": name,
        "file": f"{name}.pt",
        "inputs": [{"name": "x", "type": datatype, "shape": example.shape}],
        "outputs": [{"name": "y", "type": "FP32", "shape": [1, 16]}],
    }
    return f"  - {json.dumps(entry | keys)}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    with torch.device("cuda"):
        words, numbers = torch.randint(30522, (1, 64)), torch.randn(1, 48)
        vision = Transformer(Layer(1024, 16), depth=24, sequences=64, tokens=197)  # ViT-L/16
        prompt = Transformer(Layer(4096, 32, causal=True), depth=8, sequences=1, tokens=8192)
        lines = [
            save(folder, "distilbert", Classifier(), words, lane="fast"),
            save(folder, "eager", vision, numbers, lane="bulk", options={"graphs": False}),
            save(folder, "prompt", prompt, numbers, lane="bulk"),
        ]
    (folder / "bench.yaml").write_text("".join(["models:\n", *lines]))


if __name__ == "__main__":
    main()
