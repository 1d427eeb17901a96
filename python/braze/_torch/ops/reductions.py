"""Reductions, scans, and the normalisations that are made of them."""

from collections.abc import Sequence

from braze._native import DType, Value
from braze._torch.ops.call import Call, Operand, Size, at_least_1d, aten, count, lowers

Axes = Sequence[int] | int | None


def _axes(x: Value, dim: Axes) -> list[int]:
    """No axes means all of them."""
    chosen = [dim] if isinstance(dim, int) else list(dim or ())
    return chosen if chosen and x.rank else list(range(x.rank))


@lowers(aten.sum.dim_IntList, aten.sum.default)
def sum_(
    call: Call, x: Value, dim: Axes = None, keepdim: bool = False, *, dtype: object = None
) -> Value:
    x = x.cast(call.dtype)
    return (x.max if x.dtype == DType.bool else x.sum)(_axes(x, dim))


@lowers(aten.prod.default, aten.prod.dim_int)
def product(
    call: Call, x: Value, dim: Axes = None, keepdim: bool = False, *, dtype: object = None
) -> Value:
    x = x.cast(call.dtype)
    return (x.min if x.dtype == DType.bool else x.prod)(_axes(x, dim))


@lowers(aten.mean.default, aten.mean.dim, composite=True)
def mean(
    call: Call, x: Value, dim: Axes = None, keepdim: bool = False, *, dtype: object = None
) -> Value:
    return x.cast(call.dtype).mean(_axes(x, dim))


@lowers(aten.amax.default, aten.max.default)
def greatest(call: Call, x: Value, dim: Axes = None, keepdim: bool = False) -> Value:
    return x.max(_axes(x, dim))


@lowers(aten.amin.default, aten.min.default)
def least(call: Call, x: Value, dim: Axes = None, keepdim: bool = False) -> Value:
    return x.min(_axes(x, dim))


@lowers(aten.any.default, aten.any.dim, aten.any.dims)
def any_(call: Call, x: Value, dim: Axes = None, keepdim: bool = False) -> Value:
    return x.cast(DType.bool).max([] if dim in ([], ()) else _axes(x, dim))


def _rows(x: Value, dim: int | None) -> tuple[Value, int]:
    return (x.reshape([count(x.shape)]), 0) if dim is None or not x.rank else (x, dim)


@lowers(aten.argmax.default)
def argmax(call: Call, x: Value, dim: int | None = None, keepdim: bool = False) -> Value:
    return Value.argmax(*_rows(x, dim))


@lowers(aten.argmin.default)
def argmin(call: Call, x: Value, dim: int | None = None, keepdim: bool = False) -> Value:
    return Value.argmin(*_rows(x, dim))


@lowers(aten.max.dim)
def greatest_and_where(
    call: Call, x: Value, dim: int, keepdim: bool = False
) -> tuple[Value, Value]:
    return greatest(call, x, dim), argmax(call, x, dim)


@lowers(aten.min.dim)
def least_and_where(call: Call, x: Value, dim: int, keepdim: bool = False) -> tuple[Value, Value]:
    return least(call, x, dim), argmin(call, x, dim)


@lowers(aten.var_mean.correction, composite=True)
def variance_and_mean(
    call: Call,
    x: Value,
    dim: Axes = None,
    *,
    correction: Operand | None = None,
    keepdim: bool = False,
) -> tuple[Value, Value]:
    axes = _axes(x, dim)
    statistics = x.normalized(axes, 0)
    variance = statistics.variance
    if correction != 0:
        n = call.promoted(count([x.shape[axis] for axis in axes]))
        variance *= n / (n - call.promoted(1 if correction is None else correction)).maximum(0)
    return variance, statistics.mean


@lowers(aten.var.correction, composite=True)
def variance(
    call: Call,
    x: Value,
    dim: Axes = None,
    *,
    correction: Operand | None = None,
    keepdim: bool = False,
) -> Value:
    return variance_and_mean(call, x, dim, correction=correction)[0]


@lowers(aten.cumsum.default)
def cumulative_sum(call: Call, x: Value, dim: int, *, dtype: object = None) -> Value:
    return at_least_1d(x).cast(call.dtype).cumulative_sum(dim)


@lowers(aten.cumprod.default)
def cumulative_product(call: Call, x: Value, dim: int, *, dtype: object = None) -> Value:
    return at_least_1d(x).cast(call.dtype).cumulative_prod(dim)


@lowers(aten._softmax.default, composite=True)
def softmax(call: Call, x: Value, dim: int, half_to_float: bool) -> Value:
    return at_least_1d(x).widen().softmax(dim)


@lowers(aten._safe_softmax.default, composite=True)
def safe_softmax(call: Call, x: Value, dim: int, dtype: object = None) -> Value:
    return at_least_1d(x).cast(call.dtype).masked_softmax(dim)


@lowers(aten._log_softmax.default, composite=True)
def log_softmax(call: Call, x: Value, dim: int, half_to_float: bool) -> Value:
    return at_least_1d(x).widen().log_softmax(dim)


@lowers(aten.native_layer_norm.default, composite=True)
def layer_norm(
    call: Call,
    x: Value,
    shape: Sequence[Size],
    weight: Value | None,
    bias: Value | None,
    eps: float,
) -> tuple[Value, ...]:
    norm = x.normalized(range(x.rank - len(shape), x.rank), eps)
    return norm.result.affine(weight, bias), norm.mean, norm.scale


@lowers(aten.native_group_norm.default, composite=True)
def group_norm(
    call: Call,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    n: Size,
    channels: Size,
    area: Size,
    groups: int,
    eps: float,
) -> tuple[Value, ...]:
    norm = x.group_normalized(groups, eps)
    return norm.result.channel_affine(weight, bias), norm.mean, norm.scale


@lowers(aten._weight_norm_interface_backward.default, composite=True)
def weight_norm_gradients(
    call: Call, gradient: Value, direction: Value, length: Value, norms: Value, dim: int
) -> tuple[Value, Value]:
    gradient, norms = gradient.widen(), norms.widen()
    unit = direction.widen() / norms
    along = (gradient * unit).sum([axis for axis in range(unit.rank) if axis != dim])
    return length.widen() / norms * (gradient - unit * along), along
