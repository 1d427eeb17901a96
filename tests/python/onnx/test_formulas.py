"""LogCumSumExp, Det, scatters that average, FlexAttention and the optimisers."""

from typing import Any

import numpy as np
import onnx
import pytest
from comparison import assert_close
from formula_cases import HEADS, TRAINING, flex, step
from graphs import check, normal
from onnx.reference import ReferenceEvaluator
from onnx_nodes import Case, compare, node, real, whole

import braze


@pytest.mark.parametrize("axis", [0, 1])
def test_each_prefix_keeps_its_own_scale(axis: int) -> None:
    executable = braze.compile(node("LogCumSumExp", real("M", "N"), opset=29, axis=axis).model)
    for shape in [(1, 1), (0, 3), (16, 17), (5, 1000)]:
        x = normal(*shape) + np.linspace(-3000, 3000, shape[1], dtype=np.float32)
        want = np.logaddexp.accumulate(x.astype(np.float64), axis).astype(np.float32)
        assert_close(executable.run({"x0": x})["y0"], want, relative=1e-6, absolute=1e-6)


def test_a_prefix_keeps_its_infinities_and_its_nan() -> None:
    x = np.repeat(np.float32([-np.inf, 1, np.inf, -np.inf, np.nan, np.inf]), 19)
    y = braze.compile(node("LogCumSumExp", real("N"), opset=29).model).run({"x0": x})["y0"]
    with np.errstate(invalid="ignore"):
        assert_close(y, np.logaddexp.accumulate(x), relative=1e-6)


@pytest.mark.parametrize("side", [0, 1, 2, 3, 4, 7, 32])
def test_a_determinant_pivots_and_may_be_zero(side: int) -> None:
    x = normal(9, side, side)
    x[0] = np.eye(side)[::-1]
    x[1, :, :1] = 0
    executable = braze.compile(node("Det", real("B", side, side)).model)
    want = np.linalg.det(x.astype(np.float64)).astype(np.float32)
    assert_close(executable.run({"x0": x})["y0"], want, relative=2e-4)


@pytest.mark.parametrize("dtype", [np.int8, np.uint32, np.int64, np.uint64])
def test_a_mean_of_integers_rounds_down_and_does_not_overflow(dtype: Any) -> None:
    operands = whole(7, "N", dtype=dtype), whole("M", 1), whole("M", "N", dtype=dtype)
    model = node("ScatterND", *operands, opset=29, reduction="mean").model
    random, limits = np.random.default_rng(0), np.iinfo(dtype)
    x, updates = (random.integers(limits.min, limits.max, (n, 33), dtype, True) for n in (7, 20))
    feed = {"x0": x, "x1": random.integers(-3, 3, (20, 1)), "x2": updates}
    (want,) = ReferenceEvaluator(model).run(None, feed)
    np.testing.assert_array_equal(braze.compile(model).run(feed)["y0"], want, strict=True)


def modifier(body: str, signature: str = "(float[B, H, L, S] x) => (float[B, H, L, S] y)") -> Any:
    return onnx.parser.parse_graph(f"modifier {signature} {{ {body} }}")


def test_edited_scores_stay_in_the_attention_kernel() -> None:
    model = flex(*HEADS, score_mod=modifier("y = Tanh(x)")).model
    reference = ReferenceEvaluator(model)
    sizes = [{"B": 2, "M": 3, "N": 5}, {"B": 1, "M": 70, "N": 130}]
    assert check(model, lambda **feed: reference.run(None, feed), sizes) == ["attention", "reduce"]


def test_a_modifier_reads_the_values_around_it() -> None:
    case = flex(
        *HEADS,
        score_mod=modifier("bias = ReduceMean(x0)\n y = Mul(x, bias)"),
        prob_mod=modifier("y = Sqrt(x)"),
        scale=0.2,
    )

    def reference(x0: np.ndarray, x1: np.ndarray, x2: np.ndarray) -> np.ndarray:
        weights = np.exp(x0 @ x1.repeat(2, 1).swapaxes(2, 3) * 0.2 * x0.mean())
        return np.sqrt(weights / weights.sum(-1, keepdims=True)) @ x2.repeat(2, 1)

    check(case.model, reference, [{"B": 2, "M": 3, "N": 5}, {"B": 1, "M": 9, "N": 37}])


def test_a_modifier_works_in_the_precision_of_the_softmax() -> None:
    doubled = modifier("y = Add(x, x)", "(double[B, H, L, S] x) => (double[B, H, L, S] y)")
    case = flex(*HEADS, score_mod=doubled, softmax_precision=onnx.TensorProto.DOUBLE)
    compare(case.model, case.inputs)


X = real("N")


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (node("LogCumSumExp", whole("N")), "it takes floats, not int64"),
        (node("LogCumSumExp", real()), "axis 0 is out of range for rank 0"),
        (node("Det", real(2, 3)), r"it takes square matrices of floats, not float32\[2, 3\]"),
        (node("Det", real("N", "N")), "a matrix's side must be fixed, and at most 32, not N"),
        (node("ScatterElements", X, whole("N"), whole("N"), reduction="mean"), "cannot average"),
        (flex(X, X, X), "its inputs must have 4 axes"),
        (flex(*HEADS[:2], real("B", 3, "N", 6)), "the value must have the shape"),
        (flex(real("B", 3, "M", 8), *HEADS[1:]), "3 is not a multiple of 2"),
        (flex(*HEADS, score_mod=modifier("y = IsNaN(x)")), "score_mod must have one output, of"),
        (flex(*HEADS, prob_mod=modifier("y = Flatten(x)")), "the output of prob_mod must have"),
        (
            flex(*HEADS, score_mod=modifier("y = Neg(a)", "(float a, float b) => (float y)")),
            "score_mod has 2 inputs, but is given 1",
        ),
        (step("Adam", X, X, X), "it takes 2 inputs and then 4 lists of equal length, not 5"),
        (step("Adagrad", X, X, X, outputs=3), r"output 2 \('y2'\) is not supported"),
        (step("Momentum", X, X, X, alpha=0.5, beta=0.5), "attribute 'mode' is missing"),
        (node("Adagrad", real(2), whole(), X, X, X, domain=TRAINING), "input 0 must be a scalar"),
    ],
)
def test_a_refusal_names_the_node_and_the_cause(case: Case, cause: str) -> None:
    with pytest.raises(braze.Error, match=f"{case.model.graph.name} 'node': {cause}"):
        braze.compile(case.model)
