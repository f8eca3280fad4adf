"""Trains on made-up data for ever, and prints each step's loss. It knows nothing of Laneway."""

import argparse
import itertools
from collections.abc import Callable

import torch
from torch import Tensor, nn


def resnet50() -> tuple[nn.Module, Callable[[], Tensor]]:
    import torchvision

    model = torchvision.models.resnet50().to(memory_format=torch.channels_last)
    pictures = torch.randn(256, 224, 224, 3).permute(0, 3, 1, 2)
    labels = torch.randint(1000, (256,))
    return model, lambda: nn.functional.cross_entropy(model(pictures), labels)


def gpt2() -> tuple[nn.Module, Callable[[], Tensor]]:
    import transformers

    model = transformers.GPT2LMHeadModel(transformers.GPT2Config())
    tokens = torch.randint(model.config.vocab_size, (16, 1024))
    return model, lambda: model(input_ids=tokens, labels=tokens).loss


MODELS = {"resnet50": resnet50, "gpt2": gpt2}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("--steps", type=int, help="stop after this many")
    parser.add_argument("--deterministic", action="store_true", help="the same losses in each run")
    args = parser.parse_args()
    torch.use_deterministic_algorithms(args.deterministic)
    torch.manual_seed(0)
    torch.set_default_device("cuda")
    model, compute_loss = MODELS[args.model]()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    for _ in itertools.islice(itertools.count(), args.steps):
        optimizer.zero_grad()
        with torch.autocast("cuda", dtype=torch.bfloat16):
            loss = compute_loss()
        loss.backward()
        optimizer.step()
        print(loss.item(), flush=True)


if __name__ == "__main__":
    main()
