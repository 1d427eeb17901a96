"""What only `strict` compiles, and what PyTorch's tracing spells in unusual ways, matches eager."""

import math

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import braze

aten = torch.ops.aten


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    torch.manual_seed(0)


def compiled(function, dynamic=None, strict=True):
    return torch.compile(
        function, backend="braze", dynamic=dynamic, fullgraph=True, options={"strict": strict}
    )


def with_gradients(function, *inputs):
    inputs = [x.clone().requires_grad_() for x in inputs]
    result = function(*inputs)
    weights = (torch.arange(result.numel()) % 7 - 2.0).view(result.shape)
    return result, torch.autograd.grad(result, inputs, weights)


@pytest.mark.parametrize("strict", [False, True], ids=["default", "strict"])
@pytest.mark.parametrize(
    "draw",
    [lambda x: x * torch.bernoulli(torch.full_like(x, 0.5)), lambda x: functional.dropout(x) / 2],
    ids=["bernoulli", "dropout"],
)
def test_a_checkpoint_sees_the_same_draw_in_both_passes(draw, strict):
    x = torch.ones(4000, requires_grad=True)
    y = compiled(lambda x: checkpoint(draw, x, use_reentrant=False), strict=strict)(x)
    y.sum().backward()
    assert x.grad.equal(y)
    assert abs(y.mean() - 0.5) < 0.05


def test_a_condition_on_sizes_is_an_operand():
    def function(x):
        rows, columns = x.shape
        is_tall = rows > columns
        return x * is_tall + ((rows % 2 == 0) | (columns / 2 < 1.75)), (x > 0) == is_tall

    fast = compiled(function, dynamic=True)
    for shape in ((5, 4), (4, 9), (7, 3), (3, 8)):
        x = torch.randn(shape)
        assert_close(fast(x), function(x))


def test_a_product_of_halves_is_not_rounded_before_its_bias():
    bias, a, b = (torch.tensor(x).bfloat16() for x in ([-256], [[16, 1]], [[16], [1]]))
    assert compiled(torch.addmm)(bias, a, b).item() == 1


class TestOverlappingInputs:
    @staticmethod
    def update(a, b):
        a.mul_(2)
        b.add_(1)
        return a + b

    @pytest.mark.parametrize("dynamic", [False, True], ids=["static", "symbolic"])
    @pytest.mark.parametrize(
        "views",
        [lambda x: (x[1:], x[:-1]), lambda x: (x[:4, 1:4], x.t()[2:6, :3])],
        ids=["rows", "blocks"],
    )
    def test_each_sees_the_writes_to_the_other(self, views, dynamic):
        ours, eager = torch.arange(36.0).view(6, 6).clone(), torch.arange(36.0).view(6, 6).clone()
        assert_close(compiled(self.update, dynamic)(*views(ours)), self.update(*views(eager)))
        assert_close(ours, eager)

    def test_strict_refuses_an_input_that_has_moved_in_its_storage(self):
        fast = compiled(lambda x: x.as_strided_scatter(torch.ones(2), (2,), (2,), 1))
        assert fast(torch.zeros(5)).tolist() == [0, 1, 0, 1, 0]
        with pytest.raises(braze.Error, match="no storage offset"):
            fast(torch.zeros(6)[1:])


