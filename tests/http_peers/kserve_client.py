"""Run by the interpreter that has KServe, with the server's URL."""

import asyncio
import sys

import httpx
import numpy as np
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig
from kserve.protocol.infer_type import RequestedOutput


def request(binary):
    numbers = InferInput("x0", [2, 2], "FP32")
    numbers.set_data_from_numpy(np.array([[0.1, 2], [3, 4]], "f4"), binary_data=binary)
    words = InferInput("x1", [2], "BYTES", data=["a", "é"])
    outputs = [RequestedOutput("y0", {"binary_data": binary}), RequestedOutput("y1")]
    return InferRequest("pair", [numbers, words], request_id="7", request_outputs=outputs)


async def main(url):
    async with InferenceRESTClient(RESTConfig(protocol="v2")) as client:
        assert await client.is_server_live(url)
        assert await client.is_server_ready(url)
        assert await client.is_model_ready(url, "pair")
        assert not await client.is_model_ready(url, "nobody")
        for binary in [False, True]:
            reply = await client.infer(url, request(binary), model_name="pair")
            assert (reply.id, reply.model_name) == ("7", "pair")
            numbers, words = reply.outputs
            assert np.array_equal(numbers.as_numpy(), np.array([[0.1, 2], [3, 4]], "f4"))
            assert words.data == ["a", "é"]
        try:
            await client.infer(url, request(False), model_name="echo")
        except httpx.HTTPStatusError as error:
            print(error)


asyncio.run(main(sys.argv[1]))
