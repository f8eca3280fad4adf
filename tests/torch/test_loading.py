"""Files and configurations that the handler refuses, each with its cause."""

import networks as n
import pytest
import torch
from checks import refusal
from networks import fp32

X, Y = fp32("x", -1, 4), fp32("y", -1, 4)


def truncated(file):
    torch.jit.script(n.Centrer()).save(file)
    file.write_bytes(file.read_bytes()[:-100])


def uncompiled(file):
    torch.export.save(torch.export.export(n.Centrer(), (torch.zeros(2, 4),)), file)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (truncated, "it is corrupt"),
        (lambda file: torch.save(n.Convolver().state_dict(), file), "it is a state_dict"),
        pytest.param(uncompiled, "torch.export.save must be compiled", marks=pytest.mark.aoti),
    ],
    ids=["truncated", "state_dict", "uncompiled"],
)
def test_a_file_is_named_for_what_it_is(tmp_path, write, cause):
    file = tmp_path / "model.pt2"
    write(file)
    assert cause in refusal(tmp_path, n.entry("model", file, X, Y))


@pytest.mark.parametrize(
    ("kind", "inputs", "outputs", "options", "cause"),
    [
        (n.Centrer, X, fp32("y", -1, 5), {}, "Float [-1,5], and the model returns Float [2,4]"),
        (n.Centrer, X, {"y": ("INT32", -1, 4)}, {}, "declared as Int [-1,4]"),
        (n.Centrer, X, Y, {"rows_independent": True}, "rows_independent: joining rows changes"),
        (n.Peak, fp32("x", -1, -1), fp32("y", -1), {"lengths": [8]}, "lengths: padding changes"),
        (n.Embedder, n.TEXT, Y, {}, "the model returns: tokens, pooled"),
        (n.Centrer, X, Y, {"batches": [4, 0]}, "options.batches: must be a list of sizes"),
    ],
    ids=["shape", "type", "rows", "padding", "key", "list"],
)
def test_a_false_declaration_is_refused(tmp_path, kind, inputs, outputs, options, cause):
    assert cause in refusal(tmp_path, n.scripted(tmp_path, kind, inputs, outputs, options=options))
