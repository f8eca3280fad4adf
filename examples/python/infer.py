"""Calls the built-in model `score` through Triton's client: pip install 'tritonclient[grpc]'."""

import sys

import numpy as np
import tritonclient.grpc as triton


def rows(count: int) -> list[triton.InferInput]:
    x = triton.InferInput("x", [count, 512], "FP32")
    x.set_data_from_numpy(np.ones((count, 512), np.float32))
    return [x]


def show(result: triton.InferResult, error: Exception | None) -> None:
    print(error or f"streamed {result.get_response().id}: {result.as_numpy('y').shape}")


with triton.InferenceServerClient(sys.argv[1] if sys.argv[1:] else "127.0.0.1:8001") as server:
    reply = server.infer("score", rows(1))
    lane = reply.get_response().parameters["lane"].string_param
    print(f"lane {lane}: {reply.as_numpy('y')[0, :4]}")

    # Priority 2 asks for the second lane. Replies come as they are ready, so each has an id.
    server.start_stream(show)
    server.async_stream_infer("score", rows(1024), request_id="heavy", priority=2)
    server.async_stream_infer("score", rows(1), request_id="cheap")
    server.async_stream_infer("score", rows(2), request_id="cheap too")
    server.stop_stream()
