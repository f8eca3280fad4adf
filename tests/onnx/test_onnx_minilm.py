"""Hugging Face's ONNX export of all-MiniLM-L6-v2, against sentence-transformers."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from onnx_host import DEVICE, config, outputs, request
from servers import Server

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


def test_the_pipeline_example_turns_text_into_the_librarys_embeddings(tmp_path, library):
    example = Path(__file__).parents[2] / "examples/pipeline"
    folder = shutil.copytree(example, tmp_path / "example", ignore=shutil.ignore_patterns("onnx"))
    (folder / "onnx").mkdir()
    (folder / "onnx/model.onnx").symlink_to(minilm()["file"])
    models = yaml.safe_load((folder / "laneway.yaml").read_text())["models"]
    for model in models:
        if model.get("file", "").endswith(".py"):
            model["python"] = sys.executable
    with Server(folder, config(*models)) as server:
        groups = [TEXTS, *([text] for text in TEXTS * 3)]
        calls = [
            server.client.begin(request("embed", {"text": np.array(texts, object)}))
            for texts in groups
        ]
        for texts, call in zip(groups, calls, strict=True):
            found = outputs(call.result())["embedding"]
            margin = 2e-3 if DEVICE == "cuda" else 1e-5
            np.testing.assert_allclose(found, library.encode(texts), atol=margin)


def test_the_quantised_export_may_not_be_batched(host):
    refusal = host.refusal(minilm("model_quantized.onnx", options={"rows_independent": True}))
    assert "quantises all rows by one scale" in refusal
