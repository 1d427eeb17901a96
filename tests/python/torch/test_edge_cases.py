"""Small programs at the edges of tensor semantics, through torch.compile and in eager PyTorch.

Each case returns ``(fn, calls)``, where every tuple in ``calls`` holds the arguments
of one call. Build a case afresh for each run instead of cloning its inputs: strides,
offsets and shared storage are part of the test, and some functions write to their
arguments. Compare outputs (NaN equal to NaN, integers and booleans exactly), dtypes,
the inputs after the call, and the gradients of inputs that require them.
"""

import math

import pytest
import torch
from torch.nn import functional
from torch.utils._pytree import tree_leaves

CASES = {}


def case(build):
    CASES[build.__name__] = build
    return build


@case
def nan_survives_min_max_and_clamp():
    """NaN in either operand survives min, max and clamp, and argmax points at it."""
    torch.manual_seed(1)

    def fn(a, b):
        return (
            torch.maximum(a, b),
            torch.minimum(a, b),
            a.clamp(-0.25, 0.75),
            a.relu(),
            a.amax(1),
            a.argmax(1),
        )

    def inputs(width):
        a, b = torch.randn(2, 5, width)
        a[0, 0] = a[1, width // 2] = a[2, -1] = b[3, 1] = b[4, -1] = math.nan
        a[3, 2], a[4, 0] = math.inf, -math.inf
        return a.clone(), b.clone()

    return fn, [inputs(5), inputs(67)]


@case
def attention_with_fully_masked_rows():
    """A fully masked row is NaN from softmax but zero from attention, gradients too."""
    torch.manual_seed(2)

    def fn(q, k, v, visible):
        scores = (q @ k.mT).detach().masked_fill(~visible, -math.inf)
        attended = functional.scaled_dot_product_attention(q, k, v, attn_mask=visible)
        return attended, scores.softmax(-1), scores.logsumexp(-1)

    def inputs(length):
        q, k, v = (torch.randn(2, 3, length, 8, requires_grad=True) for _ in range(3))
        visible = torch.rand(length, length) < 0.7
        visible[:3] = False
        visible[1, -1] = visible[2, 0] = True
        return q, k, v, visible

    return fn, [inputs(6), inputs(41)]


@case
def row_variance_with_large_mean():
    """Variance and layer norm stay accurate when the mean dwarfs the spread."""
    torch.manual_seed(3)

    def fn(x):
        return x.var(-1), functional.layer_norm(x, (x.shape[-1],))

    def inputs(rows, width):
        x = torch.randn(rows, width) + 200
        x[0] = 777.0
        return (x,)

    return fn, [inputs(6, 64), inputs(9, 512), inputs(5, 500)]


@case
def long_float32_sum():
    """A float32 sum of nearly a million like-signed terms does not drift."""
    torch.manual_seed(4)

    def fn(x):
        return x.sum(), x.square().mean()

    return fn, [(0.51 + 1e-5 * torch.rand(n),) for n in (999_983, 600_001)]


@case
def integer_division_with_negatives():
    """Floor division and remainder round down; truncation and fmod round to zero."""

    def fn(a, b):
        return a // b, a % b, a.div(b, rounding_mode="trunc"), a.fmod(b), a // 4, a % 8

    def inputs(dtype, scale):
        a = torch.arange(-19, 20, dtype=dtype) * scale
        return a[:, None], torch.tensor([-7, -2, -1, 1, 3, 16], dtype=dtype)

    return fn, [inputs(torch.int32, 1), inputs(torch.int64, 2**55 + 1)]


@case
def integer_limits():
    """The lowest and highest integers work as data, as constants and in reductions."""

    def fn(x):
        limits = torch.iinfo(x.dtype)
        return (
            torch.where(x > 0, x, limits.min).amax(1),
            torch.where(x < 0, x, limits.max).amin(1),
            x.argmin(1),
            x // 3,
            x % -5,
            x.clamp(min=0) - limits.max,
        )

    def inputs(dtype):
        low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
        rows = [[low] * 3, [high] * 3, [low + 1, low, -1], [0, high, low]]
        return (torch.tensor(rows, dtype=dtype).repeat(1, 7),)

    return fn, [inputs(torch.int32), inputs(torch.int64)]


@case
def integer_power_is_exact():
    """Integer powers are exact past 2**53, and negative exponents give integers."""

    def fn(base, exponent):
        return base**exponent, base**3, 3 ** (exponent.abs() + 17)

    base = torch.tensor([-7, -3, -2, -1, 1, 2, 5, 7])[:, None]
    exponent = torch.tensor([-3, -2, -1, 0, 1, 2, 11, 21, 22])
    return fn, [(base, exponent)]


@case
def casts_through_int_and_bool():
    """Every cast in a chain takes effect, and adding booleans is a logical or."""
    torch.manual_seed(8)

    def fn(x):
        whole = x.to(torch.int32)
        positive, large = x > 0, x.abs() > 1
        return (
            whole.float(),
            whole.bool(),
            x.bool().float(),
            (positive + large).float(),
            positive.sum(1),
            large.sum(1).bool().float(),
        )

    return fn, [(torch.randn(4, n) * 1.5,) for n in (3, 45)]


@case
def zero_dim_type_promotion():
    """A 0-d tensor or Python number widens a tensor only across dtype categories."""
    torch.manual_seed(9)

    def fn(x, counts, real, integer):
        return x * real, counts + integer, counts * real, counts / 4, counts + 0.5

    x = torch.randn(3, 11)
    counts = torch.randint(-50, 50, (3, 11), dtype=torch.int16)
    return fn, [(x, counts, torch.tensor(0.3, dtype=torch.float64), torch.tensor(9))]


@case
def bfloat16_round_trip():
    """An explicit trip through bfloat16 rounds to nearest even and is not skipped."""
    torch.manual_seed(10)

    def fn(x):
        high = x.bfloat16().float()
        return high, (x - high) * 256

    ties = 1 + torch.arange(1, 38, 2) / 256
    return fn, [(torch.cat([ties, -ties]),), (torch.randn(131),)]


@case
def round_ties_to_even():
    """Rounding sends halves to the even neighbour and keeps the sign of zero."""

    def fn(x):
        nearest = x.round()
        return nearest, nearest.long(), nearest.signbit(), x.ceil().signbit()

    awkward = torch.tensor([0.49999997, -0.49999997, -0.0, 4194304.5, 8388609.0])
    x = torch.cat([torch.arange(-18, 19) / 4, awkward])
    return fn, [(x,), (x.double(),)]


@case
def activations_at_large_arguments():
    """Activations saturate cleanly where their inner exponential would overflow."""

    def fn(x):
        return (
            x.sigmoid(),
            x.tanh(),
            x.exp(),
            functional.softplus(x),
            functional.silu(x),
            functional.gelu(x, approximate="tanh"),
        )

    sizes = torch.tensor([1e-6, 0.5, 9.5, 21.0, 46.0, 87.0, 90.0, 110.0, 1e4, 1e12])
    return fn, [(torch.cat([sizes, -sizes]),)]


@case
def empty_cache_and_empty_batch():
    """Empty tensors concatenate as nothing, sum to zero and average to NaN."""
    torch.manual_seed(13)

    def fn(past, fresh):
        joined = torch.cat([past, fresh * 2], dim=-2)
        return joined, joined.sum(-2), fresh.mean(-2), (fresh > 0).all(-2)

    return fn, [
        (torch.randn(2, 3, 5), torch.randn(2, 4, 5)),
        (torch.empty(2, 0, 5), torch.randn(2, 4, 5)),
        (torch.empty(0), torch.randn(2, 4, 5)),
        (torch.randn(2, 3, 5), torch.empty(2, 0, 5)),
        (torch.empty(0, 3, 5), torch.empty(0, 4, 5)),
    ]


@case
def dimension_becomes_one():
    """A dimension that is 1 on a later call broadcasts, on either operand."""
    torch.manual_seed(14)

    def fn(a, b):
        smaller = torch.minimum(a, b)
        return smaller, (smaller * b).sum(0)

    shapes = [
        ((6, 9), (6, 9)),
        ((1, 9), (6, 9)),
        ((6, 9), (6, 1)),
        ((4, 1), (1, 7)),
        ((1, 1), (1, 1)),
        ((5, 3), (5, 3)),
    ]
    return fn, [(torch.randn(a), torch.randn(b)) for a, b in shapes]


@case
def reduction_tails():
    """Unused vector lanes never reach a reduction, whatever the row length."""
    torch.manual_seed(15)

    def fn(x, pixels):
        return (-x).amax(1), x.prod(1), x.exp().sum(1), pixels.amin(1), (x > 0).all(1)

    def inputs(n):
        pixels = torch.randint(9, 250, (3, n), dtype=torch.uint8)
        return torch.rand(3, n) / 4 + 0.875, pixels

    return fn, [inputs(n) for n in (2, 7, 8, 9, 15, 17, 31, 33, 65)]


@case
def same_shape_different_strides():
    """Transposed, offset, expanded and overlapping inputs are read by their strides."""
    torch.manual_seed(16)

    def fn(x):
        return x * 3 + 1, x.sum(0), x.flatten().cos()

    return fn, [
        (torch.randn(6, 20),),
        (torch.randn(20, 6).t(),),
        (torch.randn(8, 43)[1:7, 3::2],),
        (torch.randn(20).expand(6, 20),),
        (torch.randn(()).expand(6, 20),),
        (torch.randn(35).unfold(0, 20, 3),),
    ]


@case
def update_in_place_from_own_values():
    """An in-place update reads old values; earlier copies keep them, views do not."""
    torch.manual_seed(17)

    def fn(x):
        before, first_row = x.clone(), x[0]
        x.sub_(x.flip(0, 1) * 0.5)
        return before, first_row, first_row + 1

    return fn, [(torch.randn(shape),) for shape in ((4, 5), (257, 130))]


@case
def negative_indices_wrap():
    """Negative indices count from the end of the current size, reading or writing."""
    torch.manual_seed(18)

    def fn(table, rows, columns):
        marked = table.index_put((rows, columns), table.new_tensor(-9.0))
        return table[rows] * 2, table[rows, columns], marked

    def inputs(height, width):
        rows = torch.tensor([-1, -height, 1, -2])
        columns = torch.tensor([0, -1, -width, width - 1])
        return torch.randn(height, width), rows, columns

    return fn, [inputs(5, 7), inputs(23, 18)]


@case
def segment_sum_read_back():
    """Repeated indices all accumulate before any total is read back."""
    torch.manual_seed(19)

    def fn(start, values, segment):
        totals = start.index_add(0, segment, values)
        return totals, values - totals[segment]

    def inputs(segments, n):
        values = torch.randint(-8, 9, (n, 3)).float()
        return torch.ones(segments, 3), values, torch.randint(segments, (n,))

    return fn, [inputs(4, 50), inputs(1, 50), inputs(3, 40_000)]


@case
def reversed_and_clamped_slices():
    """Reversed, stepped slices clamp their bounds at odd, even and short lengths."""
    torch.manual_seed(20)

    def fn(x):
        backwards = x.flip(1)
        return backwards[:, 1::3] + 1, backwards[:, -6:1000:2] * 2, x[:, 4:-4].flip(1)

    return fn, [(torch.randn(3, n),) for n in (20, 13, 5)]


@case
def cumsum_with_infinities():
    """A running sum stays infinite after an infinity and is NaN only after both."""
    torch.manual_seed(21)

    def fn(x):
        return x.cumsum(1), x.cumsum(0), (x > 0).cumsum(1)

    def inputs(n):
        x = torch.randint(-4, 5, (4, n)).float()
        x[1, 2] = x[2, n // 3] = math.inf
        x[2, -2] = -math.inf
        return (x,)

    return fn, [inputs(9), inputs(5003)]


@case
def outputs_of_different_shapes():
    """Outputs that share a producer each keep their own shape and values."""
    torch.manual_seed(22)

    def fn(shift, narrow, wide):
        shared = shift.tanh()[:, None]
        left, right = narrow * shared, wide - shared
        return shared, left, right.sum(0), right.amax(-1), left.mean()

    sizes = [(6, 6, 6), (6, 4, 35), (19, 33, 2)]
    return fn, [(torch.randn(n), torch.randn(n, a), torch.randn(n, b)) for n, a, b in sizes]


@case
def reshape_across_transposes():
    """Reshapes that cut across transposed axes address the right elements."""
    torch.manual_seed(23)

    def fn(x):
        a, b, c = x.shape
        mixed = x.permute(2, 0, 1).reshape(b, c * a).t().reshape(a, b, c)
        return mixed - x, mixed.reshape(c, -1).sum(0)

    return fn, [(torch.randn(shape),) for shape in ((4, 6, 10), (3, 5, 7), (8, 8, 8))]


@case
def padding_keeps_its_fill_value():
    """Padding and concatenation apply each producer only inside its own region."""
    torch.manual_seed(24)

    def fn(counts, extra):
        logs = counts.float().log()
        aligned = functional.pad(logs, (0, -counts.shape[1] % 8), value=-2.0)
        joined = torch.cat([extra.exp(), functional.pad(logs, (2, -1))], dim=1)
        return aligned + 1, joined, joined.sum(1), functional.pad(counts > 4, (1, 3), value=1)

    sizes = [(11, 3), (16, 9), (2, 1), (37, 17)]
    return fn, [(torch.randint(1, 9, (3, n)), torch.randn(3, m)) for n, m in sizes]


@case
def dropout_mask_is_shared_with_backward():
    """Backward reuses the forward dropout mask; only then does the draw cancel out."""
    torch.manual_seed(25)

    def fn(x, identity):
        dropped = functional.dropout(x, 0.5)
        kept = (dropped.detach() @ identity) != 0
        half_were_kept = (kept.float().mean() - 0.5).abs() < 0.05
        return dropped + torch.where(kept, 0.0, 2 * x), half_were_kept

    return fn, [((torch.rand(n, 64) + 1).requires_grad_(), torch.eye(64)) for n in (200, 333)]


@case
def gradients_at_ties_and_kinks():
    """Tied maxima share the gradient, and relu and abs have zero slope at zero."""
    torch.manual_seed(26)

    def fn(x, y, group):
        peaks = x.new_zeros(3, x.shape[1]).scatter_reduce(
            0, group[:, None].expand_as(x), x, "amax", include_self=False
        )
        return peaks, x.amax(1), torch.maximum(x, y), x.relu() + y.abs()

    def inputs(n, width):
        x = torch.randint(-2, 3, (n, width)).float().requires_grad_()
        y = torch.randint(-2, 3, (width,)).float().requires_grad_()
        return x, y, torch.arange(n) % 3

    return fn, [inputs(7, 5), inputs(20, 19)]


TOLERANCE = {torch.float64: 1e-9, torch.float32: 1e-4, torch.float16: 2e-3, torch.bfloat16: 1.6e-2}


def tensors(tree):
    return [x for x in tree_leaves(tree) if isinstance(x, torch.Tensor)]


def observe(fn, args):
    """Everything that a caller can see of one call, by name."""
    inputs, outputs = tensors(args), tensors(fn(*args))
    seen = {f"output {i}": y.detach() for i, y in enumerate(outputs)}
    seen |= {f"input {i} afterwards": x.detach() for i, x in enumerate(inputs)}
    storages = {x.untyped_storage().data_ptr() for x in inputs if x.numel()}
    aliases = [y.numel() > 0 and y.untyped_storage().data_ptr() in storages for y in outputs]
    seen["aliasing"] = torch.tensor(aliases)
    roots, leaves = [y for y in outputs if y.requires_grad], [x for x in inputs if x.requires_grad]
    if roots and leaves:
        generator = torch.Generator().manual_seed(0)
        seeds = [torch.randn(y.shape, generator=generator).to(y.dtype) for y in roots]
        gradients = torch.autograd.grad(roots, leaves, seeds, materialize_grads=True)
        seen |= {f"gradient {i}": g for i, g in enumerate(gradients)}
    return seen


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("name", CASES)
@torch._dynamo.config.patch(recompile_limit=64)
def test_matches_eager(name, dynamic):
    torch.compiler.reset()
    (reference, reference_calls), (fn, calls) = CASES[name](), CASES[name]()
    compiled = torch.compile(
        fn, backend="braze", dynamic=dynamic, fullgraph=True, options={"strict": True}
    )
    for index, (reference_args, args) in enumerate(zip(reference_calls, calls, strict=True)):
        want, got = observe(reference, reference_args), observe(compiled, args)
        assert got.keys() == want.keys()
        for what, expected in want.items():
            tolerance = TOLERANCE.get(expected.dtype, 0)
            torch.testing.assert_close(
                got[what],
                expected,
                rtol=tolerance,
                atol=tolerance,
                equal_nan=True,
                msg=lambda text, where=f"call {index}, {what}": f"{where}: {text}",
            )
