"""Fits a physics-informed network to Poisson's equation, and compares it with the exact solution.

On the unit square, u_xx + u_yy = -5 pi^2 sin(pi x) sin(2 pi y), and u is 0 on the boundary. The
network sees only the equation. Its loss holds second derivatives, and training differentiates those
once more, for the weights.
"""

from itertools import pairwise

import numpy as np

import braze
from braze import Value, ops

WIDTHS = [2, 32, 32, 1]
STEPS, BATCH = 1500, 256


def solution(weights: list[Value], x: Value, y: Value) -> Value:
    hidden = 4 * ops.stack([x, y], axis=1) - 2
    for matrix, bias in zip(weights[:-2:2], weights[1:-2:2], strict=True):
        hidden = ops.tanh(hidden @ matrix + bias)
    # The leading factors make the solution 0 on the boundary, whatever the weights.
    return 16 * x * (1 - x) * y * (1 - y) * (hidden @ weights[-2] + weights[-1])[:, 0]


def second_derivative(u: Value, x: Value) -> Value:
    """Each element of `u` depends only on its own point, so a seed of 1 gives all derivatives."""
    return braze.grad(braze.grad(u, x, seed=1), x, seed=1)


# The weights and Adam's state have no declared types, so they take those of the first call.
@braze.trace(x="float32[points]", y="float32[points]", rate="float32[]")
def step(
    weights: list[Value], means: list[Value], squares: list[Value], x: Value, y: Value, rate: Value
) -> tuple[list[Value], list[Value], list[Value], Value]:
    u = solution(weights, x, y)
    source = -5 * np.pi**2 * ops.sin(np.pi * x) * ops.sin(2 * np.pi * y)
    loss = ((second_derivative(u, x) + second_derivative(u, y) - source) ** 2).mean()

    # Adam, without bias correction.
    gradients = braze.grad(loss, weights)
    means = [0.9 * mean + 0.1 * g for mean, g in zip(means, gradients, strict=True)]
    squares = [0.99 * square + 0.01 * g**2 for square, g in zip(squares, gradients, strict=True)]
    weights = [
        weight - rate * mean / (ops.sqrt(square) + 1e-8)
        for weight, mean, square in zip(weights, means, squares, strict=True)
    ]
    return weights, means, squares, loss


def main() -> None:
    random = np.random.default_rng(0)
    weights = []
    for inputs, outputs in pairwise(WIDTHS):
        matrix = random.normal(0, inputs**-0.5, (inputs, outputs))
        weights += [matrix.astype(np.float32), np.zeros(outputs, np.float32)]
    means = squares = [np.zeros_like(weight) for weight in weights]

    for i in range(STEPS):
        x, y = random.random((2, BATCH), np.float32)
        rate = 0.01 * (1 - i / STEPS)
        weights, means, squares, loss = step(weights, means, squares, x, y, rate)
        if i % 100 == 0:
            print(f"step {i}: loss {loss:.5f}")

    x, y = np.mgrid[0:1:101j, 0:1:101j].reshape(2, -1).astype(np.float32)
    error = braze.trace(solution)(weights, x, y) - np.sin(np.pi * x) * np.sin(2 * np.pi * y)
    print(f"largest error against the exact solution: {np.abs(error).max():.5f}")


if __name__ == "__main__":
    main()
