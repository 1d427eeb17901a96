"""Writes a small model, block.onnx, and two inputs for it, short.npz and long.npz.

The model is the feed-forward half of a Llama layer with random weights, spelt out in elementary
operators as exporters do: an RMS norm, a gated MLP and a residual connection.
"""

import numpy as np
import onnx

HIDDEN, INNER = 256, 512

BLOCK = f"""
<ir_version: 8, opset_import: ["": 17]>
block (float[batch, seq, {HIDDEN}] x) => (float[batch, seq, {HIDDEN}] y)
<float epsilon = {{1e-6}}>
{{
    squares = Mul(x, x)
    mean_square = ReduceMean<axes = [-1]>(squares)
    padded = Add(mean_square, epsilon)
    rms = Sqrt(padded)
    unit = Div(x, rms)
    normed = Mul(unit, norm_weight)

    gate = MatMul(normed, gate_weight)
    opening = Sigmoid(gate)
    silu = Mul(gate, opening)
    up = MatMul(normed, up_weight)
    gated = Mul(silu, up)
    down = MatMul(gated, down_weight)

    y = Add(x, down)
}}
"""


def main() -> None:
    normal = np.random.default_rng(0).normal
    weights = {
        "norm_weight": normal(1, 0.1, HIDDEN),
        "gate_weight": normal(0, HIDDEN**-0.5, (HIDDEN, INNER)),
        "up_weight": normal(0, HIDDEN**-0.5, (HIDDEN, INNER)),
        "down_weight": normal(0, INNER**-0.5, (INNER, HIDDEN)),
    }
    model = onnx.parser.parse_model(BLOCK)
    for name, weight in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight.astype("float32"), name))
    onnx.save(model, "block.onnx")
    np.savez("short.npz", x=normal(size=(1, 7, HIDDEN)).astype("float32"))
    np.savez("long.npz", x=normal(size=(4, 100, HIDDEN)).astype("float32"))
    print("wrote block.onnx, short.npz and long.npz")


if __name__ == "__main__":
    main()
