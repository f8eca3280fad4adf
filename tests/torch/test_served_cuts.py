"""The shared worker cuts the long operators of a model that runs eagerly."""

import networks as n
import numpy as np
from checks import answer, config, needs_gpu
from networks import fp32
from servers import Server
from torch import Tensor, nn

SIDE = 4096


class Gram(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        square = x.repeat(1, x.shape[0])
        return (square @ square.T).sum(0)


@needs_gpu
def test_a_long_product_is_cut_and_counted(tmp_path):
    tensors = fp32("x", SIDE, 1), fp32("y", SIDE)
    settings = config(n.scripted(tmp_path, Gram, *tensors, lane="bulk", options={"graphs": False}))
    settings["lanes"][0]["p99_target"] = "600us"
    x = np.random.default_rng(0).integers(2, size=(SIDE, 1)).astype(np.float32)
    with Server(tmp_path, settings | {"standby": "off"}) as server:
        for _ in range(20):
            np.testing.assert_array_equal(
                answer(server, "gram", x=x)["y"], SIDE * x.sum() * x[:, 0]
            )
        assert server.metric("cut_operators_total", model="gram") > 0
