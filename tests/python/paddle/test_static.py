"""What braze.paddle.to_static compiles agrees with eager Paddle, values and gradients."""

import copy

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.distribution import Laplace
from paddle.static import InputSpec
from paddle.vision import models
from paddle_cases import CASES, SIZES
from paddle_eager import assert_agree, results_and_gradients, tensors_of
from paddle_inputs import randomize, real
from paddle_language_model import LanguageModel
from paddle_subgraphs import subgraphs

from braze import _compiler
from braze.paddle import to_static

SUBGRAPHS = subgraphs(width=512, heads=8, longest=40)
SUBGRAPH_SIZES = [{"n": 1, "m": 7, "rows": 1}, {"n": 3, "m": 33, "rows": 21}]
# The number of kernels in each subgraph's forward and backward pass.
KERNELS = {
    "exp_minus_x": (1, 1),
    "softmax": (1, 1),
    "layer_norm": (1, 2),
    "rms_norm": (1, 2),
    "rms_norm_leading": (1, 2),
    "rotary": (2, 2),
    "repeat_kv": (1, 1),
    "swiglu": (1, 2),
    "causal_mask": (1, 1),
    "log_softmax_index_sample": (1, 3),
    "sequence_mask": (1, 0),
    "sequence_mask_to_longest": (3, 0),
    "laplace_log_prob": (1, 1),
    "laplace_cdf": (1, 1),
    "laplace_icdf": (1, 1),
    "laplace_kl": (1, 1),
}
# Where eager Paddle's gradient is no reference.
UNCOMPARABLE = {
    "nan-to-num": "it has NaN from the elements that were replaced",
    "clip-by-norm": "it has none",
    "diag-embed": "it has none",
    "while": "braze has none, and leaves the loop to Paddle",
    "cross-entropy-soft": "it takes each row of labels to sum to 1",
}


def compile_subgraph(name, **options):
    function, inputs, _ = SUBGRAPHS[name]
    return to_static(function, [x.spec(f"x{i}") for i, x in enumerate(inputs)], **options)


def samples(name, sizes):
    random = np.random.default_rng(0)
    return [x.sample(sizes, random) for x in SUBGRAPHS[name].inputs]


def checked_at_all_sizes(name):
    compiled = compile_subgraph(name, strict=True)
    function, _, variables = SUBGRAPHS[name]
    for sizes in SUBGRAPH_SIZES:
        assert_agree(compiled, function, samples(name, sizes), variables=variables)
    return compiled


@pytest.fixture
def same_target_everywhere(monkeypatch):
    """Fusion's close calls depend on the width of the host's vectors."""
    options = _compiler.options("x86-64-v2")
    monkeypatch.setattr(_compiler, "options", lambda *_, **__: options)


def kernel_counts(compiled):
    report = compiled.report()
    return len(report.forward), len(report.backward)


# The default run takes every third case. test_operators.py runs the forward pass of them all.
@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, id=case.name, marks=[pytest.mark.exhaustive] if i % 3 else [])
        for i, case in enumerate(CASES)
        if case.name != "in-place"  # It is refused, as test_calls.py shows.
    ],
)
def test_every_operator(case):
    layer = case.make()
    # Paddle cannot differentiate a recurrent layer that is in evaluation mode.
    for inner in layer.sublayers(include_self=True):
        inner.training = isinstance(inner, nn.layer.rnn.RNNBase)
    compiled = to_static(layer, case.specs(), strict=True)
    for sizes in SIZES:
        with paddle.set_grad_enabled(case.name not in UNCOMPARABLE):
            assert_agree(compiled, layer, case.samples(sizes))
    assert compiled.report().compiles == 1


@pytest.mark.parametrize("name", KERNELS)
def test_a_subgraph_is_compiled_once_for_all_sizes(name):
    assert checked_at_all_sizes(name).report().compiles == 1


@pytest.mark.parametrize("name", KERNELS)
def test_a_subgraph_is_fused(name, same_target_everywhere):
    compiled = checked_at_all_sizes(name)
    assert kernel_counts(compiled) == KERNELS[name]


def test_laplace_entropy():
    def entropy(loc, scale):
        # Eager Paddle's backward pass crashes unless the location is used too.
        distribution = Laplace(loc, scale)
        return distribution.entropy() + distribution.mean * 0

    compiled = compile_subgraph("laplace_entropy", strict=True)
    for sizes in SUBGRAPH_SIZES:
        assert_agree(compiled, entropy, samples("laplace_entropy", sizes))
    assert (kernel_counts(compiled), compiled.report().compiles) == ((1, 1), 1)


