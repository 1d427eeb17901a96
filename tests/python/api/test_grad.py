"""Compiled gradients agree with PyTorch's and with closed forms, at two sizes from one compile."""

import re

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.nn import functional

import braze
from braze import ops

RANDOM = np.random.default_rng(0)
SIZES = [{"n": 1, "m": 3}, {"n": 5, "m": 11}]


def both(function):
    """For a formula that braze and PyTorch spell alike."""
    return function, function


def attention(module):
    return lambda q, k, v: module.softmax(q @ k.T * q.shape[1] ** -0.5, -1) @ v


# The shapes of the arguments, then our function and PyTorch's.
CASES = {
    "arithmetic": (["n, m", "m", "n, 1"], *both(lambda a, b, c: (a * b - c) / (1 + b**2) + 2**c)),
    "reductions": (["n, m"], *both(lambda x: x.sum(0) * x.mean() + x.max() + x.prod(0))),
    "movement": (["n, m"], *both(lambda x: x.T.reshape(-1)[1::2] * x[-1, 0])),
    "repeated indices": (["n, m"], *both(lambda x: x[:, [0, 2, 0, -1]])),
    "batched product": (["2, n, m", "m, 4"], *both(lambda a, b: a @ b)),
    "concat": (["n, m"], lambda x: ops.concat([x, x * x], 1), lambda x: torch.cat([x, x * x], 1)),
    "cumsum": (["n, m"], lambda x: ops.cumsum(x, 1), lambda x: x.cumsum(1)),
    "where": (["n, m"], lambda x: ops.where(x > 0, x * x, -x), lambda x: (x * x).where(x > 0, -x)),
    "activations": (
        ["n, m"],
        lambda x: ops.gelu(x) + ops.silu(x) * ops.softplus(x) + ops.relu(x),
        lambda x: functional.gelu(x) + functional.silu(x) * functional.softplus(x) + x.relu(),
    ),
    "log_softmax": (["n, m"], lambda x: ops.log_softmax(x), lambda x: x.log_softmax(-1)),
    "logsumexp": (["n, m"], lambda x: ops.logsumexp(x, 1), lambda x: x.logsumexp(1)),
    "layer_norm": (
        ["n, m", "m", "m"],
        lambda x, scale, bias: ops.layer_norm(x) * scale + bias,
        lambda x, scale, bias: functional.layer_norm(x, scale.shape, scale, bias),
    ),
    "rms_norm": (
        ["n, m"],
        lambda x: ops.rms_norm(x, (0, 1)),
        lambda x: functional.rms_norm(x, x.shape, eps=1e-5),
    ),
    "attention": (["n, m", "4, m", "4, 2"], attention(ops), attention(torch)),
    "conv": (
        ["n, 2, m, 6", "3, 2, 3, 3"],
        lambda x, w: ops.conv(x, w, stride=2, padding=1),
        lambda x, w: functional.conv2d(x, w, stride=2, padding=1),
    ),
    "pooling": (
        ["n, 2, m"],
        lambda x: ops.avg_pool(ops.max_pool(x, 3, stride=1, padding=1), 2),
        lambda x: functional.avg_pool1d(functional.max_pool1d(x, 3, 1, 1), 2),
    ),
}


def sample(shape, sizes):
    return RANDOM.normal(size=[int(sizes.get(size, size)) for size in shape.split(", ")])


@pytest.mark.parametrize("name", CASES)
def test_gradients_are_pytorchs(name):
    shapes, ours, theirs = CASES[name]

    @braze.trace(xs=[f"float64[{shape}]" for shape in shapes])
    def gradients(xs):
        return braze.grad(ops.sin(ours(*xs)).sum(), xs)

    for sizes in SIZES:
        arrays = [sample(shape, sizes) for shape in shapes]
        tensors = [torch.tensor(array, requires_grad=True) for array in arrays]
        expected = torch.autograd.grad(theirs(*tensors).sin().sum(), tensors)
        for got, wanted in zip(gradients(arrays), expected, strict=True):
            assert_allclose(got, wanted.numpy(), rtol=1e-8, atol=1e-10, strict=True)


