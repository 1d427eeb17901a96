"""Random convolutions and pools, large enough for panels and chunks, with their gradients."""

import os
import random

import pytest
import torch
from comparison import assert_close
from torch.nn import functional

SEEDS = range(int(os.environ.get("BRAZE_RANDOM_COUNT", "6")))


def check_with_gradients(function, inputs, dynamic, tolerance):
    def observe(function, inputs):
        leaves = [x.detach().requires_grad_() for x in inputs]
        y = function(*leaves)
        direction = (torch.arange(y.numel()) % 5 - 2).view(y.shape).to(y.dtype)
        return [x.double() for x in (y, *torch.autograd.grad(y, leaves, direction))]

    torch.compiler.reset()
    compiled = torch.compile(function, backend="braze", dynamic=dynamic, options={"strict": True})
    exact = observe(function, [x.double() for x in inputs])
    for got, want in zip(observe(compiled, inputs), exact, strict=True):
        assert_close(got.detach(), want.detach(), of_largest=tolerance)


def channels_last(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_convolution_whose_filters_are_inputs(seed):
    chance = random.Random(seed)
    torch.manual_seed(seed)
    rank, groups = chance.choice([1, 2, 2, 2, 3]), chance.choice([1, 1, 1, 2])
    inputs, outputs = (groups * chance.choice([3, 18, 40, 64, 130, 300]) for _ in range(2))
    taps = [chance.choice([1, 2, 3, 3, 5][: 7 - rank]) for _ in range(rank)]
    stride, dilation = chance.choice([1, 1, 2]), chance.choice([1, 1, 2])
    sizes = [chance.randint(9, (900, 26, 11)[rank - 1]) for _ in range(rank)]
    is_transposed = chance.random() < 0.2
    dtype = chance.choice([torch.float32, torch.float32, torch.bfloat16])
    x = torch.randn(chance.randint(1, 6), inputs, *sizes).to(dtype)
    channels = (inputs, outputs // groups) if is_transposed else (outputs, inputs // groups)
    weight = torch.randn(*channels, *taps).to(dtype)
    if chance.random() < 0.5:
        x, weight = channels_last(x), channels_last(weight)
    padding = [chance.randint(0, size // 2) for size in taps]

    def convolve(x, weight):
        options = [stride] * rank, padding, [dilation] * rank, is_transposed, [0] * rank, groups
        return torch.convolution(x, weight, None, *options)

    tolerance = 1e-5 if dtype == torch.float32 else 1e-2
    check_with_gradients(convolve, [x, weight], chance.random() < 0.25, tolerance)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_max_pool_in_channels_last(seed):
    chance = random.Random(seed)
    torch.manual_seed(seed)
    size = [chance.randint(1, 4) for _ in range(2)]
    stride = [chance.randint(max(taps // 2, 1), taps + 1) for taps in size]
    options = [chance.randint(0, taps // 2) for taps in size], chance.choice([1, 1, 2])
    rounds_up = chance.random() < 0.5
    x = torch.randn(2, chance.choice([3, 20]), chance.randint(7, 14), chance.randint(7, 14))

    def pool(x):
        return functional.max_pool2d(x, size, stride, *options, ceil_mode=rounds_up)

    check_with_gradients(pool, [channels_last(x)], chance.random() < 0.25, 1e-6)
