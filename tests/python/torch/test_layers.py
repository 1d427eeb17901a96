"""Convolution, pooling, batch norm and attention match eager PyTorch, in values and gradients."""

import copy
import logging
import math

import pytest
import torch
from comparison import assert_close
from torch import nn
from torch.nn import functional


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    torch.manual_seed(0)


def strictly(layer, dynamic):
    return torch.compile(
        layer, backend="braze", dynamic=dynamic, fullgraph=True, options={"strict": True}
    )


def observe(layer, function, inputs):
    """Results, the gradients of inputs and parameters, and the state that is left."""
    inputs = [x.clone().requires_grad_(x.is_floating_point()) for x in inputs]
    results = function(*inputs)
    first = results[0] if isinstance(results, tuple) else results
    own = list(layer.parameters()) if isinstance(layer, nn.Module) else []
    state = list(layer.buffers()) if isinstance(layer, nn.Module) else []
    if not first.requires_grad:
        return results
    weights = torch.randint(-3, 4, first.shape, generator=torch.Generator().manual_seed(1))
    leaves = [x for x in inputs + own if x.requires_grad]
    return results, torch.autograd.grad(first, leaves, weights.to(first.dtype)), state


def check(layer, *calls, dynamic, tolerance=2e-5):
    """Each call is a list of inputs. With static sizes, only the first is made."""
    twin = copy.deepcopy(layer)
    compiled = strictly(twin, dynamic)
    for inputs in calls if dynamic else calls[:1]:
        got, want = observe(twin, compiled, inputs), observe(layer, layer, inputs)
        assert_close(got, want, relative=tolerance, absolute=tolerance)


def whole(*shape):
    """Sums of these are exact in any order."""
    return torch.randint(-9, 10, shape).float()


def images(rank, draw=torch.randn):
    return [
        [draw(2, 4, *(9, 11, 8)[:rank])],
        [draw(3, 4, *(14, 8, 13)[:rank])],
    ]


def layers(*cases):
    return pytest.mark.parametrize("layer", cases, ids=str)


def spatial_rank(layer):
    return int(type(layer).__name__[-2])


both_sizings = pytest.mark.parametrize(
    "dynamic", [pytest.param(False, marks=pytest.mark.exhaustive), True], ids=["static", "symbolic"]
)


@both_sizings
@layers(
    nn.Conv1d(4, 6, 3, stride=2, padding=4, dilation=2),
    nn.Conv2d(4, 5, 1, bias=False),
    nn.Conv2d(4, 6, (3, 2), stride=(2, 3), padding=(1, 0), dilation=(1, 2), groups=2),
    nn.Conv2d(4, 8, 3, stride=2, padding=1, groups=4),
    nn.Conv2d(4, 4, 3, padding="same", groups=4),
    nn.Conv3d(4, 2, (2, 3, 1), stride=(1, 2, 2), padding=(0, 1, 1), groups=2),
    nn.ConvTranspose1d(4, 4, 3, stride=2, dilation=3, output_padding=2, groups=4),
    nn.ConvTranspose2d(4, 6, (3, 2), stride=(2, 3), padding=(2, 0), output_padding=1, groups=2),
    nn.ConvTranspose3d(4, 3, 2, stride=(1, 2, 1), bias=False),
)
def test_convolution(layer, dynamic):
    for x in layer.state_dict().values():
        x.copy_(whole(*x.shape))
    check(layer, *images(spatial_rank(layer), whole), dynamic=dynamic, tolerance=0)


def test_a_convolution_takes_a_weight_of_any_size():
    calls = [
        [whole(2, 4, 9, 11), whole(6, 4, 3, 5)],
        [whole(3, 5, 12, 8), whole(7, 5, 4, 2)],
    ]
    check(lambda x, weight: functional.conv2d(x, weight, stride=2), *calls, dynamic=True)


def test_a_convolution_takes_channels_last():
    calls = [[x.to(memory_format=torch.channels_last)] for [x] in images(2)]
    check(nn.Conv2d(4, 6, 3, padding=1), *calls, dynamic=True)


def test_a_convolution_takes_an_empty_batch():
    check(nn.Conv2d(4, 6, 3, padding=1), [torch.randn(0, 4, 5, 5)], dynamic=False)


@both_sizings
@layers(
    nn.MaxPool1d(2, return_indices=True),
    nn.MaxPool2d(3, stride=2, padding=1, return_indices=True),
    nn.MaxPool2d((2, 3), (2, 3), 1, dilation=(1, 2), ceil_mode=True, return_indices=True),
    nn.MaxPool3d(2, stride=(1, 2, 3), ceil_mode=True, return_indices=True),
    nn.AdaptiveMaxPool2d((4, 15), return_indices=True),
    nn.AdaptiveMaxPool3d((2, None, 5), return_indices=True),
    nn.AvgPool1d(3),
    nn.AvgPool2d(3, stride=2, padding=1, ceil_mode=True),
    nn.AvgPool2d((2, 3), stride=2, padding=1, ceil_mode=True, count_include_pad=False),
    nn.AvgPool2d(2, stride=3, divisor_override=5),
    nn.AvgPool3d(3, stride=(1, 2, 3), padding=(1, 0, 1), count_include_pad=False),
    nn.AdaptiveAvgPool2d((4, 15)),
    nn.AdaptiveAvgPool2d((None, 1)),
    nn.AdaptiveAvgPool3d((2, 3, 5)),
)
def test_pooling(layer, dynamic):
    check(layer, *images(spatial_rank(layer)), dynamic=dynamic)