class TestSorting:
    @pytest.mark.parametrize("descending", [False, True])
    def test_ties_keep_their_order_and_nan_is_greatest(self, descending):
        def function(x):
            return x.sort(dim=0, descending=descending, stable=True)

        choices = torch.tensor([-math.inf, -1, -0.0, 0, 2, math.inf, math.nan])
        fast = compiled(function, dynamic=True)
        for shape in ((37, 3), (5, 20)):
            x = choices[torch.randint(len(choices), shape)]
            assert_close(fast(x), function(x), rtol=0, atol=0, equal_nan=True)

    def test_topk_takes_a_symbolic_count_and_has_a_gradient(self):
        def function(x):
            return x.topk(x.shape[1] // 3).values

        fast = compiled(function, dynamic=True)
        for x in (torch.randn(4, 9), torch.randn(3, 70)):
            assert_close(with_gradients(fast, x), with_gradients(function, x))

    def test_topk_gives_the_first_of_equals(self):
        values, places = compiled(lambda x: x.topk(3))(torch.tensor([1, 5, 7, 5, 5]))
        assert (values.tolist(), places.tolist()) == ([7, 5, 5], [2, 1, 3])


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_resizing_bytes_is_left_to_pytorch(mode):
    def function(x):
        return functional.interpolate(x + 1, scale_factor=1.7, mode=mode)

    x = torch.randint(255, (2, 3, 9, 8), dtype=torch.uint8)
    assert compiled(function, strict=False)(x).equal(function(x))
    with pytest.raises(Exception, match=f"strict, but .*\n.*upsample_{mode}2d"):
        compiled(function)(x)


class TestTransformerFastPath:
    @pytest.mark.parametrize(
        ("options", "mask"),
        [
            ({}, {}),
            ({"norm_first": True}, {"src_mask": torch.ones(5, 5).triu(1).bool()}),
            ({"activation": "gelu"}, {"src_key_padding_mask": torch.ones(3, 5).triu(3).bool()}),
        ],
    )
    @torch.no_grad()
    def test_an_encoder_layer(self, options, mask):
        layer = nn.TransformerEncoderLayer(8, 2, 12, batch_first=True, **options).eval()
        for parameter in layer.parameters():
            parameter.normal_(0, 0.4)
        x = torch.randn(3, 5, 8)
        assert_close(compiled(layer)(x, **mask), layer(x, **mask))

    @pytest.mark.parametrize("average", [False, True])
    @torch.no_grad()
    def test_self_attention_with_its_weights(self, average):
        layer = nn.MultiheadAttention(8, 2, batch_first=True).eval()

        def function(x):
            return aten._native_multi_head_attention(
                x, x, x, 8, 2, *layer.parameters(), None, True, average
            )

        x = torch.randn(3, 5, 8)
        assert_close(compiled(function, dynamic=True)(x), function(x))


class TestCudaOperators:
    """CUDA-only operators have no CPU kernel, so eager's portable ones are the reference."""

    @pytest.mark.parametrize("dynamic", [False, True], ids=["static", "symbolic"])
    @pytest.mark.parametrize(
        ("fused", "diagonal", "is_biased"),
        [
            (
                lambda q, k, v, b: aten._scaled_dot_product_flash_attention(q, k, v, 0.0, True),
                2,
                False,
            ),
            (lambda *x: aten._scaled_dot_product_efficient_attention(*x, True, 0.0, True), 0, True),
            (lambda *x: aten._scaled_dot_product_cudnn_attention(*x, True), 7, True),
        ],
        ids=["flash", "efficient", "cudnn"],
    )
    def test_attention(self, fused, diagonal, is_biased, dynamic):
        bias = torch.randn(2, 3, 5, 7)
        mask = bias * is_biased + torch.full((5, 7), -math.inf).triu(diagonal + 1)
        inputs = [torch.randn(2, length, 3, 8).transpose(1, 2) for length in (5, 7, 7)]
        assert_close(
            with_gradients(compiled(lambda *x: fused(*x, bias)[0], dynamic), *inputs),
            with_gradients(lambda *x: functional.scaled_dot_product_attention(*x, mask), *inputs),
        )

    def test_attention_differentiates_a_broadcast_bias(self):
        inputs = *(torch.randn(2, 3, length, 8) for length in (5, 7, 7)), torch.randn(1, 3, 5, 7)

        def fused(q, k, v, bias):
            return aten._scaled_dot_product_efficient_attention(q, k, v, bias, True)[0]

        assert_close(
            with_gradients(compiled(fused), *inputs),
            with_gradients(functional.scaled_dot_product_attention, *inputs),
        )

    def test_attention_and_its_gradients_drop_the_same_weights(self):
        """With the identity for values, the result shows which weights were dropped."""
        inputs = torch.randn(2, 3, 5, 8), torch.randn(2, 3, 8, 8), torch.eye(8).repeat(2, 3, 1, 1)
        fused = compiled(lambda *x: aten._scaled_dot_product_flash_attention(*x, 0.25)[0])
        result, gradients = with_gradients(fused, *inputs)
        kept = result.detach() != 0
        assert 0.6 < kept.float().mean() < 0.9

        def plain(q, k, v):
            return ((q @ k.mT / math.sqrt(8)).softmax(-1) * kept / 0.75) @ v

        assert_close((result, gradients), with_gradients(plain, *inputs))

    @pytest.mark.parametrize("training", [False, True], ids=["eval", "train"])
    def test_batch_norm(self, training):
        inputs = torch.randn(3, 4, 5, 2), torch.randn(4), torch.randn(4)
        ours, eager = ([torch.linspace(-1, 1, 4), torch.linspace(1, 2, 4)] for _ in range(2))
        fast = compiled(lambda *x: aten.cudnn_batch_norm(*x, *ours, training, 0.3, 0.01)[0])
        assert_close(
            with_gradients(fast, *inputs),
            with_gradients(
                lambda x, *affine: functional.batch_norm(x, *eager, *affine, training, 0.3, 0.01),
                *inputs,
            ),
        )
        assert_close(ours, eager)
