"""Run under `laneway run --lane`. For each case that it reads, it compares the results of long
operators in pieces with their whole results, and prints "same" or what differs."""

import ctypes
import sys
import traceback

import torch
from torch.nn import functional as f
from torch.nn.attention import SDPBackend, sdpa_kernel

BF16, FP16, FP32 = torch.bfloat16, torch.float16, torch.float32
# A piece may get a kernel that adds in another order. That shows where a result is as wide as its
# sums.
ROUNDING = {FP32: 2e-3, torch.float64: 1e-13}


def random(*shape, dtype=BF16):
    return torch.randn(shape, dtype=dtype, device="cuda")


def pictures(*shape, dtype=BF16):
    return random(*shape, dtype=dtype).contiguous(memory_format=torch.channels_last)


def with_gradients(function):
    def run(*inputs):
        leaves = [each.detach().requires_grad_() for each in inputs]
        result = function(*leaves)
        generator = torch.Generator("cuda").manual_seed(0)
        gradient = torch.empty_like(result).normal_(generator=generator)
        return result.detach(), *torch.autograd.grad(result, leaves, gradient)

    return run


def attention(backend, **options):
    def run(*inputs):
        with sdpa_kernel(backend):
            return f.scaled_dot_product_attention(*(x.transpose(1, 2) for x in inputs), **options)

    return with_gradients(run)


def heads(sequences, tokens, queries, keys):
    return [random(sequences, tokens, count, 128) for count in (queries, keys, keys)]


def masked_attention(backend):
    def run(query, key, value, bias):
        with sdpa_kernel(backend):
            inputs = (x.transpose(1, 2) for x in (query, key, value))
            return f.scaled_dot_product_attention(*inputs, bias)

    return run


FLASH, CUDNN, EFFICIENT = (
    SDPBackend.FLASH_ATTENTION,
    SDPBackend.CUDNN_ATTENTION,
    SDPBackend.EFFICIENT_ATTENTION,
)


def batch_norm(x, weight, bias):
    """Gives the running statistics too."""
    mean, variance = torch.zeros_like(bias), torch.ones_like(bias)

    def normalise(*leaves):
        return torch.native_batch_norm(*leaves, mean, variance, True, 0.1, 1e-5)[0]

    return *with_gradients(normalise)(x, weight, bias), mean, variance


def to_normalise(x):
    """Later images are brighter, so that the pieces' means differ."""
    x += torch.linspace(0, 4, len(x), device="cuda", dtype=x.dtype)[:, None, None, None]
    return x, random(x.shape[1], dtype=FP32), random(x.shape[1], dtype=FP32)


CASES = {
    "product": (with_gradients(torch.mm), lambda: (random(9000, 4104), random(4104, 8200))),
    "fp32 product": (
        with_gradients(torch.mm),
        lambda: (random(5001, 3001, dtype=FP32), random(3001, 2003, dtype=FP32)),
    ),
    "fp64 product": (
        torch.mm,
        lambda: (random(4100, 4100, dtype=torch.float64), random(4100, 5000, dtype=torch.float64)),
    ),
    "odd product": (with_gradients(f.linear), lambda: (random(8192, 768), random(50257, 768))),
    "product and sum": (
        lambda c, a, b: torch.addmm(c, a, b, beta=0.5, alpha=2),
        lambda: (random(8192, 4096), random(8192, 8192), random(8192, 4096)),
    ),
    "layer with a bias": (
        f.linear,
        lambda: (
            random(9001, 4096, dtype=FP16),
            random(8192, 4096, dtype=FP16),
            random(8192, dtype=FP16),
        ),
    ),
    "deep layer with a bias": (
        f.linear,
        lambda: (random(8200, 16384), random(4096, 16384), random(4096)),
    ),
    "batched product": (
        with_gradients(torch.bmm),
        lambda: (random(37, 2048, 1024), random(37, 2048, 1024).mT),
    ),
    "flash attention": (attention(FLASH, is_causal=True), lambda: heads(1, 8192, 32, 32)),
    "grouped attention": (attention(FLASH, enable_gqa=True), lambda: heads(3, 4096, 24, 6)),
    "cudnn attention": (attention(CUDNN, is_causal=True), lambda: heads(2, 8192, 20, 20)),
    "efficient attention": (attention(EFFICIENT), lambda: heads(2, 4096, 16, 16)),
    "masked attention": (
        masked_attention(CUDNN),
        lambda: (*heads(2, 4096, 32, 32), random(2, 1, 4096, 4096)),
    ),
    "masked efficient attention": (
        masked_attention(EFFICIENT),
        lambda: (*heads(2, 4096, 16, 16), random(1, 16, 4096, 4096)),
    ),
    "convolution": (
        with_gradients(lambda x, w, b: f.conv2d(x, w, b, padding=1)),
        lambda: (pictures(101, 512, 56, 56), pictures(512, 512, 3, 3), random(512)),
    ),
    "plain convolution": (
        with_gradients(lambda x, w: f.conv2d(x, w, stride=2, groups=2)),
        lambda: (random(67, 128, 112, 112, dtype=FP32), random(256, 64, 5, 5, dtype=FP32)),
    ),
    "batch norm": (batch_norm, lambda: to_normalise(pictures(255, 256, 56, 56))),
    "plain batch norm": (batch_norm, lambda: to_normalise(random(67, 64, 224, 224, dtype=FP32))),
    "pooling": (
        with_gradients(lambda x: f.max_pool2d(x, 3, 2, 1)),
        lambda: (pictures(255, 64, 112, 112),),
    ),
    "softmax": (with_gradients(lambda x: x.log_softmax(-1)), lambda: (random(1, 8191, 50257),)),
    "broadcasts": (
        lambda x, y, z: (x + y, x * z, x * 3, x.float().relu_(), torch.empty_like(x).fill_(2)),
        lambda: (pictures(255, 256, 56, 56), random(256, 1, 1, dtype=FP32), random(255, 1, 1, 1)),
    ),
}


def compare(function, make_inputs):
    set_lane = ctypes.CDLL(None).LanewaySetLane
    inputs = make_inputs()

    def results():
        made = function(*inputs)
        torch.cuda.synchronize()
        return made if isinstance(made, tuple) else (made,)

    set_lane(0)
    whole = results()
    set_lane(1)
    for _ in range(8):  # The pieces change as the operators are timed.
        for expected, found in zip(whole, results(), strict=True):
            assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
            sizes = [axis for axis, size in enumerate(found.shape) if size > 1]
            assert [found.stride(i) for i in sizes] == [expected.stride(i) for i in sizes]
            set_lane(0)
            error = (found - expected).abs().max().item() / expected.abs().max().item()
            set_lane(1)
            assert error <= ROUNDING.get(found.dtype, 2 * torch.finfo(found.dtype).eps), error


if __name__ == "__main__":
    for line in sys.stdin:
        try:
            compare(*CASES[line.strip()])
            print("same", flush=True)
        except (AssertionError, RuntimeError):
            print(repr(traceback.format_exc()), flush=True)
        torch.cuda.empty_cache()
