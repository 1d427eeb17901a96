"""Gradients are finite, and PyTorch's, at the points where a formula's own would be NaN."""

import numpy as np
import paddle
import pytest
import torch
from numpy.testing import assert_allclose
from onnx_nodes import node, real
from torch.nn import functional

import braze
from braze import ops
from braze.paddle import to_static

ROWS = np.float32([[0, 0, 0, 0], [1, 0, -2, 3], [2, 2, 2, 2]])


def weights(shape):
    return np.random.default_rng(0).uniform(1, 2, shape).astype(np.float32)


def gradient_in_pytorch(function, array):
    x = torch.tensor(array, requires_grad=True)
    y = function(x)
    y.backward(torch.tensor(weights(y.shape)))
    assert x.grad.isfinite().all()
    return x.grad.numpy()


def standardized(x):
    return (x - x.mean(-1, keepdim=True)) / (x.std(-1, correction=0, keepdim=True) + 1e-9)


@pytest.mark.parametrize(
    ("op", "options", "function"),
    [
        ("ReduceL2", {"axes": [2], "opset": 13}, lambda x: x.norm(dim=2, keepdim=True)),
        ("GlobalLpPool", {"p": 3}, lambda x: x.norm(3, 2, keepdim=True)),
        ("LpPool", {"kernel_shape": [2]}, lambda x: x.unfold(2, 2, 1).norm(dim=3)),
        ("LpNormalization", {}, lambda x: x / (n := x.norm(dim=2, keepdim=True)).where(n > 0, 1)),
        ("MeanVarianceNormalization", {"axes": [2]}, standardized),
    ],
)
def test_an_onnx_norm_of_a_zero_row(op, options, function):
    x = ROWS[None]
    executable = braze.compile(node(op, real(*x.shape), **options).model, grad=["x0"])
    seed = weights(function(torch.tensor(x)).shape)
    got = executable.run({"x0": x, "y0.grad": seed})["x0.grad"]
    assert_allclose(got, gradient_in_pytorch(function, x), 1e-4, 1e-6)


@pytest.mark.parametrize("order", [2, 3, 1.5, 0.5])
def test_paddles_norms_of_a_zero_row(order):
    def ours(x):
        zeros = x[:1].detach()
        totals = paddle.dist(x[:1], zeros, order) + paddle.linalg.norm(x[:1], "fro", [0, 1])
        return paddle.linalg.vector_norm(x, order, 1) + totals

    x = paddle.to_tensor(ROWS, stop_gradient=False)
    to_static(ours, strict=True)(x).backward(paddle.to_tensor(weights(3)))
    assert_allclose(x.grad, gradient_in_pytorch(lambda x: x.norm(order, 1), ROWS), 1e-5)


def test_gelu_tanh_has_a_slope_where_its_cube_overflows():
    x = np.float32([-3e38, -1e30, -30, -2, 0, 0.5, 3, 30, 1e30, 3e38])
    slope = braze.trace(lambda x: braze.grad(ops.gelu_tanh(x), x, weights(10)))
    wanted = gradient_in_pytorch(lambda x: functional.gelu(x, approximate="tanh"), x.clip(-30, 30))
    assert_allclose(slope(x), wanted, 1e-5, 1e-6)
