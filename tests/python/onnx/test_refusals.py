"""A node that braze cannot take is refused by name, with the cause."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx_cases import BYTES, LINES, X, recurrent, resize
from onnx_nodes import ints, node, real, whole

import braze

REFUSALS = [
    (
        node("MatMul", real("M", 4), real(5, 3)),
        r"inner dimensions differ: .*\[M, 4\] and .*\[5, 3\]",
    ),
    (node("Add", real(3), real(4)), r"shapes \[3\] and \[4\] do not broadcast"),
    (node("Add", X), "input 1 is missing"),
    (node("Relu", X, X), r"input 1 \('x1'\) is not supported"),
    (node("Relu", X, outputs=2), r"output 1 \('y1'\) is not supported"),
    (node("Add", X, X, opset=7, broadcast=1), "attribute 'broadcast' is not supported"),
    (node("Add", X, X, opset=6, broadcast=1, axis=1), r"\[M, N\] does not fit .* at axis 1"),
    (node("Dropout", X, opset=6), "in operator set 6 it is in training mode"),
    (node("BatchNormalization", X, *[real("N")] * 4, opset=6), ".* 'is_test' must be set"),
    (node("Tile", X, ints(2), ints(0), opset=5), "its form before operator set 6 is not"),
    (node("Pad", X, opset=1, paddings=[0, 0, 1, 1]), "its form before operator set 2 is not"),
    (node("Concat", X, X), "attribute 'axis' is missing"),
    (node("Softmax", X, axis=1.0), "attribute 'axis' has the wrong type"),
    (node("Softmax", X, axis=2), "axis 2 is out of range for rank 2"),
    (node("Gelu", X, approximate="fast"), "attribute 'approximate' must be .* not 'fast'"),
    (node("BitShift", whole("N"), whole("N")), "attribute 'direction' is missing"),
    (node("Cast", X, to=TensorProto.STRING), "element type string is not supported"),
    (node("Reshape", X, whole("B")), "input 'x1' decides a shape .* with --const"),
    (node("Gather", real(5), np.int64(5)), "index 5 is out of range for a size of 5"),
    (node("Reshape", X, ints(-1, -1)), r"the shape \[-1, -1\] has more than one -1"),
    (node("Reshape", real(7), ints(2, -1)), "7 is not a multiple of 2"),
    (node("Slice", X, ints(0), ints(1), ints(0), ints(0)), "a slice's step cannot be 0"),
    (node("Split", real(7), ints(3, 3), outputs=2), r"cannot split a size of 7 into \[3, 3\]"),
    (node("Squeeze", real(2, 3), ints(0)), r"cannot squeeze axis 0 of \[2, 3\]"),
    (node("Conv", X, X), "input 0 must have a batch, channels and at least one more axis"),
    (node("Conv", LINES, real(6, 3, 1)), r"the weight \[6, 3, 1\] does not fit the input"),
    (node("Conv", LINES, real(5, 2, 1), group=2), "5 is not a multiple of 2"),
    (node("Conv", LINES, real(6, 4, 1), group=0), "attribute 'group' must be at least 1, not 0"),
    (node("Conv", LINES, real(6, 4, 1), real(5)), r"the bias \[5\] does not give one value"),
    (node("Conv", LINES, real(6, 4, 1), kernel_shape=[3]), r"kernel_shape \[3\] is not that of"),
    (node("Conv", LINES, real(6, 4, 1), pads=[1]), "attribute 'pads' must hold 2 numbers, not 1"),
    (node("Conv", LINES, real(6, 4, 1), strides=[0]), "attribute 'strides' .* at least 1, not 0"),
    (node("Conv", real(1, 4, 2), real(6, 4, 3)), "it needs a window of 3 to fit in .* size of 2"),
    (
        node("Conv", LINES, real(6, 4, 1), pads=[1, 1], auto_pad="VALID"),
        "attribute 'pads' cannot be used with auto_pad 'VALID'",
    ),
    (node("AveragePool", LINES), "attribute 'kernel_shape' is missing"),
    (node("MaxPool", LINES, kernel_shape=[2], pads=[2, 0]), "padding of 2 would fill a whole"),
    (
        node("MaxPool", LINES, outputs=2, kernel_shape=[2], storage_order=1),
        "storage_order=1 is not supported",
    ),
    (node("Einsum", X, X, equation="ij->i"), "the equation 'ij->i' must have a term for each of 2"),
    (node("Einsum", X, equation="ij->k"), "the result's label 'k' must be an input's"),
    (node("Einsum", X, equation="i->i"), r"a term of 1 labels does not fit \[M, N\]"),
    (node("Resize", X), "it needs either scales or sizes"),
    (resize(2, -1), "a scale of -1 is out of range"),
    (
        node("Resize", real(2**60), None, None, ints(1), mode="cubic", antialias=1),
        "a scale of .* is too small for antialias",
    ),
    (recurrent("GRU", 3, 1, activations=["Swish", "Tanh"]), "activation 'Swish' is not supported"),
    (recurrent("GRU", 3, 1, activations=["Relu"]), "attribute 'activations' must hold 2 names"),
    (node("TopK", real(3), ints(4), outputs=2), "cannot take 4 elements from an axis of 3"),
    (node("QuantizeLinear", X, real(), np.int32(0)), "it quantises to integers of 8 or 16 bits"),
    (node("DequantizeLinear", X, real()), "it turns integers into floats"),
    (node("DequantizeLinear", BYTES, real(5)), r"a scale .* must have the shape \[6\], not \[5\]"),
]


@pytest.mark.parametrize(("case", "cause"), REFUSALS, ids=[cause for _, cause in REFUSALS])
def test_a_refusal_names_the_node_and_the_cause(case, cause):
    with pytest.raises(braze.Error, match=f"{case.model.graph.name} 'node': {cause}"):
        braze.compile(case.model)


@pytest.mark.parametrize(
    ("case", "good", "bad", "need"),
    [
        (node("Reshape", real("N"), ints(-1, 4)), 8, 9, "N to be a multiple of 4"),
        (node("Gather", real("N"), np.int64(-3)), 3, 2, "index -3 to be within a size of N"),
        (node("Squeeze", real("N")), 2, 1, "N != 1"),
        (node("ArgMax", real("N")), 1, 0, "an axis that is not empty"),
    ],
)
def test_what_an_operator_assumes_of_a_size_is_checked_at_run_time(case, good, bad, need):
    executable = braze.compile(case.model)
    executable.run({"x0": np.zeros(good, np.float32)})
    with pytest.raises(braze.Error, match=f"'node' needs {need}"):
        executable.run({"x0": np.zeros(bad, np.float32)})
