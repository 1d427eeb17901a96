"""`braze compile --grad` and `braze.compile(grad=...)`."""

import numpy as np
import onnx
import paddle
import pytest
from numpy.testing import assert_allclose
from paddle_saved import save

import braze

WEIGHTS = "<float[3, 2] w = {1, 2, 3, 4, 5, 6}, float[2] b = {1, -1}, int64[1] last = {1}>"
LAYER = "p = MatMul(x, w)  y = Add(p, b)"
W, B = np.arange(6, dtype=np.float32).reshape(3, 2) / 4, np.array([1, -1], np.float32)


def model(outputs, nodes=""):
    graph = f"g (float[n, 3] x) => ({outputs}) {WEIGHTS} {{ {LAYER} {nodes} }}"
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 18]> {graph}')


def batch(count):
    return np.random.default_rng(count).normal(size=(count, 3)).astype(np.float32)


def test_the_command_differentiates_the_one_scalar_output(run_program):
    onnx.save(model("float[n, 2] y, float loss", "loss = ReduceSumSquare<keepdims=0>(y)"), "m.onnx")
    run_program("braze", "compile", "m.onnx", "--grad", "w,x", "-o", "m.so")
    for x in (batch(1), batch(9)):
        np.savez("in.npz", x=x, w=W)
        run_program("braze", "run", "m.so", "--inputs", "in.npz", "--output", "out.npz")
        with np.load("out.npz") as outputs:
            assert list(outputs) == ["y", "loss", "w.grad", "x.grad"]
            assert_allclose(outputs["w.grad"], x.T @ (2 * (x @ W + B)), 1e-5, 1e-5)
            assert_allclose(outputs["x.grad"], 2 * (x @ W + B) @ W.T, 1e-5, 1e-5)
    run_program("braze", "check", "m.onnx", "--grad", "w", "--grad", "b")
    again = ["run", "m.so", "--grad", "w", "--inputs", "in.npz", "--output", "out.npz"]
    assert "--grad does not apply" in run_program("braze", *again, status=1).stderr


def test_without_a_loss_each_float_output_takes_a_seed():
    outputs = "float[n, 2] y, float[n, 2] p, int64[n, 1] best"
    executable = braze.compile(model(outputs, "best = ArgMax<axis=1>(y)"), grad=["b", "w"])
    assert [spec.name for spec in executable.inputs] == ["x", "w", "b", "y.grad", "p.grad"]
    x, first, second = batch(5), batch(5)[:, :2], batch(5)[:, 1:]
    outputs = executable.run({"x": x, "w": W, "b": B, "y.grad": first, "p.grad": second})
    assert_allclose(outputs["b.grad"], first.sum(0), 1e-5, 1e-6)
    assert_allclose(outputs["w.grad"], x.T @ (first + second), 1e-5, 1e-6)


def test_a_paddle_parameter(tmp_path):
    layer = paddle.nn.Linear(3, 2, paddle.ParamAttr("tested_weight"))
    file = save(layer, [paddle.static.InputSpec([None, 3], name="x")], tmp_path)
    name = next(word for word in file.read_text().split('"') if word.startswith("tested_weight"))
    executable = braze.compile(file, grad=[name])
    x, seed = batch(4), batch(4)[:, :2]
    outputs = executable.run({"x": x, name: W, executable.inputs[-1].name: seed})
    assert_allclose(outputs[f"{name}.grad"], x.T @ seed, 1e-5, 1e-6)


def test_a_traced_function():
    function = braze.trace(x="float32[n, 3]")(lambda x: (x * x).sum())
    assert_allclose(braze.compile(function, grad=["x"]).run({"x": W.T})["x.grad"], 2 * W.T)


@pytest.mark.parametrize(
    ("grad", "message"),
    [
        (["v"], "no input or weight 'v' to differentiate for: the model has 'x', 'w', 'b', 'last'"),
        (["y"], "no input or weight 'y'"),
        (["last"], r"'last' is int64\[1\], and has no gradient"),
        (["w", "w"], "two gradients are for 'w'"),
        ("w", "grad: expected a list of names"),
    ],
)
def test_bad_names_are_refused(grad, message):
    with pytest.raises(braze.Error, match=message):
        braze.compile(model("float[n, 2] y"), grad=grad)


def test_a_model_with_no_float_output_is_refused():
    with pytest.raises(braze.Error, match="no output is a float"):
        braze.compile(model("int64[n, 1] best", "best = ArgMax<axis=1>(y)"), grad=["w"])
