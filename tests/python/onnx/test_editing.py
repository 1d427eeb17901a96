"""Fixing a model's inputs, cutting its graph, and overriding its defaults."""

import numpy as np
import onnx
import pytest
from onnx_nodes import untyped

import braze

X = np.float32([[1, -2, 3]])


def with_a_default():
    model = untyped("float[M, N] x, float gain", "y", "y = Mul(x, gain)")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(2), "gain"))
    return model


SUMS = untyped("float[M, N] x, int64[K] axes", "y", "y = ReduceSum<keepdims = 0>(x, axes)")
ENDS_IN_TEXT = untyped(
    "float[M, N] x, float[K] other",
    "y",
    "mid = Relu(x) both = Add(mid, other) y = StringNormalizer(both)",
)


def test_a_refusal_says_to_fix_an_input_and_that_helps():
    with pytest.raises(braze.Error, match=r"'axes'.*--const"):
        braze.compile(SUMS)
    executable = braze.compile(SUMS, constants={"axes": [1]})
    assert executable.run({"x": X})["y"].tolist() == [2]


def test_a_refusal_says_to_cut_the_graph_and_that_helps():
    with pytest.raises(braze.Error, match=r"StringNormalizer.*--outputs"):
        braze.compile(ENDS_IN_TEXT)
    outputs = braze.compile(ENDS_IN_TEXT, outputs=["mid"]).run({"x": X})
    assert {name: y.tolist() for name, y in outputs.items()} == {"mid": [[1, 0, 3]]}


def test_a_default_is_kept_replaced_or_left_to_each_run():
    model = with_a_default()
    assert braze.compile(model).run({"x": X})["y"][0, 0] == 2
    assert braze.compile(model, constants={"gain": 5}).run({"x": X})["y"][0, 0] == 5
    overridden = braze.compile(model, override=["gain"])
    assert overridden.run({"x": X, "gain": np.float32(7)})["y"][0, 0] == 7


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"constants": {"ghost": 1}}, "'ghost'"),
        ({"constants": {"gain": [1, 2]}}, "'gain'"),
        ({"constants": {"gain": "high"}}, "'gain'"),
        ({"outputs": ["ghost"]}, "'ghost'"),
        ({"override": ["ghost"]}, "'ghost'"),
        ({"override": ["gain"], "constants": {"gain": 1}}, "both fixed and overridden"),
    ],
)
def test_a_wrong_edit_is_refused_by_name(options, cause):
    with pytest.raises(braze.Error, match=cause):
        braze.compile(with_a_default(), **options)


def test_a_constant_must_be_a_value_of_its_inputs_dtype():
    with pytest.raises(braze.Error, match="'axes'"):
        braze.compile(SUMS, constants={"axes": [0.5]})


@pytest.mark.parametrize("value", ["[1]", "axes.npy"])
def test_the_command_takes_a_list_or_a_file(run_program, value):
    onnx.save(SUMS, "m.onnx")
    np.save("axes.npy", np.int64([1]))
    run_program("braze", "compile", "m.onnx", "--const", f"axes={value}", "-o", "m.so")
    assert braze.load("m.so").run({"x": X})["y"].tolist() == [2]


def test_the_command_cuts_and_overrides(run_program):
    onnx.save(ENDS_IN_TEXT, "text.onnx")
    run_program("braze", "compile", "text.onnx", "--outputs", "both,mid", "-o", "cut.so")
    assert list(braze.load("cut.so").run({"x": X, "other": X[0]})) == ["both", "mid"]
    onnx.save(with_a_default(), "gain.onnx")
    run_program("braze", "compile", "gain.onnx", "--override", "gain", "-o", "gain.so")
    assert braze.load("gain.so").run({"x": X, "gain": np.float32(7)})["y"][0, 0] == 7
