"""The mean of each text's token vectors, scaled to unit length."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class Model:
    inputs = {"last_hidden_state": ("FP32", [-1, -1, 384]), "attention_mask": ("INT64", [-1, -1])}
    outputs = {"embedding": ("FP32", [-1, 384])}

    def __call__(
        self, last_hidden_state: NDArray[np.float32], attention_mask: NDArray[np.int64]
    ) -> dict[str, Any]:
        summed = (last_hidden_state * attention_mask[..., None]).sum(axis=1)
        return {"embedding": summed / np.linalg.norm(summed, axis=1, keepdims=True)}
