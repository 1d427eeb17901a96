"""Comparing a compiled Paddle layer or function with its eager self, gradients included."""

import numpy as np
import paddle
from comparison import assert_close


def tensors_of(arrays):
    return [paddle.to_tensor(x, stop_gradient=x.dtype.kind != "f") for x in arrays]


def results_and_gradients(function, arrays, parameters=(), variables=None):
    """The outputs, and the gradients of a weighted sum of them for the inputs and `parameters`.

    Given a number of `variables`, only that many inputs have one.
    """
    inputs = tensors_of(arrays)
    for constant in inputs[len(inputs) if variables is None else variables :]:
        constant.stop_gradient = True
    outputs = paddle.utils.flatten(function(*inputs))
    random = np.random.default_rng(2)
    weights = [paddle.to_tensor(random.uniform(-1, 1, y.shape), "float64") for y in outputs]
    terms = [
        (y.astype("float64") * weight).sum()
        for y, weight in zip(outputs, weights, strict=True)
        if y.is_floating_point() and not y.stop_gradient
    ]
    sources = [x for x in (*inputs, *parameters) if not x.stop_gradient]
    gradients = [None] * len(sources)
    if terms and sources:
        gradients = paddle.grad(sum(terms), sources, allow_unused=True)
    gradients = [
        paddle.zeros_like(x) if g is None else g for x, g in zip(sources, gradients, strict=True)
    ]
    return [y.numpy() for y in outputs], [g.numpy() for g in gradients]


def assert_agree(compiled, eager, arrays, tolerance=2e-5, variables=None):
    parameters = eager.parameters() if isinstance(eager, paddle.nn.Layer) else ()
    expected = results_and_gradients(eager, arrays, parameters, variables)
    actual = results_and_gradients(compiled, arrays, parameters, variables)
    for kind, ours, theirs in zip(("output", "gradient"), actual, expected, strict=True):
        assert_close(ours, theirs, absolute=tolerance, of_largest=tolerance, note=kind)