def test_max_pooling_breaks_ties_as_pytorch_does():
    choices = torch.tensor([-math.inf] * 12 + [0, 0, math.nan])
    x = choices[torch.randint(len(choices), (3, 12, 12))]
    check(nn.MaxPool2d(3, 2, 1, return_indices=True), [x], dynamic=False)
    check(nn.AdaptiveMaxPool2d(5, return_indices=True), [x], dynamic=False)


def test_max_pooling_of_integers_never_picks_the_padding():
    check(nn.MaxPool2d(2, 1, 1), [torch.randint(-9, -1, (2, 5, 5))], dynamic=False)


@both_sizings
@pytest.mark.parametrize("training", [False, True], ids=["eval", "train"])
@layers(
    nn.BatchNorm1d(4, affine=False),
    nn.BatchNorm2d(4, eps=0.1, momentum=0.3),
    nn.BatchNorm3d(4, track_running_stats=False),
)
def test_batch_norm(layer, training, dynamic):
    for x in layer.state_dict().values():
        x.copy_(torch.rand(x.shape) + 0.5)
    # Small, because the rounding in a weight's gradient grows with all that it sums.
    rank = spatial_rank(layer)
    calls = [torch.randn(2, 4, *(7, 5, 3)[:rank])], [torch.randn(3, 4, *(6, 3, 2)[:rank])]
    check(layer.train(training), *calls, dynamic=dynamic)


def test_instance_norm():
    check(nn.InstanceNorm2d(4, affine=True, track_running_stats=True), *images(2), dynamic=True)


@layers(
    nn.Upsample(scale_factor=2),
    nn.Upsample(size=(13, 6), mode="bilinear"),
    nn.Upsample(scale_factor=2, mode="bicubic", align_corners=True),
)
def test_upsampling(layer):
    check(layer, *images(2), dynamic=True)


@layers(nn.Conv2d(4, 6, 3), nn.AvgPool2d(3), nn.MaxPool2d(2), nn.BatchNorm2d(4))
def test_bfloat16(layer):
    x = torch.randn(2, 4, 6, 6, dtype=torch.bfloat16)
    check(layer.bfloat16(), [x], dynamic=False, tolerance=2e-2)


def sequences(key_heads=4):
    return [
        [
            torch.randn(batch, 4, queries, 8),
            torch.randn(batch, key_heads, keys, 8),
            torch.randn(batch, key_heads, keys, 8),
        ]
        for batch, queries, keys in [(3, 5, 7), (5, 19, 6)]
    ]


@both_sizings
@pytest.mark.parametrize(
    "options", [{}, {"is_causal": True, "scale": 0.7}, {"enable_gqa": True}], ids=str
)
def test_attention(options, dynamic):
    def attend(*inputs):
        return functional.scaled_dot_product_attention(*inputs, **options)

    check(attend, *sequences(2 if "enable_gqa" in options else 4), dynamic=dynamic)


@both_sizings
@pytest.mark.parametrize("is_additive", [False, True], ids=["boolean", "additive"])
def test_attention_gives_zeros_for_fully_masked_rows(is_additive, dynamic):
    def attend(query, key, value, keep):
        mask = torch.where(keep, keep.cumsum(-1) / 4, -math.inf)[0, 0] if is_additive else keep
        return functional.scaled_dot_product_attention(query, key, value, mask)

    calls = sequences()
    for inputs in calls:
        query, key, _ = inputs
        keep = torch.rand(len(query), 1, query.shape[2], key.shape[2]) < 0.6
        inputs.append(keep.index_fill(2, torch.tensor(1), False))
    check(attend, *calls, dynamic=dynamic)


def test_attention_also_gives_the_log_of_each_sum():
    def attend(*inputs):
        return torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(*inputs)

    check(attend, *sequences(), dynamic=False)


def test_convolution_attention_and_their_gradients_are_compiled_by_default(caplog):
    def layer(x, weight):
        y = functional.conv2d(x, weight).relu()
        return functional.scaled_dot_product_attention(y, y, y)

    inputs = [torch.randn(2, 4, 9, 9), torch.randn(3, 4, 2, 2) / 4]
    with caplog.at_level(logging.INFO, "braze.torch"):
        got = observe(layer, torch.compile(layer, backend="braze"), inputs)
    torch.testing.assert_close(got, observe(layer, layer, inputs), rtol=2e-5, atol=2e-5)
    assert "left to PyTorch" not in caplog.text


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((2, 3, 7), {"mode": "linear", "scale_factor": 2.0}),
        ((2, 3, 7), {"mode": "linear", "size": 7}),
        ((2, 3, 5, 6), {"mode": "bilinear", "size": (5, 11)}),
        ((2, 3, 5, 6), {"mode": "bilinear", "size": (1, 4), "align_corners": True}),
        ((2, 2, 3, 4, 5), {"mode": "trilinear", "scale_factor": 1.5}),
    ],
)
def test_linear_resizing_keeps_to_its_windows(shape, options, dynamic):
    def resize(x):
        return functional.interpolate(x, **options)

    x = torch.randn(shape)
    awkward = x.clone()
    awkward[0, 0].view(-1)[3] = math.nan
    awkward[1, 1].view(-1)[3:5] = torch.tensor([3e38, -3e38])
    check(resize, [x], dynamic=dynamic)
    torch.testing.assert_close(
        strictly(resize, dynamic)(awkward), resize(awkward), rtol=1e-4, atol=1e-5, equal_nan=True
    )