@pytest.mark.parametrize("name", ["arithmetic", "log_softmax", "layer_norm", "repeated indices"])
def test_second_derivatives_are_pytorchs(name):
    shapes, ours, theirs = CASES[name]

    @braze.trace(xs=[f"float64[{shape}]" for shape in shapes])
    def gradients(xs):
        slope = braze.grad(ops.sin(ours(*xs)).sum(), xs[0])
        return braze.grad((slope**2).sum(), xs)

    for sizes in SIZES:
        arrays = [sample(shape, sizes) for shape in shapes]
        tensors = [torch.tensor(array, requires_grad=True) for array in arrays]
        (slope,) = torch.autograd.grad(theirs(*tensors).sin().sum(), tensors[0], create_graph=True)
        expected = torch.autograd.grad((slope**2).sum(), tensors)
        for got, wanted in zip(gradients(arrays), expected, strict=True):
            assert_allclose(got, wanted.numpy(), rtol=1e-8, atol=1e-10, strict=True)


def test_a_pointwise_function_and_three_derivatives_are_one_kernel():
    @braze.trace(x="float32[n]")
    def derivatives(x):
        results = [x * ops.exp(x)]
        for _ in range(3):
            results.append(braze.grad(results[-1], x, seed=1))
        return results

    assert len(braze.compile(derivatives).kernels) == 1
    for n in (1, 37):
        x = RANDOM.random(n, np.float32)
        for order, got in enumerate(derivatives(x)):
            assert_allclose(got, (x + order) * np.exp(x), rtol=1e-5, strict=True)


def test_the_gradient_of_softmax_for_a_seed_is_one_kernel():
    @braze.trace(x="float32[n, m]", seed="float32[n, m]")
    def backward(x, seed):
        return braze.grad(ops.softmax(x), x, seed)

    assert len(braze.compile(backward).kernels) == 1
    for sizes in SIZES:
        x, seed = (sample("n, m", sizes).astype(np.float32) for _ in range(2))
        y = np.exp(x) / np.exp(x).sum(1, keepdims=True)
        assert_allclose(backward(x, seed), y * (seed - (seed * y).sum(1, keepdims=True)), atol=1e-6)


def test_gradients_are_nested_as_the_values_are():
    @braze.trace
    def gradients(a, b, unused):
        return braze.grad((a * b).sum(), {"pair": (a, [b]), "unused": unused})

    a, b = np.float32([1, 2]), np.float32(3)
    result = gradients(a, b, a)
    np.testing.assert_equal(result, {"pair": ([3, 3], [3]), "unused": [0, 0]})
    assert (type(result["pair"]), type(result["pair"][1])) == (tuple, list)


def test_a_traced_function_keeps_its_partial_derivatives_within_another():
    partial = braze.trace(lambda a, b: braze.grad((a * b).sum(), a))

    @braze.trace
    def outer(x):
        slope = partial(x, x * x)
        return slope, braze.grad(slope.sum(), x)

    x = np.float32([1, 2, 3])
    assert_array_equal(outer(x), [partial(x, x * x), 2 * x])


def test_stop_gradient_passes_the_value_and_no_gradient():
    @braze.trace
    def straight_through(x):
        y = x + ops.stop_gradient(ops.round(x) - x)
        return y, braze.grad((y * y).sum(), x)

    y, slope = straight_through(np.float32([0.25, 1.75]))
    assert_array_equal(y, [0, 2])
    assert_array_equal(slope, [0, 4])


MISTAKES = {
    "one element": lambda x: braze.grad(x, x),
    "cannot broadcast": lambda x: braze.grad(x, x, seed=np.ones(2)),
    "expected a braze.Value, got float": lambda x: braze.grad(x.sum(), [x, 1.0]),
    "belongs to another graph": lambda x: braze.grad(x.sum(), braze.Graph().input("x", "float32")),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake(message):
    with pytest.raises(braze.Error, match=re.escape(message)):
        MISTAKES[message](braze.Graph().input("x", "float32[3]"))
