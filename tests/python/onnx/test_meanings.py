"""What an ONNX node means at the edges: of its types, of its operator set and of its sizes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto, helper
from onnx_nodes import assert_same, from_text, node, oracle, real

import braze

X = np.random.default_rng(0).normal(size=(2, 3, 3)).astype(np.float32)
THREE = np.float32([0.1, 2, -3])


def run(op, *arrays, **options):
    model = node(op, *(real(*x.shape, dtype=x.dtype) for x in arrays), **options).model
    return braze.compile(model).run({f"x{i}": x for i, x in enumerate(arrays)})["y0"]


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.uint32, np.int64, np.uint64])
@pytest.mark.parametrize(("lambd", "bias"), [(0.5, 0.0), (2.0, 1.0), (2.5, 1.5), (300.0, 1.0)])
def test_shrink_compares_integers_with_its_threshold_as_given(dtype, lambd, bias):
    x = np.array([0, 1, 2, 3, 100, -3, -100]).astype(dtype)
    x = x[x <= 2**32]
    wanted = np.where(x < -lambd, x + bias, np.where(x > lambd, x - bias, 0)).astype(dtype)
    assert_array_equal(run("Shrink", x, lambd=lambd, bias=bias), wanted, strict=True)


def test_training_batch_norm_gives_zeros_for_a_constant_channel():
    """The mean of these rounds, and so small an epsilon would blow its error up to 1."""
    x = np.full((7, 1, 11), 1000.1, np.float32)
    one, zero = np.float32([1]), np.float32([0])
    y = run(
        "BatchNormalization", x, one, zero, zero, one, training_mode=1, epsilon=1e-20, outputs=3
    )
    assert_array_equal(y, np.zeros_like(x))


def test_shrink_keeps_every_bit_of_an_int64():
    assert run("Shrink", np.int64([2**62 + 2]), bias=1.0).tolist() == [2**62 + 1]


@pytest.mark.parametrize(
    ("base", "exponent", "wanted"),
    [
        (np.float32([-1, -1, -2]), np.int64([2**24 + 1, 2**62 + 1, 3]), [-1, -1, -8]),
        (np.float32([-1, -0.0]), np.int32([2**24 + 1, -1]), [-1, -np.inf]),
        (np.float16([-1, -1]), np.int64([2**24 + 1, 2**24]), [-1, 1]),
        (np.float64([-1, -1]), np.uint64([2**63 + 1, 2**63]), [-1, 1]),
        (np.float32([-1]), np.float64([2**24 + 1]), [-1]),
        (np.int32([0, 2, -1, 2]), np.int64([2**32, -(2**32) + 1, 2**32 + 1, 5]), [0, 0, -1, 32]),
        (np.int64([-1, -3]), np.uint64([2**63 + 1, 3]), [-1, -27]),
    ],
)
def test_pow_does_not_narrow_its_exponent(base, exponent, wanted):
    assert_array_equal(run("Pow", base, exponent), np.array(wanted, base.dtype), strict=True)


def test_an_attribute_is_not_rounded_to_a_half():
    above, big = np.float16([0.3]), np.float16([[-60000]])
    assert run("ThresholdedRelu", above, alpha=0.3) == above
    assert run("Shrink", above, lambd=0.3) == above
    assert run("LeakyRelu", big, alpha=1e-8) == np.float16(-6e-4)
    assert run("Gemm", big, np.float16([[1]]), alpha=1e-8) == np.float16(-6e-4)


def test_a_number_that_an_integer_type_cannot_hold_is_refused():
    with pytest.raises(braze.Error, match=r"Clip 'node': .* is not a value of uint8"):
        run("Clip", np.uint8([1]), opset=9, min=-1.0, max=9.0)


@pytest.mark.parametrize(
    ("op", "arrays", "options", "wanted"),
    [
        ("Add", [X, THREE], {"broadcast": 1}, X + THREE),
        ("Sub", [X, THREE], {"broadcast": 1, "axis": 1}, X - THREE[:, None]),
        ("Div", [X, THREE[:2]], {"broadcast": 1, "axis": 0}, X / THREE[:2, None, None]),
        ("Less", [X, THREE], {"broadcast": 1, "axis": 1}, np.less(X, THREE[:, None])),
        ("Pow", [abs(X), THREE], {"broadcast": 1, "axis": 1}, abs(X) ** THREE[:, None]),
        ("PRelu", [X, THREE], {}, np.where(X < 0, X * THREE[:, None], X)),
        ("Gemm", [X[0], X[1], THREE], {"broadcast": 1}, X[0] @ X[1] + THREE),
        ("Dropout", [X], {"is_test": 1}, X),
        (
            "BatchNormalization",
            [X, THREE, THREE, THREE, abs(THREE)],
            {"is_test": 1, "epsilon": 0.0},
            (X - THREE[:, None]) * (THREE / np.sqrt(abs(THREE)))[:, None] + THREE[:, None],
        ),
        ("Relu", [X], {"opset": 1, "consumed_inputs": [0]}, X.clip(0)),
        ("Selu", [np.float32([1e3, -1e3])], {"opset": 5}, [1050.7, -1.0507 * 1.6732]),
        ("Clip", [np.float32([np.inf, -1])], {"opset": 5, "min": 0.0}, [np.inf, 0]),
        ("Concat", [X, X], {"opset": 3}, np.concatenate([X, X], 1)),
        ("Reshape", [X], {"opset": 4, "shape": [0, -1]}, X.reshape(2, 9)),
        ("GlobalLpPool", [X], {"opset": 1, "p": 1.5}, np.linalg.norm(X, 1.5, 2, keepdims=True)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_old_operator_set_keeps_its_own_meaning(op, arrays, options, wanted):
    got = run(op, *arrays, **{"opset": 6} | options)
    assert got.shape == np.shape(wanted)
    assert_allclose(got, wanted, 5e-7, 1e-6)


def test_a_function_is_read_in_its_own_operator_set():
    body = [helper.make_node("PRelu", ["a", "b"], ["c"])]
    old = helper.make_function(
        "local", "Old", ["a", "b"], ["c"], body, [helper.make_opsetid("", 6)]
    )
    model = node("Old", real(2, 3, 3), THREE, domain="local").model
    model.functions.append(old)
    got = braze.compile(model).run({"x0": X})["y0"]
    assert_array_equal(got, np.where(X < 0, X * THREE[:, None], X))


def reshaping(target, allowzero=0):
    """`x` has the sizes a and b, and another input has the size c."""
    return from_text(
        "(float[a, b] x, float[c] other) => (float[rows, columns] y)",
        f"""a = Shape<end = 1>(x)  b = Shape<start = 1>(x)  c = Shape(other)
            rest = Constant<value_ints = [-1]>()  two = Constant<value_ints = [2]>()
            half = Div(a, two)  less = Sub(c, two)
            target = Concat<axis = 0>({target})  y = Reshape<allowzero = {allowzero}>(x, target)""",
    )


def feed(a, b, c):
    return {"x": np.arange(a * b, dtype="f").reshape(a, b), "other": np.zeros(c, "f")}


@pytest.mark.parametrize(
    ("model", "samples"),
    [
        (reshaping("c, rest"), [(3, 4, 0), (3, 4, 2), (0, 4, 2)]),
        (reshaping("a, c"), [(3, 4, 0), (3, 4, 4), (0, 4, 0), (3, 0, 0)]),
        (reshaping("less, rest"), [(3, 4, 2), (3, 4, 8)]),
        (reshaping("half, rest"), [(1, 4, 0), (4, 4, 0)]),
        (reshaping("b, a"), [(0, 0, 0), (2, 3, 0)]),
        (reshaping("b, a", allowzero=1), [(0, 3, 0), (3, 0, 0)]),
    ],
)
def test_a_zero_that_only_a_run_knows_copies_the_inputs_size(model, samples):
    executable, reference = braze.compile(model), oracle(model)
    for sizes in samples:
        assert_same(executable.run(feed(*sizes))["y"], reference.run(None, feed(*sizes))[0])


def test_a_target_that_regroups_the_inputs_sizes_stays_simple_and_refuses_a_zero():
    executable = braze.compile(reshaping("b, rest"))
    assert executable.outputs[0].shape == ("b", "a")
    with pytest.raises(braze.Error, match="Reshape 'y' needs b not to be 0, which would copy"):
        executable.run(feed(3, 0, 0))


def test_a_value_for_an_initialiser_is_refused_and_not_ignored():
    model = node("Add", real(3), THREE).model
    model.graph.input.append(helper.make_tensor_value_info("x1", TensorProto.FLOAT, [3]))
    with pytest.raises(braze.Error, match="'x1'"):
        braze.compile(model).run({"x0": THREE, "x1": THREE * 2})


def test_a_negative_label_is_reported_as_it_was_given():
    with pytest.raises(braze.Error, match="index -1 is out of range for an axis of size 3"):
        run("NegativeLogLikelihoodLoss", X[0], np.int64([0, -1, 2]))
