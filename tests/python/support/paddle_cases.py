"""Small Paddle programs, one a line, that together reach every operator of the importer.

A case is a function, or a layer's constructor, with a description of each input. Names in a shape
are unknown to the compiler, and take their values from one of `SIZES`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn
from paddle.distribution import Laplace, kl_divergence
from paddle.static import InputSpec
from paddle_inputs import Input, randomize, real, truth, whole

SIZES = [{"n": 3, "m": 5, "h": 8, "w": 12}, {"n": 6, "m": 19, "h": 13, "w": 9}]


class Function(nn.Layer):
    """Paddle rewrites the source of what it traces, and is told not to for a lambda."""

    def __init__(self, function):
        super().__init__()
        is_lambda = function.__name__ == "<lambda>"
        self.function = paddle.jit.not_to_static(function) if is_lambda else function

    def forward(self, a, b=None, c=None, d=None):
        return self.function(*[x for x in (a, b, c, d) if x is not None])


@dataclass(frozen=True)
class Case:
    name: str
    #: Gives a new layer, with the same weights each time, in evaluation mode.
    make: Callable[[], nn.Layer]
    inputs: tuple[Input, ...]

    def specs(self) -> list[InputSpec]:
        return [x.spec(f"x{i}") for i, x in enumerate(self.inputs)]

    def samples(self, sizes: dict[str, int]) -> list[np.ndarray]:
        random = np.random.default_rng(0)
        return [x.sample(sizes, random) for x in self.inputs]


CASES: list[Case] = []


def layer(name, construct, *inputs):
    def make():
        paddle.seed(0)
        made = randomize(construct())
        made.eval()
        return made

    CASES.append(Case(name, make, inputs))


def case(name, function, *inputs):
    layer(name, lambda: Function(function), *inputs)


def each(*functions):
    return lambda *inputs: [function(*inputs) for function in functions]


P = paddle
X = real("n", "m")
WIDE = real("n", "m", low=-8, high=8)
POSITIVE = real("n", "m", low=0.2, high=3)
UNIT = real("n", "m", low=0.05, high=0.95)
INTEGERS = whole("n", "m", low=-9, high=9)
DIVISORS = whole("n", "m", low=1, high=5)
MASK = truth("n", "m")
ROWS = real("n", 8)
TOKENS = real("n", "m", 8)
HEADS = real("n", "m", 2, 8)
SIGNAL = real("n", 4, "w")
IMAGE = real("n", 4, "h", "w")
IMAGE_LAST = real("n", "h", "w", 4)
VOLUME = real("n", 4, 5, "h", "w")

# Elementwise.
case("exp-minus-x", lambda x: P.exp(x) - x, X)
case("rounding", each(P.abs, P.floor, P.ceil, P.round, P.trunc, P.sign, P.neg, P.frac), WIDE)
case("round-decimals", lambda x: P.round(x, 1), X)
case("exponentials", each(P.expm1, P.erf, P.square, P.sinh, P.cosh, P.tanh, P.asinh), X)
case("logarithms", each(P.log, P.log2, P.log10, P.log1p, P.sqrt, P.rsqrt, P.reciprocal), POSITIVE)
case("trigonometry", each(P.sin, P.cos, P.tan, P.asin, P.acos, P.atan, P.atanh), UNIT)
case("acosh-atan2", lambda x, y: [P.acosh(x + 1), P.atan2(y, x - 1.5)], POSITIVE, X)
case("logit", lambda x: [P.logit(x), P.logit(x, 0.2)], UNIT)
case("integers-as-floats", each(P.exp, P.log, P.log2, P.sin, P.sqrt, P.floor, P.abs), DIVISORS)
case("classes", lambda x: each(P.isnan, P.isinf, P.isfinite)(P.log(P.floor(x))), X)
case("nan-to-num", lambda x: P.nan_to_num(P.log(P.floor(x)), neginf=-7), X)
case("arithmetic", each(P.add, P.subtract, P.multiply, P.divide, P.maximum, P.minimum), X, POSITIVE)
case("broadcast", lambda x, y, z: x * y + z, TOKENS, real("m", 1), real(8))
case("division", each(P.floor_divide, P.remainder), WIDE, POSITIVE)
case("integer-division", each(P.floor_divide, P.remainder, P.divide), INTEGERS, DIVISORS)
case("nan-extremes", lambda x, y: each(P.fmax, P.fmin)(P.log(x), y), X, X)
case("heaviside-copysign", each(P.heaviside, P.copysign, P.logaddexp, P.hypot), X, X)
case("scalars", lambda x: [2 - x, x * 3 + 1, x / 4, 2 / (x + 5), -x, x % 0.75], X)
case("integer-scalars", lambda x: [x * 2 + 1, x * 2.5, x // 2, x % 3, x / 2, -x, x**2], INTEGERS)
case("scale", lambda x, s: [P.scale(x, 2, 1, False), P.scale(x, s, 0.5)], X, real(1))
case("powers", lambda x, y: [x**2, x**3, x**0.5, x**-1.5, x**y, 2**y], POSITIVE, X)
case("clip", lambda x: [P.clip(x, -1, 0.5), P.clip(x, min=0), P.clip(x, max=0)], X)
case("clip-integers", lambda x: [P.clip(x, -1, 5), P.clip(x, min=0)], INTEGERS)
case("clip-by-tensors", lambda x, top: P.clip(x, -top, top), X, real(1, low=0.5))
case("lerp", lambda x, y, w: [P.lerp(x, y, w), P.lerp(x, y, 0.25)], X, X, UNIT)
case("add-n", lambda x, y: P.add_n([x, y, x]), X, X)
case("cast", lambda x: [x.astype(t) for t in ("int32", "float64", "bool", "float16")], WIDE)
case("promotion", lambda x, y: [x + y, x < y, P.where(x > 0, x, y)], X, real("m", dtype="float64"))
case("zero-rank", lambda x, s: [x * s, 1 - s, s.sum(), s.mean(), F.softmax(s), s.max()], X, real())
case("zero-rank-promotion", lambda x, s: x * s, X, real(dtype="float64"))
case("order", each(P.less_than, P.less_equal, P.greater_than, P.greater_equal), INTEGERS, DIVISORS)
case("equality", each(P.equal, P.not_equal, P.equal_all), INTEGERS, DIVISORS)
case("closeness", lambda x, y: [P.isclose(x, y, 0.5, 0.1), P.allclose(x, y, atol=9.0)], X, X)
case("logic", each(P.logical_and, P.logical_or, P.logical_xor), MASK, MASK)
case("logic-of-numbers", lambda x, y: [P.logical_not(x), P.logical_and(x, y)], INTEGERS, INTEGERS)
case("bits", lambda x, y: [x & y, x | y, x ^ y, ~x], INTEGERS, DIVISORS)
case(
    "shifts", lambda x, y: [x << y, x >> y, P.bitwise_right_shift(x, y, False)], INTEGERS, DIVISORS
)
case("where", lambda c, x, y: [P.where(c, x, y), P.where(c, x, 0.0)], MASK, X, real("m"))
case("masked-fill", lambda x, c: P.masked_fill(x, c, -1e4), X, truth("m"))
case("copies", lambda x: [P.assign(x), x.clone() + 1, x.detach() * 2], X)
case("in-place", lambda x: F.relu_((x * 2).add_(x).scale_(0.5)).unsqueeze_(0), X)

# Activations.
case("rectifiers", each(F.relu, F.relu6, F.leaky_relu, F.elu, F.selu, F.celu, F.hardtanh), WIDE)
case("gates", each(F.sigmoid, F.silu, F.swish, F.mish, F.hardswish, F.hardsigmoid), WIDE)
case("soft", each(F.softplus, F.softsign, F.log_sigmoid, F.tanhshrink, P.stanh), WIDE)
case("thresholds", each(F.hardshrink, F.softshrink, F.thresholded_relu), X)
case(
    "at-thresholds",
    lambda x: each(F.hardshrink, F.softshrink, F.relu6, F.hardtanh)(P.round(x * 2) / 2),
    X,
)
case("gelu", lambda x: [F.gelu(x), F.gelu(x, approximate=True)], WIDE)
case(
    "tuned", lambda x: [F.softplus(x, 2, 3), F.elu(x, 0.3), F.celu(x, 2), F.leaky_relu(x, 3)], WIDE
)
case("prelu", lambda x, a, b: [F.prelu(x, a), F.prelu(x, b)], IMAGE, real(4), real(1))
case("prelu-last", lambda x, a: F.prelu(x, a, "NHWC"), IMAGE_LAST, real(4))
case("glu-maxout", lambda x: [F.glu(x, 1), F.maxout(x, 2)], IMAGE)
case("swiglu", lambda x, y: [F.silu(x) * y, F.swiglu(x, y), F.swiglu(x)], TOKENS, TOKENS)
case("rrelu", lambda x: F.rrelu(x, training=False), X)
case("softmax", lambda x: [F.softmax(x), F.softmax(x, 0), F.log_softmax(x)], WIDE)

# Reductions.
case("reduce-all", each(P.sum, P.mean, P.max, P.min, P.amax, P.amin, P.logsumexp), X)
case("reduce-axes", lambda x: [x.sum(1), x.mean([0, -1], True), x.max(-1), x.prod(-1)], TOKENS)
case(
    "sum-types",
    lambda c, i: [c.sum(1), i.astype("int32").sum(), i.sum(0, "float32")],
    MASK,
    INTEGERS,
)
case("all-any", lambda c: [c.all(), c.any(0), c.all(1, True)], MASK)
case("statistics", lambda x: [x.var(1), x.std(0, False), x.var(), x.nansum(1), x.nanmean(0)], X)
case("positions", lambda x: [x.argmax(), x.argmax(1), x.argmin(0, True, "int32")], X)
case("norms", lambda x: [P.norm(x), P.norm(x, 1, 1), P.norm(x, 3, 0), P.norm(x, np.inf, 1)], X)
case("more-norms", lambda x: [P.norm(x, "fro", [0, 1]), P.norm(x, 0, 1), P.norm(x, -np.inf, 0)], X)
case("distances", lambda x, y: [P.dist(x, y), F.cosine_similarity(x, y), F.normalize(x)], X, X)
case("clip-by-norm", lambda x: [nn.clip.clip_by_norm(x, most) for most in (1.0, 99.0)], X)
case("cumulative", lambda x: [x.cumsum(), x.cumsum(1), x.cumprod(0)], X)
case("sorting", lambda x: [x.sort(), x.argsort(0, True), *x.topk(2), *x.topk(2, 0, False)], X)
case("kth-value", lambda x: x.kthvalue(2), X)

# Sizes and positions.
case("full", lambda x: [x + P.full([P.shape(x)[1]], 2.5), P.ones(P.shape(x), "int32")], X)
case(
    "full-like", lambda x: [P.zeros_like(x), P.full_like(x, 7, "int64"), P.full_like(x, -np.inf)], X
)
case("full-of-tensor", lambda x: P.full([2, 3], x.sum()), X)
case("constants", lambda x: x[:, :3] * P.to_tensor([1.5, 2, 3]) + P.to_tensor(2), X)
case("sizes", lambda x: [P.shape(x), P.numel(x), x / P.shape(x)[1], x * (P.shape(x)[0] + 1)], X)
case("arange", lambda x: [P.arange(P.shape(x)[1]), P.arange(1, P.shape(x)[1], 2, "float32")], X)
case("arange-fixed", lambda x: [x[:, :4] + P.arange(0, 1, 0.25), P.arange(5, -3, -2)], X)
case("linspace-eye", lambda x: [x[:, :4] + P.linspace(0, 1, 4), P.eye(3, 4)], X)
case(
    "linspace-counts",
    lambda x: [x, *(P.linspace(-3, 11, n, t) for n in (1, 2, 7, 22) for t in ("float32", "int64"))],
    X,
)
case("triangles", lambda x: [P.tril(x), P.triu(x, 1), P.tril(x, -1)], TOKENS)
case("diagonals", lambda x: [P.diag(x), P.diag(x[0], 1), P.diagonal(x, -1), P.trace(x, 1)], X)
case("diag-embed", lambda x: [P.diag_embed(x), P.diag_embed(x, -1, 2, 0)], X)
case("emptiness", lambda x: [P.is_empty(x), P.is_empty(x[:0])], X)
case("one-hot", lambda i: F.one_hot(i, 4), whole("n", "m"))
case("sequence-mask", lambda n: F.sequence_mask(n, 6, "float32"), whole("n", high=7))
case("sequence-mask-sized", lambda n, x: F.sequence_mask(n, P.shape(x)[1]), whole("n"), X)
case("sequence-mask-longest", lambda n: F.sequence_mask(n), whole("n", low=1, high=7))
case("sequence-mask-computed", lambda n: F.sequence_mask(n, n.max() + 2), whole("n", high=7))
case("meshgrid", lambda a, b: P.meshgrid(a, b), real("n"), real("m"))

# Movement.
case("reshape", lambda x: [x.reshape([0, -1]), x.reshape([P.shape(x)[1], -1, 2, 4])], TOKENS)
case("flatten", lambda x: [x.flatten(), x.flatten(1), x.flatten(0, 1), x.sum().flatten()], TOKENS)
case("squeeze", lambda x: [x.unsqueeze([0, -1]), x.unsqueeze([1, 1]).squeeze([1, 4])], TOKENS)
case("squeeze-all", lambda x: x.squeeze(), real(1, 3, 1))
case("transpose", lambda x: [x.transpose([2, 0, 1]), x.T, x.moveaxis(0, 2)], TOKENS)
case(
    "expand",
    lambda x, y: [x.expand([2, -1, 3]), x.expand_as(y), x.tile([2, 1, 3])],
    real("n", 1),
    X,
)
case("broadcast-tensors", lambda x, y: P.broadcast_tensors([x, y]), real("n", 1), real(1, "m"))
case("join", lambda x, y: [P.concat([x, y]), P.concat([x, y], -1), P.stack([x, y], 1)], X, X)
case("split", lambda x: [*x.split(2, -1), *x.split([1, -1, 2], 2), *x.chunk(4, 2)], TOKENS)
case("unbind", lambda x: [*x.unbind(2), *P.unstack(x, -2)], HEADS)
case("slices", lambda x: [x[1:], x[:, -1], x[0, 1:-1, :3], x[..., None, 2:], x[-1, 0, 0]], TOKENS)
case("steps", lambda x: [x[::2], x[:, ::-1], x[1, 3:0:-2, 1::3]], TOKENS)
case("backwards", lambda x: [x[:, -7::-1], x[:, -2::-2], x[:, :-9:-1], x[:, 30::-1]], X)
case("halves", lambda x: [x[:, : (P.shape(x)[1] + 1) // 2], x[:, P.shape(x)[1] % 3 :]], X)
case("crop", lambda x: P.crop(x, [2, -1], [1, 1]), X)
case("slice-by-size", lambda x, y: x[: P.shape(y)[0], : P.shape(y)[1] // 2], real(32, 32), X)
case("flip-roll", lambda x: [x.flip([0, 1]), x.roll(2, 1), x.roll(-4), x.roll([1, -7], [0, 1])], X)
case("repeat", lambda x: [x.repeat_interleave(2, 1), x.repeat_interleave(3)], X)
case(
    "pad", lambda x: [F.pad(x, [1, 2, 0, 1], value=3.0), F.pad(x, [0, 1, 0, 0, 2, 0, 1, 1])], IMAGE
)
case("pad-borders", lambda x: [F.pad(x, [1, 2, 3, 0], m) for m in BORDERS], IMAGE)
case("pad-last", lambda x: F.pad(x, [1, 2, 3, 0], "reflect", data_format="NHWC"), IMAGE_LAST)
case("shuffles", lambda x: [F.pixel_shuffle(x, 2), F.channel_shuffle(x, 2)], IMAGE)
case("shuffles-last", lambda x: F.pixel_shuffle(x, 2, "NHWC"), IMAGE_LAST)
case("unshuffle", lambda x: F.pixel_unshuffle(x, 2), real("n", 3, 4, 6))
BORDERS = ("reflect", "replicate", "circular")

# Indexing.
PICKS = whole("h", high=3)
case("gather", lambda x, i: [P.gather(x, i), P.gather(x, i, 1), x.index_select(i, 1)], X, PICKS)
case("gather-nd", lambda x, i: P.gather_nd(x, i), TOKENS, whole("h", 2, high=3))
case("index-tensor", lambda x, i: [x[i], x[:, i], x[i, i]], TOKENS, PICKS)
case("index-scalar", lambda x, i: x[:, i], X, whole(low=-3))
case("take-along", lambda x, i: P.take_along_axis(x, i, 1), X, whole("n", 2))
case("index-sample", lambda x, i: P.index_sample(F.log_softmax(x), i), X, whole("n", 2))
case("put-along", lambda x, i: [x.put_along_axis(i, 2.0, 1, r) for r in PUTS], X, whole("n", 1))
case("scatter-add", lambda x, i, u: P.scatter(x, i, u, False), X, PICKS, real("h", "m"))
case("scatter", lambda x, u: P.scatter(x, P.to_tensor([2, 0]), u), X, real(2, "m"))
case("scatter-nd", lambda x, i, u: P.scatter_nd_add(x, i[:, None], u), X, PICKS, real("h", "m"))
case("index-add", lambda x, i, u: P.index_add(x, i, 1, u), X, PICKS, real("n", "h"))
case("index-put", lambda x, i, u: P.index_put(x, (i, i), u, True), X, PICKS, real("h"))
layer("embedding", lambda: nn.Embedding(4, 8, padding_idx=1), whole("n", "m"))
PUTS = ("assign", "add", "mul")


def assign_to_slices(x, y):
    x = x * 1
    x[:, 1:3] = 5
    x[0, ::2] = y
    x[..., -1] = y[0]
    return x


def assign_by_tensors(x):
    x = x * 2
    x[x > 0] = 1.5
    x[P.to_tensor([0, 2])] = 3.0
    x[1] += 2
    return x * 2


def branch(x):
    y = x * 2 if x.mean() > 0.05 else x.exp()
    return y - 3 * x if x.shape[1] > 7 else y * 2


def halve_until_small(x):
    y, steps = x.exp(), paddle.zeros([1])
    while y.max() > 0.1:
        y, steps = y / 2, steps + 1
    return y, steps


def sized(x):
    batch, length, size = x.shape
    rows = x.reshape([batch * length, 2, size // 2]) / length**0.5
    return rows, x.reshape([batch, length * size])[:, length:], P.ones([length, length]).triu(1)


case("set-value", assign_to_slices, TOKENS, real(8))
case("set-by-tensors", assign_by_tensors, X)
case("branch", branch, X)
case("while", halve_until_small, X)
case("size-arithmetic", sized, TOKENS)

# Products.
case("matmul", lambda x, y: [x @ y, P.matmul(x, x, False, True), x @ y[:, 0]], TOKENS, real(8, "h"))
case("matmul-transposed", lambda x, y: P.matmul(x, y, True), X, ROWS)
case(
    "products",
    lambda x, v: [P.bmm(x, x.mT), P.mv(x[0], v), P.dot(v, v), P.outer(v, v)],
    TOKENS,
    real(8),
)
case("addmm", lambda b, x, y: P.addmm(b, x, y, 0.5, 2.0), real(1, 8), X, real("m", 8))
case("baddbmm", lambda x: P.baddbmm(x[..., :1], x, x.mT, 0.5, 2.0), real("n", 4, 8))
case(
    "einsum",
    lambda q, k: [P.einsum("bqhd,bkhd->bhqk", q, k), P.einsum("b...d->d...", q)],
    HEADS,
    HEADS,
)
case("kron-cross", lambda x, y: [P.kron(x, y[0]), P.cross(y, y * y)], X, real("h", 3))
case("linear-v2", lambda x, w: P._C_ops.linear_v2(x, w, w[0], False), TOKENS, real(8, 3))
layer("linear", lambda: nn.Linear(8, 5), TOKENS)
layer("bilinear", lambda: nn.Bilinear(8, 8, 3), ROWS, ROWS)

# Norms and dropout.
layer("layer-norm", lambda: nn.LayerNorm(8), TOKENS)
layer(
    "layer-norm-two-axes",
    lambda: nn.LayerNorm([2, 8], 1e-3, weight_attr=False, bias_attr=False),
    HEADS,
)
layer("batch-norm", lambda: nn.BatchNorm2D(4), IMAGE)
layer("batch-norm-last", lambda: nn.BatchNorm2D(4, data_format="NHWC"), IMAGE_LAST)
layer("batch-norm-rows", lambda: nn.BatchNorm1D(8), ROWS)
layer("group-norm", lambda: nn.GroupNorm(2, 4), IMAGE)
layer("group-norm-last", lambda: nn.GroupNorm(2, 4, data_format="NHWC"), IMAGE_LAST)
layer("instance-norm", lambda: nn.InstanceNorm2D(4), IMAGE)
case("local-response-norm", lambda x: F.local_response_norm(x, 3), real("n", 4, 5, 6))
case("rms-norm", lambda x, w: x * P.rsqrt(x.pow(2).mean(-1, True) + 1e-6) * w, TOKENS, real(8))
case("rms-norm-leading", lambda x: x * P.rsqrt(x.pow(2).mean([0, 1], True) + 1e-6), TOKENS)
layer("dropout", lambda: nn.Dropout(0.25), X)
layer("dropout-downscaled", lambda: nn.Dropout(0.25, mode="downscale_in_infer"), X)

# Windows.
layer("conv1d", lambda: nn.Conv1D(4, 3, 3, padding=1), SIGNAL)
layer("conv2d", lambda: nn.Conv2D(4, 6, 3, 2, [1, 0, 2, 1], groups=2), IMAGE)
layer("conv2d-same", lambda: nn.Conv2D(4, 6, [2, 3], 2, "SAME"), IMAGE)
layer("conv2d-last", lambda: nn.Conv2D(4, 6, 3, 1, "VALID", 2, data_format="NHWC"), IMAGE_LAST)
layer("depthwise", lambda: nn.Conv2D(4, 8, 3, padding=1, groups=4), IMAGE)
layer("conv3d", lambda: nn.Conv3D(4, 2, 2), VOLUME)
layer("transposed", lambda: nn.Conv2DTranspose(4, 6, 3, 2, 1, 1, groups=2), IMAGE)
layer("transposed-depthwise", lambda: nn.Conv2DTranspose(4, 4, 2, 2, groups=4), IMAGE)
layer("transposed-3d", lambda: nn.Conv3DTranspose(4, 2, 2), VOLUME)
case("max-pool", lambda x: [F.max_pool2d(x, 3, 2, 1), F.max_pool2d(x, 2, ceil_mode=True)], IMAGE)
case("max-pool-mask", lambda x: F.max_pool2d(x, 3, 2, 1, return_mask=True), IMAGE)
case("avg-pool", lambda x: [F.avg_pool2d(x, 3, 2, 1, c, e) for c in BOTH for e in BOTH], IMAGE)
case("pool-last", lambda x: F.avg_pool2d(x, 3, 2, "SAME", data_format="NHWC"), IMAGE_LAST)
case("pool1d", lambda x: [F.max_pool1d(x, 2), F.avg_pool1d(x, 3, 1, 1)], SIGNAL)
case("pool3d", lambda x: [F.max_pool3d(x, 2), F.avg_pool3d(x, 2)], VOLUME)
case("adaptive", lambda x: [F.adaptive_avg_pool2d(x, s) for s in (1, [3, 4])], IMAGE)
case("adaptive-fixed", lambda x: F.adaptive_avg_pool2d(x, [2, 3]), real("n", 4, 6, 7))
case("adaptive-max", lambda x: F.adaptive_max_pool2d(x, [3, 2], True), IMAGE)
case("max-pool3d-mask", lambda x: F.max_pool3d(x, 2, return_mask=True), VOLUME)
case("unfold", lambda x: [F.unfold(x, [2, 3], 2, 1), F.unfold(x, 2, 1, [1, 0, 2, 1])], IMAGE)
case("fold", lambda x: F.fold(x, [3, 4], 2, 1, [0, 1]), real(2, 8, 10))
BOTH = (False, True)

# Resampling.
case("nearest", lambda x: [F.interpolate(x, scale_factor=2), F.interpolate(x, [5, 7])], IMAGE)
case(
    "bilinear-resize",
    lambda x: [F.interpolate(x, [5, 17], None, "bilinear", a) for a in BOTH],
    IMAGE,
)
case("bilinear-scaled", lambda x: F.interpolate(x, None, 1.5, "bilinear", align_mode=1), IMAGE)
case("resize-to-match", lambda x, y: F.interpolate(x, P.shape(y), mode="bilinear"), IMAGE, X)
case("resize-to-one", lambda x: [F.interpolate(x, [1, 3], None, m) for m in RESIZES], IMAGE)
case("resize-slightly", lambda x: [F.interpolate(x, None, 1.08, m) for m in RESIZES], IMAGE)
case("resize-unevenly", lambda x: [F.interpolate(x, None, [0.7, 1.3], m) for m in RESIZES], IMAGE)
case("resize-last", lambda x: F.interpolate(x, None, 2, "bilinear", data_format="NHWC"), IMAGE_LAST)
case("bicubic", lambda x: [F.interpolate(x, [5, 17], None, "bicubic", a) for a in BOTH], IMAGE)
case("linear-resize", lambda x: F.interpolate(x, [7], mode="linear", data_format="NCW"), SIGNAL)
case("trilinear", lambda x: F.interpolate(x, None, 2, "trilinear", data_format="NCDHW"), VOLUME)
case(
    "grid",
    lambda x, g: [F.grid_sample(x, g, "bilinear", p, False) for p in EDGES],
    IMAGE,
    real("n", "m", 3, 2),
)
case("grid-nearest", lambda x, g: F.grid_sample(x, g, "nearest"), IMAGE, real("n", "m", 3, 2))
case("affine-grid", lambda t: [F.affine_grid(t, [2, 4, 5, 6], a) for a in BOTH], real(2, 2, 3))
RESIZES = ("nearest", "bilinear", "bicubic")
EDGES = ("zeros", "border", "reflection")

# Losses.
LABELS = whole("n", high=8)
case("cross-entropy", lambda x, y: F.cross_entropy(x, y), ROWS, LABELS)
case("cross-entropy-ignoring", lambda x, y: F.cross_entropy(x, y, ignore_index=2), ROWS, LABELS)
case("cross-entropy-weighted", lambda x, y, w: F.cross_entropy(x, y, w * w), ROWS, LABELS, real(8))
case("cross-entropy-soft", lambda x, y: F.cross_entropy(x, F.softmax(y), soft_label=True), X, X)
case("cross-entropy-smooth", lambda x, y: F.cross_entropy(x, y, label_smoothing=0.1), ROWS, LABELS)
case(
    "cross-entropy-of-odds", lambda x, y: F.cross_entropy(x, y, use_softmax=False), UNIT, whole("n")
)
case(
    "softmax-loss",
    lambda x, y: F.softmax_with_cross_entropy(x, y, return_softmax=True),
    TOKENS,
    whole("n", "m", 1),
)
case(
    "nll",
    lambda x, y, w: [F.nll_loss(x, y, w * w, 2, r) for r in REDUCTIONS],
    ROWS,
    LABELS,
    real(8),
)
case("regression", each(F.mse_loss, F.l1_loss, F.smooth_l1_loss, F.square_error_cost), X, X)
case("binary", each(F.binary_cross_entropy, F.binary_cross_entropy_with_logits), UNIT, UNIT)
case(
    "binary-weighted",
    lambda x, y, w: F.binary_cross_entropy_with_logits(x, y, pos_weight=w),
    X,
    UNIT,
    POSITIVE,
)
case("divergence", lambda x, y: [F.kl_div(x, y), F.kl_div(x, y, "none", True)], X, UNIT)
case("log-loss", lambda x, y: F.log_loss(x[:, :1], y[:, :1]), UNIT, UNIT)
REDUCTIONS = ("mean", "sum", "none")

# Recurrent layers.
LENGTHS = whole("n", low=1, high=6)
layer("lstm", lambda: nn.LSTM(8, 6, 2), TOKENS)
layer("gru", lambda: nn.GRU(8, 6, direction="bidirect", time_major=True), TOKENS)
layer("simple-rnn", lambda: nn.SimpleRNN(8, 6, activation="relu"), TOKENS)
layer("tanh-rnn", lambda: nn.SimpleRNN(8, 6), TOKENS)


class Ragged(nn.Layer):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(8, 6, 2, "bidirect")

    def forward(self, x, lengths):
        return self.lstm(x, sequence_length=lengths)


layer("lstm-lengths", Ragged, TOKENS, LENGTHS)


# Pieces of language models.
def rotary(q, cos, sin, positions):
    cos, sin = cos[positions].unsqueeze(2), sin[positions].unsqueeze(2)
    half = q.shape[-1] // 2
    return q * cos + P.concat([-q[..., half:], q[..., :half]], -1) * sin


def repeat_kv(x):
    batch, length, heads, size = P.shape(x)[0], P.shape(x)[1], *x.shape[2:]
    return x.unsqueeze(-2).tile([1, 1, 1, 3, 1]).reshape([batch, length, heads * 3, size])


def causal_mask(x):
    batch, length = P.shape(x)[0], P.shape(x)[1]
    allowed = P.tril(P.ones([length, length], "bool"))[None, None].expand(
        [batch, 1, length, length]
    )
    return P.where(allowed & (x > 0)[:, None, None, :], 0.0, P.finfo(P.float32).min)


def laplace(loc, scale, value):
    first, second = Laplace(loc, scale), Laplace(value, scale + 1)
    results = [first.log_prob(value), first.cdf(value), first.icdf(value), first.entropy()]
    return [*results, kl_divergence(first, second)]


case("rotary", rotary, HEADS, real(4, 8), real(4, 8), whole("n", "m"))
case("repeat-kv", repeat_kv, HEADS)
case("causal-mask", causal_mask, X)
case("laplace", laplace, X, POSITIVE, UNIT)
case(
    "attention", lambda q, k: F.scaled_dot_product_attention(q, k, k, is_causal=True), HEADS, HEADS
)
layer("multi-head-attention", lambda: nn.MultiHeadAttention(8, 2), TOKENS)
