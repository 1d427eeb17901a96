"""The onnx package's own node tests, through `braze.onnx_backend`."""

import re
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner
from onnx.reference import ReferenceEvaluator

import braze
from braze import onnx_backend


def in_onnxruntime(model):
    return onnxruntime.InferenceSession(model.SerializeToString())


class InFloat64(ReferenceEvaluator):
    def run(self, names, feed):
        wide = {name: x.astype(float) if x.dtype == np.float32 else x for name, x in feed.items()}
        return [y.astype(np.float32) for y in super().run(names, wide)]


# Cases whose stored outputs another implementation misses too. braze must then agree with that
# one, at the case's own tolerance, and the case does not count as passed.
DISPUTED = {
    # The stored divisor counts what ceil_mode adds beyond the padding.
    r"test_averagepool_3d_.*_count_include_pad_is_1_ceil_mode_is_True": in_onnxruntime,
    # A sum of 1 and less than its last bit is 1, whose logarithm is 0.
    r"test_logsoftmax_small_log_probability_float(32|64)_.*_expanded(_ver18)?": ReferenceEvaluator,
    # Ten elements are exactly 0, but the stored ones hold a rounding error of 2e-7.
    r"test_dft_inverse(_opset19)?": InFloat64,
}
# The stored outputs are NumPy's draws, which no other generator repeats.
RANDOM = r"test_bernoulli.*|test_training_dropout(_default)?(_mask)?"


def arrays(values):
    return [onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in values]


def outcome(case):
    oracle = next((make for name, make in DISPUTED.items() if re.fullmatch(name, case.name)), None)
    try:
        prepared = onnx_backend.prepare(case.model)
        for inputs, outputs in case.data_sets:
            got, want = prepared.run(arrays(inputs)), arrays(outputs)
            if oracle:
                names = [port.name for port in case.model.graph.input]
                want = oracle(case.model).run(None, dict(zip(names, arrays(inputs), strict=True)))
            if re.fullmatch(RANDOM, case.name):
                assert [(y.dtype, y.shape) for y in got] == [(y.dtype, y.shape) for y in want]
                return "random"
            Runner.assert_similar_outputs(want, got, case.rtol, case.atol)
    except braze.Error as error:
        return f"{case.name}: {error}" if "internal error" in str(error) else "refused"
    except AssertionError as error:
        return f"{case.name}: {error}"
    return "disputed" if oracle else "passed"


@pytest.mark.parametrize(
    ("stride", "fewest_passes"),
    [
        pytest.param(5, 425, id="slice"),
        pytest.param(1, 2126, id="all", marks=pytest.mark.exhaustive),
    ],
)
def test_each_node_test_passes_or_is_refused(stride, fewest_passes):
    np.random.seed(0)  # The cases draw their inputs from NumPy's global generator.
    with warnings.catch_warnings(action="ignore"):
        outcomes = [outcome(case) for case in load_model_tests(kind="node")[::stride]]
    counts = {kind: outcomes.count(kind) for kind in ("passed", "disputed", "random", "refused")}
    print(f"onnx {onnx.__version__}: {len(outcomes)} cases, {counts}")
    assert [failure for failure in outcomes if failure not in counts] == []
    assert counts["passed"] >= fewest_passes


def from_text(signature, body):
    return onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 21]> graph {signature} {{ {body} }}'
    )


RESHAPE = from_text(
    "(float[N] x, int64[1] rows) => (float[R, C] y)",
    """size = Shape(x)
       columns = Div(size, rows)
       shape = Concat<axis = 0>(rows, columns)
       y = Reshape(x, shape)""",
)
X = np.arange(12, dtype=np.float32)


SUM = from_text(
    "(float[M, N] x, int64[1] axes) => (float[K] y)", "y = ReduceSum<keepdims = 0>(x, axes)"
)


def test_only_inputs_that_decide_axes_are_compiled_in_once_for_each_value(monkeypatch):
    reshape, total = onnx_backend.prepare(RESHAPE), onnx_backend.prepare(SUM)
    compiled = []
    monkeypatch.setattr(
        "braze._specialiser.Executable", lambda new: compiled.append(1) or braze.Executable(new)
    )
    for x, rows, axis in [(X, 2, 0), (X, 3, 1), (X[:6], 2, 0), (-X, 3, 1)]:
        (matrix,) = reshape.run([x, np.int64([rows])])
        np.testing.assert_array_equal(matrix, x.reshape(rows, -1))
        np.testing.assert_array_equal(total.run([matrix, np.int64([axis])])[0], matrix.sum(axis))
    assert len(compiled) == 2


def test_inputs_and_outputs_also_go_by_name():
    outputs = onnx_backend.run_model(RESHAPE, {"rows": np.int64([4]), "x": X})
    assert outputs["y"].shape == (4, 3)


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ([X], "expected 2 inputs, got 1"),
        ({"x": X}, "missing input 'rows'"),
        ([X, np.int32([2])], r"input 'rows': expected int64\[1\], got int32"),
    ],
)
def test_wrong_inputs_are_refused(inputs, cause):
    with pytest.raises(braze.Error, match=cause):
        onnx_backend.run_model(RESHAPE, inputs)


def test_a_node_runs_alone():
    clip = onnx.helper.make_node("Clip", ["x", "", "high"], ["y"])
    np.testing.assert_array_equal(
        onnx_backend.run_node(clip, [X, np.float32(4)])["y"], X.clip(max=4)
    )
    old = onnx.helper.make_node("Clip", ["x"], ["y"], min=3.0)
    np.testing.assert_array_equal(onnx_backend.run_node(old, [X], opset_version=9)[0], X.clip(3))


def test_compatibility_depends_on_the_operators_and_the_device():
    assert onnx_backend.is_compatible(RESHAPE)
    assert not onnx_backend.is_compatible(RESHAPE, "CUDA")
    assert not onnx_backend.is_compatible(
        from_text("(float[N] x) => (float[N] y)", "y = StringNormalizer(x)")
    )
