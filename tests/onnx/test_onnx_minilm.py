"""Hugging Face's ONNX export of all-MiniLM-L6-v2, against sentence-transformers."""

import numpy as np
import pytest
from onnx_host import DEVICE, outputs, request

sentence_transformers = pytest.importorskip("sentence_transformers")
huggingface_hub = pytest.importorskip("huggingface_hub")
pytestmark = pytest.mark.example

TEXTS = ["Hello.", "A cat sleeps on the sofa.", "", "Ça va? 你好", "Rain fell on the hills. " * 200]
DECLARED = {"rows_independent": True, "lengths": [16, 32, 64, 128]}


def minilm(file="model.onnx", **keys):
    path = huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}")
    return {"name": "m", "file": path, **keys}


@pytest.fixture(scope="module")
def library():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    return sentence_transformers.SentenceTransformer(name, device="cpu")


@pytest.mark.parametrize(
    "keys", [{}, {"max_batch": 8, "options": DECLARED}], ids=["bare", "joined"]
)
def test_embeddings_match_the_library_together_and_alone(host, library, keys):
    host.load(minilm(**keys))
    groups = [TEXTS, *([text] for text in TEXTS * 3)]
    sent = [
        dict(library.tokenizer(texts, padding=True, truncation=True, return_tensors="np"))
        for texts in groups
    ]
    calls = [host.client.begin(request("m", inputs)) for inputs in sent]
    for texts, inputs, call in zip(groups, sent, calls, strict=True):
        tokens = outputs(call.result())["last_hidden_state"]
        summed = (tokens * inputs["attention_mask"][..., None]).sum(1)
        found = summed / np.linalg.norm(summed, axis=1, keepdims=True)
        margin = 2e-3 if DEVICE == "cuda" else 1e-5
        np.testing.assert_allclose(found, library.encode(texts), atol=margin)
    assert not host.model_status()["eager_reason"]


def test_the_quantised_export_may_not_be_batched(host):
    refusal = host.refusal(minilm("model_quantized.onnx", options={"rows_independent": True}))
    assert "quantises all rows by one scale" in refusal
