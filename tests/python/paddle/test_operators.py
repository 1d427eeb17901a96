"""Every Paddle operator, compiled once and compared with eager Paddle at two sizes."""

import json
import re

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import nn
from paddle.incubate.nn.functional import fused_linear
from paddle_cases import CASES, IMAGE, LABELS, SIZES, TOKENS, Function, X
from paddle_inputs import real, whole
from paddle_saved import assert_matches, edit, operations, save, write_trace

import braze

#: Saving prunes these, or Paddle no longer writes them, or eager Paddle cannot judge them.
TESTED_APART = {"assign_out", "increment", "shape"} | {
    "bernoulli",
    "empty",
    "empty_like",
    "fused_gemm_epilogue",
    "gaussian",
    "randint",
    "uniform",
}


@pytest.fixture
def saved(tmp_path):
    def run(function, *inputs, write=save):
        specs = [x.spec(f"x{i}") for i, x in enumerate(inputs)]
        layer = function if isinstance(function, nn.Layer) else Function(function)
        return write(layer, specs, tmp_path)

    return run


def results(executable, *arrays, seed=None):
    inputs = {f"x{i}": array for i, array in enumerate(arrays)}
    if seed is not None:
        inputs["seed"] = np.array(seed, np.uint64)
    return list(executable.run(inputs).values())


def sample(described, sizes=SIZES[1]):
    return described.sample(sizes, np.random.default_rng(0))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_saved_program_matches_eager_paddle(case, tmp_path):
    layer = case.make()
    executable = braze.compile(save(layer, case.specs(), tmp_path))
    for sizes in SIZES:
        assert_matches(executable, layer, case.samples(sizes))


def test_every_operator_has_a_case(tmp_path):
    reached = set(TESTED_APART)
    for case in CASES:
        text = save(case.make(), case.specs(), tmp_path).read_text()
        reached.update(re.findall(r'"#":"[01]\.(\w+?)_?"', text))
    assert {name for _, names in braze._native.paddle_operators() for name in names} <= reached


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("exp-minus-x", 1),
        ("layer-norm", 1),
        ("rms-norm", 1),
        ("rotary", 1),
        ("repeat-kv", 1),
        ("causal-mask", 1),
        ("sequence-mask", 1),
        ("linear", 1),
    ],
)
def test_kernel_counts(name, count, tmp_path):
    (case,) = [case for case in CASES if case.name == name]
    assert len(braze.compile(save(case.make(), case.specs(), tmp_path)).kernels) == count


def test_random_numbers_have_their_distributions_and_follow_the_seed(saved):
    def draw(x):
        shape = paddle.shape(x)
        uniform = [paddle.uniform(shape, min=1, max=3), paddle.uniform(shape, "float64", 1, 3)]
        others = [paddle.normal(1.0, 2.0, shape), paddle.randint(-2, 3, shape), paddle.bernoulli(x)]
        return [*uniform, paddle.uniform(shape, min=1, max=3), *others]

    executable = braze.compile(saved(draw, X))
    chances = np.full((400, 500), 0.2, np.float32)
    drawn = results(executable, chances, seed=7)
    moments = [(2, 1 / 3)] * 3 + [(1, 4), (0, 2), (0.2, 0.16)]
    for values, (mean, variance) in zip(drawn, moments, strict=True):
        assert values.mean() == pytest.approx(mean, abs=0.02)
        assert values.var() == pytest.approx(variance, rel=0.02)
    assert set(np.unique(drawn[4])) == {-2, -1, 0, 1, 2}

    np.testing.assert_array_equal(results(executable, chances, seed=7)[0], drawn[0])
    streams = [*drawn, *results(executable, chances, seed=8)]
    correlations = np.corrcoef([values.ravel() for values in streams])
    assert np.abs(correlations - np.eye(len(streams))).max() < 0.02


def test_a_fixed_seed_needs_no_input(saved):
    executable = braze.compile(saved(lambda x: x + paddle.uniform([8], seed=3), real(8)))
    assert [spec.name for spec in executable.inputs] == ["x0"]


@pytest.mark.parametrize(
    ("mode", "rate", "scale"),
    [
        ("upscale_in_train", 0.25, 1 / 0.75),
        ("downgrade_in_infer", 0.25, 1),
        ("upscale_in_train", 1, 0),
    ],
)
def test_dropout_in_training_keeps_what_its_mask_says(mode, rate, scale, saved):
    def dropout(x):
        y = paddle._C_ops.dropout(x, None, rate, False, mode, 0, False)
        return y, y.get_defining_op().result(1)

    executable = braze.compile(saved(lambda x: dropout(x), X, write=write_trace))
    assert [spec.name for spec in executable.outputs] == ["y0", "y1"]

    x = sample(real(300, 400))
    y, mask = results(executable, x, seed=1)
    assert mask.dtype == np.uint8
    assert mask.mean() == pytest.approx(1 - rate, abs=0.01)
    np.testing.assert_allclose(y, x * mask * scale, rtol=1e-6)


