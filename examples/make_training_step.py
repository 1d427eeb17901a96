"""Writes step.so: one training step of a small classifier, with its gradients and Adam's update.

train_classifier.c trains with it, and needs neither Python nor the compiler.
"""

from typing import Any

import braze
from braze import Value, ops

Tensors = dict[str, Value]

HIDDEN, CLASSES = 32, 3
WEIGHTS = {
    "w1": f"float32[2, {HIDDEN}]",
    "b1": f"float32[{HIDDEN}]",
    "w2": f"float32[{HIDDEN}, {HIDDEN}]",
    "b2": f"float32[{HIDDEN}]",
    "w3": f"float32[{HIDDEN}, {CLASSES}]",
    "b3": f"float32[{CLASSES}]",
}
STATE = {"weights": WEIGHTS, "mean": WEIGHTS, "square": WEIGHTS, "count": "float32[]"}


def classify(weights: Tensors, points: Value) -> Value:
    hidden = ops.relu(points @ weights["w1"] + weights["b1"])
    hidden = ops.relu(hidden @ weights["w2"] + weights["b2"])
    return hidden @ weights["w3"] + weights["b3"]


def adam(state: dict[str, Any], gradients: Tensors, rate: Value) -> dict[str, Any]:
    count = state["count"] + 1
    weights, means, squares = {}, {}, {}
    for name, gradient in gradients.items():
        means[name] = 0.9 * state["mean"][name] + 0.1 * gradient
        squares[name] = 0.999 * state["square"][name] + 0.001 * gradient**2
        mean, square = means[name] / (1 - 0.9**count), squares[name] / (1 - 0.999**count)
        weights[name] = state["weights"][name] - rate * mean / (ops.sqrt(square) + 1e-8)
    return {"weights": weights, "mean": means, "square": squares, "count": count}


@braze.trace(state=STATE, points="float32[batch, 2]", labels="int64[batch]", rate="float32[]")
def step(state: dict[str, Any], points: Value, labels: Value, rate: Value) -> dict[str, Any]:
    """Inputs and outputs are named by their paths, so both have a "state.weights.w1"."""
    logits = classify(state["weights"], points)
    loss = -ops.take_along_axis(ops.log_softmax(logits), labels[:, None], axis=1).mean()
    return {
        "state": adam(state, braze.grad(loss, state["weights"]), rate),
        "loss": loss,
        "accuracy": (logits.argmax(axis=1) == labels).astype("float32").mean(),
    }


def main() -> None:
    executable = braze.compile(step)
    executable.save("step.so")
    print(f"wrote step.so, which has {len(executable.kernels)} kernels")


if __name__ == "__main__":
    main()
