"""A Python model that returns x as y."""

from typing import Any, ClassVar


class Model:
    inputs: ClassVar = {"x": ("FP32", [-1, 512])}
    outputs: ClassVar = {"y": ("FP32", [-1, 512])}

    def __call__(self, x: object) -> dict[str, Any]:
        return {"y": x}
