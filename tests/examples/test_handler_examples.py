"""Each example handler, served from its own laneway.yaml."""

import numpy as np
import pytest
from projects import build_example, has_gpu, run, without
from protocol import failure, outputs, request
from servers import FREE_PORTS, Server, laneway

pytestmark = pytest.mark.usefixtures("installed_server")
needs_gpu = pytest.mark.skipif(not has_gpu(), reason="there is no GPU")


@pytest.fixture(scope="module")
def histogram(prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    return build_example("histogram", prefix, folder, *without("CUDAToolkit"))


@pytest.fixture(scope="module")
def saxpy(cuda_prefix, tmp_path_factory):
    return build_example("saxpy", cuda_prefix, tmp_path_factory.mktemp("example"))


@pytest.fixture(scope="module")
def sort(cuda_prefix, tmp_path_factory):
    return build_example("sort", cuda_prefix, tmp_path_factory.mktemp("example"))


def serve(example, *flags):
    return Server(example, None, "--config", example / "laneway.yaml", *flags)


def refusal(example, device):
    result = laneway("serve", "--config", example / "laneway.yaml", "--device", device, *FREE_PORTS)
    assert result.returncode == 1
    return result.stderr


def test_histogram_counts_as_numpy_does(histogram):
    random = np.random.default_rng(1)
    with serve(histogram) as server:
        for count in [100_000, 1, 0]:
            data = random.integers(0, 256, count, np.uint8)
            counts = outputs(server.client.infer(request("histogram", data=data)))["counts"]
            np.testing.assert_array_equal(counts, np.histogram(data, 16, (0, 256))[0])


@needs_gpu
def test_histogram_refuses_the_gpu(histogram, cuda_prefix):
    assert "runs only on the CPU" in refusal(histogram, "cuda")


@pytest.mark.parametrize("name", ["saxpy", "sort"])
def test_a_cuda_handler_builds_and_refuses_the_cpu(name, request):
    example = request.getfixturevalue(name)
    assert "runs only on a GPU" in refusal(example, "cpu")
    assert " T laneway_handler\n" in run("nm", "-D", example / f"build/lib{name}.so")


@needs_gpu
@pytest.mark.parametrize("isolation", ["clamp", "auto"])
def test_saxpy_matches_numpy_alone_batched_and_padded(saxpy, isolation):
    random = np.random.default_rng(2)
    # 5,000 rows are more than any graph holds, and more tiles than a clamped grid has blocks.
    pairs = [random.standard_normal((2, rows, 256), np.float32) for rows in [5000, 1, 3, 64] * 4]
    with serve(saxpy, "--isolation", isolation) as server:
        calls = [server.client.begin(request("saxpy", x=x, y=y)) for x, y in pairs]
        for (x, y), call in zip(pairs, calls, strict=True):
            np.testing.assert_allclose(outputs(call.result())["z"], 2.5 * x + y, atol=1e-5)
        uneven = request("saxpy", x=pairs[1][0], y=pairs[2][0])
        assert failure(server.client.begin(uneven))[0] == "INVALID_ARGUMENT"
        assert server.status()["models"][0]["graphs"] > 0


@needs_gpu
@pytest.mark.parametrize("isolation", ["priority", "auto"])
def test_sort_matches_numpy(sort, isolation):
    random = np.random.default_rng(3)
    sizes = [(3_000_000, 2**30), (3_000_000, 50), (10_000, 3000), (7, 2), (1, 5), (0, 1)]
    arrays = [random.integers(-spread, spread, count, np.int32) for count, spread in sizes]
    with serve(sort, "--isolation", isolation) as server:
        calls = [server.client.begin(request("sort", values=values)) for values in arrays]
        for values, call in zip(arrays, calls, strict=True):
            reply = outputs(call.result())
            np.testing.assert_array_equal(reply["sorted"], np.sort(values))
            np.testing.assert_array_equal(reply["unique"], np.unique(values))
