"""Halide runs each kernel's unscheduled stages, as an oracle for all that follows fusion."""

import halide_bridge
import numpy as np
import pytest
import torch
from comparison import assert_close
from graphs import graph, normal
from halide_autoschedule import autoscheduled
from onnx_cases import CASES, X
from onnx_nodes import SIZES, assert_same, node, whole

import braze
from braze.gpu_check.fusion_workloads import FUSION_WORKLOADS
from braze.gpu_check.workload import by_name, to_onnx

OPERATORS = """
    BitShift Cast Cos Div Mod Round
    Concat CumSum DepthToSpace Gather GatherND Slice Split Trilu
    ArgMax MatMul RotaryEmbedding SoftmaxCrossEntropyLoss
"""
# Of each of these, only the first case, or the first few.
FIRST_CASES = {"Attention": 1, "AveragePool": 1, "Conv": 2, "Pad": 6}


def cases_of(operator):
    return [case for case in CASES if case.model.graph.name == operator][
        : FIRST_CASES.get(operator)
    ]


def sample(case):
    rng = np.random.default_rng(0)
    return {name: x.sample(SIZES[-1], rng) for name, x in case.inputs.items()}


def from_both(model, feed):
    """Each output from braze, and from Halide."""
    expected = halide_bridge.evaluate(model, list(feed.values()))
    return zip(braze.compile(model).run(feed).values(), expected, strict=True)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("name", FUSION_WORKLOADS)
def test_workload_matches_halide(name):
    torch.manual_seed(0)
    function, inputs = FUSION_WORKLOADS[name].make()
    dynamic = FUSION_WORKLOADS[name].dynamic
    # 19 is a whole vector and a masked one.
    inputs = [
        x[tuple(slice(19 if axis in axes else None) for axis in range(x.ndim))].contiguous()
        for x, axes in zip(inputs, dynamic, strict=True)
    ]
    feed = {name: x.numpy() for name, x in by_name(inputs).items()}
    for got, want in from_both(to_onnx(function, inputs, dynamic), feed):
        assert_close(got, want, of_largest=1e-5)


@pytest.mark.parametrize(
    "case",
    [case for operator in [*OPERATORS.split(), *FIRST_CASES] for case in cases_of(operator)],
    ids=lambda case: case.model.graph.name,
)
def test_operator_matches_halide(case):
    for got, want in from_both(case.model.SerializeToString(), sample(case)):
        assert_same(got, want)


def test_a_reduction_in_uneven_pieces_matches_halide():
    model = graph("int64[N] x", "y = ReduceSum(x)").SerializeToString()
    ((got, want),) = from_both(model, {"x": np.arange(40_000)})
    assert got == want == 40_000 * 39_999 // 2


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (node("ScatterElements", X, whole("M", "N", low=0, high=3), X), "a scatter"),
        (node("Pow", whole("N"), whole("N", low=0)), "power of integers"),
    ],
)
def test_what_halide_cannot_express_is_refused(case, reason):
    with pytest.raises(NotImplementedError, match=reason):
        from_both(case.model.SerializeToString(), sample(case))


def test_an_autoscheduled_pipeline_matches_braze():
    model, x = graph("float[M, N] x", "y = Softmax(x)").SerializeToString(), normal(40, 50)
    (got,) = autoscheduled("Li2018", model, [x])()
    assert_close(got, braze.compile(model).run({"x": x})["y"], of_largest=1e-5)
