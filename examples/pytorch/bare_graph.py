"""Times the CUDA graph of the benchmark's ResNet-18 with no server, to compare with compute_us."""

import argparse
import statistics
from collections.abc import Callable
from pathlib import Path

import torch


def graph_microseconds(model: Callable[[torch.Tensor], object]) -> float:
    """The median device time of one replay, started on an idle GPU as a message's is."""
    image = torch.randn(1, 3, 224, 224, dtype=torch.float16, device="cuda")
    for _ in range(5):
        model(image)
    # The events are nodes of the graph, so the time leaves out the launch.
    start, end = (torch.cuda.Event(enable_timing=True, external=True) for _ in range(2))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        start.record()
        model(image)
        end.record()
    times = []
    for _ in range(1000):
        graph.replay()
        torch.cuda.synchronize()
        times.append(1000 * float(start.elapsed_time(end)))
    return statistics.median(times)


def load_package(file: Path) -> Callable[[torch.Tensor], object]:
    """As the handler does: one runner, single-threaded. aoti_load_package is slow to start."""
    loader = torch._C._aoti.AOTIModelPackageLoader(str(file), "model", True, 1, -1)
    return lambda image: loader.run([image])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="resnet18.pt2 or resnet18.pt, from bench_models.py")
    file = parser.parse_args().file
    model = load_package(file) if file.suffix == ".pt2" else torch.jit.load(str(file))
    # The handler runs TorchScript without its optimiser too.
    with torch.no_grad(), torch.jit.optimized_execution(False):
        print(f"{file.name}: {graph_microseconds(model):.1f} us")


if __name__ == "__main__":
    main()
