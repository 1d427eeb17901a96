"""Comparing a compiled Paddle layer or function with its eager self, gradients included."""

import numpy as np
import paddle


def tensors_of(arrays):
    return [paddle.to_tensor(x, stop_gradient=x.dtype.kind != "f") for x in arrays]


def results_and_gradients(function, arrays, parameters=()):
    """The outputs, and the gradients of a weighted sum of them for the inputs and `parameters`."""
    inputs = tensors_of(arrays)
    outputs = paddle.utils.flatten(function(*inputs))
    random = np.random.default_rng(2)
    weights = [paddle.to_tensor(random.uniform(-1, 1, y.shape), "float64") for y in outputs]
    terms = [
        (y.astype("float64") * weight).sum()
        for y, weight in zip(outputs, weights, strict=True)
        if y.is_floating_point() and not y.stop_gradient
    ]
    variables = [x for x in (*inputs, *parameters) if not x.stop_gradient]
    gradients = [None] * len(variables)
    if terms and variables:
        gradients = paddle.grad(sum(terms), variables, allow_unused=True)
    gradients = [
        paddle.zeros_like(x) if g is None else g for x, g in zip(variables, gradients, strict=True)
    ]
    return [y.numpy() for y in outputs], [g.numpy() for g in gradients]


def assert_agree(compiled, eager, arrays, tolerance=2e-5):
    parameters = eager.parameters() if isinstance(eager, paddle.nn.Layer) else ()
    expected = results_and_gradients(eager, arrays, parameters)
    actual = results_and_gradients(compiled, arrays, parameters)
    for kind, ours, theirs in zip(("output", "gradient"), actual, expected, strict=True):
        for i, (got, wanted) in enumerate(zip(ours, theirs, strict=True)):
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), f"{kind} {i}"
            if wanted.dtype.kind != "f":
                np.testing.assert_array_equal(got, wanted, f"{kind} {i}")
                continue
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
            np.testing.assert_allclose(got, wanted, 0, tolerance * scale, err_msg=f"{kind} {i}")
