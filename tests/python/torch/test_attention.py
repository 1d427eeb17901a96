"""Attention's backward pass, its dropout and flex_attention, none of which stores the scores."""

import math
import re
from functools import partial

import pytest
import torch
from comparison import assert_close
from torch.nn.attention.flex_attention import (
    AuxRequest,
    BlockMask,
    create_block_mask,
    flex_attention,
)
from torch.nn.functional import scaled_dot_product_attention as attend
from torch.utils.checkpoint import checkpoint

pytestmark = [pytest.mark.usefixtures("regions"), pytest.mark.filterwarnings("ignore")]


def compiled(function, dynamic=None, strict=True):
    options = {"strict": strict}
    return torch.compile(
        function, backend="braze", dynamic=dynamic, fullgraph=True, options=options
    )


def exhaustive(*values):
    return [pytest.param(value, marks=pytest.mark.exhaustive) for value in values]


def operands(queries=70, keys=90, key_heads=4, dtype=torch.float32, requires_grad=True):
    shapes = (2, 4, queries, 16), (2, key_heads, keys, 16), (2, key_heads, keys, 16)
    return [torch.randn(shape, dtype=dtype, requires_grad=requires_grad) for shape in shapes]


def products(kernels):
    """The kinds of those kernels that multiply matrices."""
    kinds = (name.rstrip("0123456789") for name in kernels)
    return [kind for kind in kinds if kind.startswith(("dot", "attention"))]


def with_gradients(result, inputs):
    seed = torch.randn(result.shape, generator=torch.Generator().manual_seed(1)).bfloat16()
    wanted = [x for x in inputs if x.requires_grad]
    return result, *torch.autograd.grad(result, wanted, seed.to(result.dtype))


def compare(result, reference, inputs, tolerance=1e-5):
    """Compares `result` and its gradients with those of `reference` in float64."""
    wide = [
        x.detach().double().requires_grad_(x.requires_grad) if x.is_floating_point() else x
        for x in inputs
    ]
    got, want = with_gradients(result, inputs), with_gradients(reference(*wide), wide)
    assert_close(got, want, of_largest=tolerance, same_dtype=False)


def boolean_mask(*shape):
    """Hides a whole row, and a whole block."""
    keep = torch.rand(shape) < 0.7
    keep[..., 1:2, :] = False
    keep[..., 64:, :64] = False
    return keep


MASKS = {
    "boolean": lambda: boolean_mask(2, 1, 70, 90),
    "additive": lambda: torch.randn(70, 90).masked_fill(~boolean_mask(70, 90), -math.inf),
    "padding": lambda: torch.arange(90) < torch.tensor([30, 83]).view(2, 1, 1, 1),
}


class TestBackward:
    @pytest.mark.parametrize("is_causal", [False, True])
    @pytest.mark.parametrize("key_heads", [4, 2, *exhaustive(1)])
    def test_stores_no_scores(self, is_causal, key_heads, regions):
        function = partial(attend, is_causal=is_causal, enable_gqa=key_heads < 4)
        inputs = operands(key_heads=key_heads)
        compare(compiled(function)(*inputs), function, inputs)
        assert list(map(products, regions)) == [["attention"], ["dots", "dots"]]

    @pytest.mark.parametrize("mask", MASKS)
    def test_with_a_mask(self, mask, regions):
        inputs = [*operands(), MASKS[mask]()]
        compare(compiled(attend)(*inputs), attend, inputs)
        assert list(map(products, regions)) == [["attention"], ["dots", "dots"]]

    def test_compiles_once_for_all_lengths(self, regions):
        def function(q, k, v):
            return attend(q, k, v, is_causal=True)

        fast = compiled(function, dynamic=True)
        for lengths in [(70, 90), (3, 200), (65, 63), (129, 5)]:
            inputs = operands(*lengths)
            compare(fast(*inputs), function, inputs)
        assert list(map(products, regions)) == [["attention"], ["dots", "dots"]]

    def test_in_bfloat16(self, regions):
        function, inputs = partial(attend, is_causal=True), operands(dtype=torch.bfloat16)
        result = compiled(function)(*inputs)
        assert result.dtype == torch.bfloat16
        compare(result, function, inputs, tolerance=2**-6)
        assert list(map(products, regions)) == [["attention"], ["dots", "dots"]]

    def test_a_mask_gets_its_gradient(self):
        inputs = [*operands(), torch.randn(4, 70, 90, requires_grad=True)]
        compare(compiled(attend)(*inputs), attend, inputs)


RATE = 0.25


def dropping(q, k, v, mask=None, **options):
    return attend(q, k, v, mask, dropout_p=RATE, **options)