def test_batch_norm_in_training_updates_its_statistics_in_place(saved):
    def normalize(x, mean, variance):
        y = F.batch_norm(x, mean, variance, None, None, training=True, momentum=0.8)
        return y, mean * 2, variance * 2

    inputs = (IMAGE, real(4), real(4, low=0.5))
    executable = braze.compile(saved(normalize, *inputs, write=write_trace))
    assert_matches(executable, normalize, [sample(x) for x in inputs])


def test_dropout_between_recurrent_layers_spares_the_first(saved):
    lstm = nn.LSTM(8, 6, 2, dropout=0.5)
    executable = braze.compile(edit(saved(lstm, TOKENS), "rnn", is_test=False))
    x = sample(TOKENS)
    lstm.eval()
    expected = lstm(paddle.to_tensor(x))[1][0].numpy()
    hidden = results(executable, x, seed=0)[1]
    np.testing.assert_allclose(hidden[0], expected[0], atol=1e-6)
    assert not np.allclose(hidden[1], expected[1], atol=1e-3)


def test_an_in_place_operation_changes_what_later_ones_read(saved):
    def overwrite(x):
        total, copy = x.sum(), x * 2
        before = copy * total
        paddle.increment(total, 1.5)
        paddle.assign(x.exp(), copy)
        return before, copy * total

    assert_matches(braze.compile(saved(overwrite, X, write=write_trace)), overwrite, [sample(X)])


def test_the_fused_linear_layer_of_gpus(saved):
    inputs = (TOKENS, real(3, 8), real(3))
    executable = braze.compile(saved(lambda x, w, b: fused_linear(x, w, b, True), *inputs))
    assert_matches(executable, lambda x, w, b: x @ w.T + b, [sample(x) for x in inputs])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: paddle.empty(paddle.shape(x), "int32"),
        lambda x: paddle._C_ops.empty_like(x, paddle.int32, paddle.CPUPlace()),
    ],
)
def test_an_empty_tensor_has_its_shape(function, saved):
    executable = braze.compile(saved(function, X))
    (y,) = results(executable, sample(X))
    assert (y.dtype, y.shape) == (np.int32, sample(X).shape)


def test_the_older_shape_operator_gives_int32(saved):
    path = saved(lambda x: paddle.shape(x), X)
    path.write_text(path.read_text().replace("1.shape64", "1.shape"))
    (shape,) = results(braze.compile(path), sample(X))
    assert (shape.dtype, tuple(shape)) == (np.int32, sample(X).shape)


def test_one_element_of_a_list_can_be_picked(saved):
    path = saved(lambda x: x.split(2, -1)[1], TOKENS)
    program = json.loads(path.read_text())
    (split,) = [operation for operation in operations(program) if operation["#"] == "0.split"]
    index = {"N": "index", "AT": {"#": "0.a_i32", "D": 1}}
    split.update({"#": "0.slice", "A": [index], "O": split["O"][1:]})
    path.write_text(json.dumps(program))
    assert_matches(braze.compile(path), lambda x: x[..., 4:], [sample(TOKENS)])


@pytest.mark.parametrize("label", [-1, 8])
@pytest.mark.parametrize(
    ("operator", "function"),
    [
        ("embedding", lambda x, i: F.embedding(i, x)),
        ("one_hot", lambda x, i: F.one_hot(i, 8) * x),
        ("cross_entropy_with_softmax", lambda x, i: F.cross_entropy(x, i)),
    ],
)
def test_a_class_that_does_not_exist_fails_the_run(operator, function, label, saved):
    executable = braze.compile(saved(function, real(8, 8), LABELS))
    with pytest.raises(braze.Error, match=rf"pd_op\.{operator} %\d+.*index {label} is out of"):
        results(executable, sample(real(8, 8)), np.full(8, label))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda n: n.astype("complex64"), r"pd_op\.cast %\d+: the dtype 'complex64' is not"),
    ],
)
def test_what_cannot_be_compiled_is_refused_with_its_operation(function, message, saved):
    with pytest.raises(braze.Error, match=message):
        braze.compile(saved(function, whole("n")))
