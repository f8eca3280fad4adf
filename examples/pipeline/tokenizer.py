"""Texts in, the token ids of all-MiniLM-L6-v2 out."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from tokenizers import Tokenizer

MAX_TOKENS = 256  # Where sentence-transformers cuts a text for this model.


class Model:
    inputs = {"text": ("BYTES", [-1])}
    outputs = {
        "input_ids": ("INT64", [-1, -1]),
        "attention_mask": ("INT64", [-1, -1]),
        "token_type_ids": ("INT64", [-1, -1]),
    }

    def __init__(self, options: dict[str, str]) -> None:
        self.tokenizer = Tokenizer.from_pretrained("Xenova/all-MiniLM-L6-v2")
        self.tokenizer.enable_truncation(MAX_TOKENS)
        self.tokenizer.enable_padding()  # To the longest text of a message.

    def __call__(self, text: Iterable[bytes]) -> dict[str, Any]:
        encoded = self.tokenizer.encode_batch([each.decode() for each in text])
        if not encoded:
            raise ValueError("the message has no texts")
        return {
            "input_ids": np.array([each.ids for each in encoded]),
            "attention_mask": np.array([each.attention_mask for each in encoded]),
            "token_type_ids": np.array([each.type_ids for each in encoded]),
        }