def check_dropout(fast, *mask, key_heads=4, tolerance=1e-5, **options):
    """Attention to an identity matrix gives its weights, and so shows which a seed drops."""
    q, k, v = operands(key_heads=key_heads)
    identity = torch.eye(90).repeat(2, key_heads, 1, 1)

    def kept_with(seed):
        parts = []
        for columns in torch.eye(90, 96).split(16, 1):
            torch.manual_seed(seed)
            parts.append(fast(q, k, columns.repeat(2, key_heads, 1, 1).requires_grad_(), *mask))
        return torch.cat(parts, -1)[..., :90] != 0

    is_kept, is_visible = kept_with(5), attend(q, k, identity, *mask, **options) != 0
    assert is_kept[is_visible].float().mean() == pytest.approx(1 - RATE, abs=0.02)
    assert not torch.equal(kept_with(6), is_kept)

    def reference(q, k, v, *mask):
        weights = attend(q, k, identity.double(), *mask, **options)
        return weights * is_kept / (1 - RATE) @ v.repeat_interleave(4 // key_heads, 1)

    torch.manual_seed(5)
    compare(fast(q, k, v, *mask), reference, [q, k, v, *mask], tolerance)


class TestDropout:
    @pytest.mark.parametrize(
        ("key_heads", "options"), [(4, {}), (4, {"is_causal": True}), (2, {"enable_gqa": True})]
    )
    def test_both_passes_drop_the_same_weights(self, key_heads, options, regions):
        check_dropout(compiled(partial(dropping, **options)), key_heads=key_heads, **options)
        assert products(regions[0]) == ["attention"]

    @pytest.mark.parametrize("is_causal", [False, True])
    def test_the_backward_pass_stores_no_scores(self, is_causal, regions):
        inputs = operands()
        with_gradients(compiled(partial(dropping, is_causal=is_causal))(*inputs), inputs)
        assert list(map(products, regions)) == [["attention"], ["dots", "dots"]]

    @pytest.mark.parametrize("mask", ["boolean", *exhaustive("additive", "padding")])
    def test_with_a_mask(self, mask, regions):
        check_dropout(compiled(dropping), MASKS[mask]())
        assert products(regions[0]) == ["attention"]

    def test_a_mask_gets_its_gradient(self):
        check_dropout(compiled(dropping), torch.randn(4, 70, 90, requires_grad=True))

    def test_with_dynamic_sizes(self, regions):
        check_dropout(compiled(dropping, dynamic=True))
        assert products(regions[0]) == ["attention"]

    @pytest.mark.parametrize("strict", [False, True])
    def test_in_a_checkpoint(self, strict):
        def function(q, k, v):
            return checkpoint(dropping, q, k, v, use_reentrant=False)

        check_dropout(compiled(function, strict=strict))

    @pytest.mark.parametrize("is_inside", [False, *exhaustive(True)])
    def test_under_autocast(self, is_inside):
        autocast = torch.autocast("cpu", torch.bfloat16)
        fast = compiled(autocast(dropping)) if is_inside else autocast(compiled(dropping))
        assert fast(*operands()).dtype == torch.bfloat16
        check_dropout(fast, MASKS["additive"](), tolerance=2**-6)


def causal(batch, head, query, key):
    return query >= key


def check_flex(fast, inputs, *arguments, **options):
    got, want = (f(*inputs, *arguments, **options) for f in (fast, flex_attention))
    assert_close(got, want, of_largest=1e-5)


flex_operands = partial(operands, requires_grad=False)


class TestFlex:
    def test_with_no_mask(self, regions):
        check_flex(compiled(flex_attention), flex_operands(), scale=0.4)
        assert list(map(products, regions)) == [["attention"]]

    def test_a_score_function_indexes_captured_tensors(self, regions):
        slopes, table = torch.rand(4) / 8, torch.randn(160)

        def score(s, batch, head, query, key):
            return torch.tanh(s) * 3 + slopes[head] * (key - query) + table[query - key + 89]

        check_flex(compiled(flex_attention), flex_operands(), score)
        assert list(map(products, regions)) == [["attention"]]

    @pytest.mark.parametrize("lengths", [(200, 131), *exhaustive((128, 256), (70, 90), (1, 129))])
    def test_lengths_need_not_be_multiples_of_the_block(self, lengths, regions):
        def window(batch, head, query, key):
            return (query - key).abs() < 40

        mask = create_block_mask(window, None, None, *lengths, "cpu", BLOCK_SIZE=64)
        check_flex(compiled(flex_attention), flex_operands(*lengths), block_mask=mask)
        assert list(map(products, regions)) == [["attention"]]

    def test_a_document_mask_may_change_between_calls(self, regions):
        def mask_of(document):
            def is_visible(batch, head, query, key):
                return (document[batch, query] == document[batch, key]) & (query >= key)

            return create_block_mask(is_visible, 2, None, 200, 200, "cpu", BLOCK_SIZE=32)

        fast = compiled(flex_attention)
        for _ in range(2):
            mask = mask_of((torch.rand(2, 200) < 0.02).cumsum(1))
            check_flex(fast, flex_operands(200, 200), block_mask=mask)
        assert list(map(products, regions)) == [["attention"]]

    def test_grouped_heads(self, regions):
        def score(s, batch, head, query, key):
            return s * (head + 1)

        mask = create_block_mask(lambda b, h, i, j: j <= i + 9 * h, None, 4, 70, 90, "cpu", 32)
        inputs = flex_operands(key_heads=2)
        check_flex(compiled(flex_attention), inputs, score, mask, enable_gqa=True)
        assert list(map(products, regions)) == [["attention"]]

    def test_only_listed_blocks_are_seen(self, regions):
        """Eager flex_attention ignores the lists, so the reference is the mask that they mean."""
        counts = torch.tensor([[[2, 0, 1]]], dtype=torch.int32)
        columns = torch.tensor([[[[2, 0, 1], [0, 1, 2], [1, 0, 2]]]], dtype=torch.int32)
        mask = BlockMask.from_kv_blocks(counts, columns, BLOCK_SIZE=32, seq_lengths=(70, 90))
        keep = mask.to_dense().bool().repeat_interleave(32, 2).repeat_interleave(32, 3)
        inputs = flex_operands()
        got = compiled(flex_attention)(*inputs, block_mask=mask)
        assert_close(got, attend(*inputs, keep[..., :70, :90]), of_largest=1e-5)
        assert list(map(products, regions)) == [["attention"]]

    def test_the_log_sum_exp(self, regions):
        def function(q, k, v):
            result, more = flex_attention(q, k, v, block_mask=mask, return_aux=AuxRequest(lse=True))
            return result, more.lse

        # The first query sees nothing.
        mask = create_block_mask(lambda b, h, i, j: j < i, None, None, 70, 90, "cpu")
        q, k, v = flex_operands()
        keep = torch.ones(70, 90, dtype=torch.bool).tril(-1)
        scores = (q @ k.mT / 4).masked_fill(~keep, -math.inf)
        want = attend(q, k, v, keep), scores.logsumexp(-1)
        assert_close(compiled(function)(q, k, v), want, of_largest=1e-5)
        assert list(map(products, regions)) == [["attention"]]

    @pytest.mark.parametrize("is_masked", [False, *exhaustive(True)])
    def test_compiles_once_for_all_lengths(self, is_masked, regions):
        fast = compiled(flex_attention, dynamic=True)
        for lengths in [(170, 290), (200, 331), (150, 390)]:
            mask = create_block_mask(causal, None, None, *lengths, "cpu", 32) if is_masked else None
            check_flex(fast, flex_operands(*lengths), block_mask=mask)
        assert list(map(products, regions)) == [["attention"]]


def written_out(q, k, v):
    return (q @ k.mT / 2).softmax(-1) @ v


def with_a_sink(q, k, v, sinks):
    scores = torch.cat([q @ k.mT, sinks.expand(*q.shape[:3], 1)], -1)
    return (scores - scores.amax(-1, keepdim=True)).softmax(-1)[..., :-1] @ v


def test_a_long_attention_that_is_written_out_saves_no_weights(regions):
    inputs = [torch.randn(1, 2, 150, 8, requires_grad=True) for _ in range(3)]
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        result = torch.compile(written_out, backend="braze")(*inputs)
    assert max(x.numel() for x in saved) == inputs[0].numel()
    gradients = (torch.autograd.grad(y, inputs, inputs[0]) for y in (result, written_out(*inputs)))
    torch.testing.assert_close(*gradients)
    assert not [name for name in regions[-1] if re.fullmatch(r"dot\d+", name)]


@pytest.mark.parametrize("queries", [20, 70])
def test_an_attention_with_a_sink_is_one_kernel(queries, regions):
    q, (k, v) = torch.randn(2, 3, queries, 16), torch.randn(2, 2, 3, 90, 16)
    sinks = torch.tensor([-5.0, 2.0, 30.0]).view(3, 1, 1)
    result = torch.compile(with_a_sink, backend="braze")(q, k, v, sinks)
    torch.testing.assert_close(result, with_a_sink(q, k, v, sinks))
    assert regions == [["attention0"]]