def test_add_dropout_layer_norm_by_its_mask_and_statistics():
    def function(x, residual, gain, bias):
        dropped = nn.functional.dropout(x, 0.25)
        return nn.functional.layer_norm(residual + dropped, 512, gain, bias), dropped != 0

    name = "add_dropout_layer_norm"
    compiled = to_static(function, [x.spec("x") for x in SUBGRAPHS[name].inputs], strict=True)
    for sizes in SUBGRAPH_SIZES:
        arrays = samples(name, sizes)
        (y, mask), gradients = results_and_gradients(compiled, arrays)
        assert abs(mask.mean() - 0.75) < 4 * np.sqrt(0.25 * 0.75 / mask.size)

        def with_that_mask(x, residual, gain, bias, mask=mask):
            dropped = x * paddle.to_tensor(mask, "float32") / 0.75
            return nn.functional.layer_norm(residual + dropped, 512, gain, bias), dropped != 0

        (expected, _), expected_gradients = results_and_gradients(with_that_mask, arrays)
        for got, wanted in zip([y, *gradients], [expected, *expected_gradients], strict=True):
            np.testing.assert_allclose(got, wanted, 1e-4, 1e-4)
        normal = (y - arrays[3]) / arrays[2]
        np.testing.assert_allclose(np.median(normal.std(-1)), 1, 1e-3)
    assert (kernel_counts(compiled), compiled.report().compiles) == ((1, 2), 1)


def test_dropout_follows_paddles_seed():
    compiled = to_static(nn.Dropout(0.5))
    x = paddle.ones([1000])

    def two_draws():
        paddle.seed(5)
        return [compiled(x).numpy().tolist() for _ in range(2)]

    first, second = two_draws()
    assert first != second
    assert two_draws() == [first, second]


@pytest.mark.parametrize("name", ["rms_norm", "rms_norm_leading"])
def test_a_denied_mean_stays_with_paddle(name, caplog):
    compiled = compile_subgraph(name, deny=["pd_op.mean"])
    for sizes in SUBGRAPH_SIZES:
        assert_agree(compiled, SUBGRAPHS[name].function, samples(name, sizes))
    [(operation, reason)] = compiled.report().left.items()
    assert operation.startswith("pd_op.mean %")
    assert reason == "pd_op.mean is denied"
    assert caplog.text.count(reason) == 1
    assert compiled.report().compiles == 2


def train(layer, call, batches, decay):
    optimizer = paddle.optimizer.SGD(0.5, layer.parameters(), weight_decay=decay)
    losses = []
    for batch in batches:
        loss = call(*batch)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        losses.append(loss.item())
    return losses


def assert_same_state(ours, theirs, tolerance):
    for (name, got), wanted in zip(
        ours.state_dict().items(), theirs.state_dict().values(), strict=True
    ):
        np.testing.assert_allclose(got.numpy(), wanted.numpy(), 0, tolerance, err_msg=name)


def test_a_language_model_trains_as_it_does_eagerly(same_target_everywhere):
    paddle.seed(0)
    eager = LanguageModel(words=50, size=16, layers=2, steps=3)
    layer = copy.deepcopy(eager)
    words, state = InputSpec([None, 3], "int64"), InputSpec([2, None, 16])
    compiled = to_static(layer, [words, words, state, state], strict=True)
    random = np.random.default_rng(0)
    batches = []
    for step in range(20):
        text = (random.integers(0, 8, (4 + step % 2 * 7, 1)) + np.arange(4)) % 50
        start = paddle.zeros([2, len(text), 16])
        batches.append([*map(paddle.to_tensor, (text[:, :-1], text[:, 1:])), start, start])

    decay = paddle.regularizer.L1Decay(1e-3)
    losses = train(compiled, lambda *batch: compiled(*batch)[0], batches, decay)
    expected = train(eager, lambda *batch: eager(*batch)[0], batches, decay)
    np.testing.assert_allclose(losses, expected, 1e-4)
    assert losses[-1] < 0.8 * losses[0]
    assert_same_state(layer, eager, 1e-4)
    assert (kernel_counts(compiled), compiled.report().compiles) == ((23, 36), 1)


def test_a_residual_network_trains_and_keeps_its_statistics():
    paddle.seed(0)
    block = models.resnet.BasicBlock(8, 8)
    pooling = [nn.MaxPool2D(3, 2, 1), block, nn.AdaptiveAvgPool2D(1), nn.Flatten()]
    eager = randomize(nn.Sequential(nn.Conv2D(3, 8, 3, 2, 1), *pooling, nn.Linear(8, 2)))
    layer = copy.deepcopy(eager)
    image = real("n", 3, 16, 16)
    compiled = to_static(layer, [image.spec("x")], strict=True)
    batches = [tensors_of([image.sample({"n": n}, np.random.default_rng(n))]) for n in (2, 5, 3)]
    train(layer, lambda x: compiled(x).square().mean() / 10, batches, None)
    train(eager, lambda x: eager(x).square().mean() / 10, batches, None)
    assert_same_state(layer, eager, 1e-4)
    assert compiled.report().compiles == 1
