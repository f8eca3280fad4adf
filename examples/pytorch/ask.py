"""Classifies a picture and compares sentences, through Triton's own client."""

import argparse
from pathlib import Path

import numpy as np
import tritonclient.grpc as triton
from export import EMBEDDER
from PIL import Image, ImageOps
from timm.data import ImageNetInfo
from transformers import AutoTokenizer
from tritonclient.utils import np_to_triton_dtype

SENTENCES = [
    "A cat sleeps on the sofa.",
    "The kitten is having a long nap on the couch in the living room.",
    "Interest rates rose.",
]


def infer(
    server: triton.InferenceServerClient, model: str, output: str, **arrays: np.ndarray
) -> np.ndarray:
    inputs = []
    for name, array in arrays.items():
        inputs.append(triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)))
        inputs[-1].set_data_from_numpy(array)
    return np.asarray(server.infer(model, inputs).as_numpy(output))


def classify(server: triton.InferenceServerClient, picture: Path) -> None:
    square = ImageOps.fit(Image.open(picture).convert("RGB"), (224, 224))
    logits = infer(server, "resnet18", "logits", image=np.asarray(square)[None])[0]
    odds = np.exp(logits - logits.max())
    classes = ImageNetInfo()
    for index in np.argsort(-logits)[:3]:
        print(f"{odds[index] / odds.sum():6.1%}  {classes.index_to_description(index)}")


def compare(server: triton.InferenceServerClient, sentences: list[str]) -> None:
    """Prints each sentence's likeness to the first."""
    tokenizer = AutoTokenizer.from_pretrained(EMBEDDER)
    tokens = tokenizer(
        sentences, padding=True, truncation=True, return_token_type_ids=False, return_tensors="np"
    )
    vectors = infer(server, "minilm", "embedding", **tokens)
    for sentence, vector in zip(sentences, vectors, strict=True):
        print(f"{vector @ vectors[0]:6.3f}  {sentence}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    parser.add_argument("--picture", type=Path)
    parser.add_argument("--target", default="127.0.0.1:8001")
    args = parser.parse_args()
    with triton.InferenceServerClient(args.target) as server:
        if args.picture:
            classify(server, args.picture)
        compare(server, args.sentences)


if __name__ == "__main__":
    main()
