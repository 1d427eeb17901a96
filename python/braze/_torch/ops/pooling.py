"""Pooling over the last two or three axes, and its gradients."""

import math
from collections.abc import Sequence

import torch

from braze._native import Dim, DType, ScatterMode, Value, WindowAxis
from braze._torch.ops.call import FLOATS, Call, Size, aten, count, lowers
from braze._torch.ops.convolution import per_axis

Option = Sequence[Size] | Size


def _pooled_axes(call: Call) -> range:
    return range(-3 if "pool3d" in str(call.node.target) else -2, 0)


def _window(
    call: Call,
    pooled: Sequence[Dim],
    size: Option,
    stride: Option,
    padding: Option,
    ceil_mode: bool,
    dilation: Option = 1,
) -> list[WindowAxis]:
    axes = _pooled_axes(call)
    sizes, strides, pads, dilations = (
        per_axis(option, len(axes)) for option in (size, stride or size, padding, dilation)
    )
    # With `ceil_mode`, the last window may reach beyond the padding.
    ends = [pads[i] + (strides[i] - 1 if ceil_mode else 0) for i in axes]
    return [
        WindowAxis(sizes[i], pooled[i], strides[i], dilations[i], pads[i], ends[i]) for i in axes
    ]


def _taps(window: Sequence[WindowAxis]) -> list[int]:
    """The axes that run within a window."""
    return list(range(-2 * len(window), -len(window)))


def _peaks(values: Value, places: Value, nowhere: Value, taps: list[int]) -> tuple[Value, Value]:
    peak = values.max(taps)
    # PyTorch reports the first of equal maxima, but the last NaN, whose complement is the least.
    ranks = values.not_equal(values).where(~places, values.equal(peak).where(places, nowhere))
    best = ranks.min(taps)
    return peak, best.maximum(~best)


@lowers(aten.max_pool2d_with_indices.default, aten.max_pool3d_with_indices.default)
def max_pool(
    call: Call,
    x: Value,
    size: Option,
    stride: Option = (),
    padding: Option = 0,
    dilation: Option = 1,
    ceil_mode: bool = False,
) -> tuple[Value, Value]:
    window = _window(call, call.shape, size, stride, padding, ceil_mode, dilation)
    lowest = -math.inf if x.dtype in FLOATS else torch.iinfo(call.example.dtype).min
    values, plane = x.windows(window, lowest), x.shape[-len(window) :]
    nowhere = call.value(count(plane), DType.int64)
    places = call.builder.iota(count(plane)).reshape(plane).windows(window, nowhere)
    return _peaks(values, places, nowhere, _taps(window))


@lowers(
    aten.max_pool2d_with_indices_backward.default, aten.max_pool3d_with_indices_backward.default
)
def max_pool_backward(
    call: Call,
    gradient: Value,
    x: Value,
    size: Option,
    stride: Option,
    padding: Option,
    dilation: Option,
    ceil_mode: bool,
    places: Value,
) -> Value:
    return to_places(call, gradient, x, places)


@lowers(aten.adaptive_max_pool2d_backward.default, aten.adaptive_max_pool3d_backward.default)
def to_places(call: Call, gradient: Value, x: Value, places: Value) -> Value:
    first = x.rank - len(_pooled_axes(call))
    zeros = call.value(0, x.dtype).broadcast_to([*x.shape[:first], count(x.shape[first:])])
    return zeros.scatter([*range(first), places], gradient, ScatterMode.add).reshape(x.shape)


def _divisor(
    call: Call, x: Value, window: Sequence[WindowAxis], counts_padding: bool, override: Size | None
) -> Value:
    """For each window over `x`, how many elements it averages."""
    if override is not None:
        return call.promoted(override)
    total = call.value(1, DType.int64)
    for along, length in zip(window, x.shape[-len(window) :], strict=True):
        margin = along.before if counts_padding else Dim(0)
        stride, before, size, low, high = (
            call.value(n, DType.int64)
            for n in (along.stride, along.before, along.size, -margin, length + margin)
        )
        start = call.builder.iota(along.count) * stride - before
        total = total.unsqueeze([-1]) * ((start + size).minimum(high) - start.maximum(low))
    return total.cast(x.widen().dtype)


@lowers(aten.avg_pool2d.default, aten.avg_pool3d.default)
def average_pool(
    call: Call,
    x: Value,
    size: Option,
    stride: Option = (),
    padding: Option = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Size | None = None,
) -> Value:
    window = _window(call, call.shape, size, stride, padding, ceil_mode)
    sums = x.widen().windows(window, 0).sum(_taps(window))
    return sums / _divisor(call, x, window, count_include_pad, divisor_override)


@lowers(aten.avg_pool2d_backward.default, aten.avg_pool3d_backward.default)
def average_pool_backward(
    call: Call,
    gradient: Value,
    x: Value,
    size: Option,
    stride: Option,
    padding: Option,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: Size | None,
) -> Value:
    window = _window(call, gradient.shape, size, stride, padding, ceil_mode)
    shares = gradient.widen() / _divisor(call, x, window, count_include_pad, divisor_override)
    first = x.rank - len(window)
    spread = shares.unsqueeze(_taps(window)).broadcast_to(
        [*x.shape[:first], *(along.size for along in window), *shares.shape[first:]]
    )
    return spread.overlap_add(window, x.shape[first:])


def _bins(call: Call, length: Dim, bins: Dim, axis: int) -> tuple[Value, Value]:
    """The start and the size of each of `bins` that cover `length`, shaped to lie along `axis`."""
    n, parts = call.value(length, DType.int64), call.value(bins, DType.int64)
    position = call.builder.iota(bins).reshape([bins, *[1] * (-1 - axis)])
    start = position * n / parts
    return start, ((position + 1) * n + parts - 1) / parts - start


def _bin_sums(call: Call, x: Value, bins: Dim, axis: int) -> Value:
    length = x.shape[axis]
    start, size = _bins(call, length, bins, -2)
    offset = call.builder.iota((length - 1) // bins.max(1) + 2)
    values = x.take((start + offset).minimum(call.value(length - 1, DType.int64)), axis)
    is_inside = (offset < size).unsqueeze(list(range(axis + 1, 0)))
    return is_inside.where(values, 0).sum([axis]).squeeze([axis])


@lowers(aten._adaptive_avg_pool2d.default, aten._adaptive_avg_pool3d.default)
def adaptive_average_pool(call: Call, x: Value, sizes: object) -> Value:
    x = x.widen()
    for axis in _pooled_axes(call):
        _, size = _bins(call, x.shape[axis], call.shape[axis], axis)
        x = _bin_sums(call, x, call.shape[axis], axis) / size.cast(x.dtype)
    return x


@lowers(aten._adaptive_avg_pool2d_backward.default, aten._adaptive_avg_pool3d_backward.default)
def adaptive_average_pool_backward(call: Call, gradient: Value, x: Value) -> Value:
    gradient = gradient.widen()
    for axis in _pooled_axes(call):
        _, size = _bins(call, x.shape[axis], gradient.shape[axis], axis)
        # Bin i holds element j just when bin j holds element i, with the two lengths exchanged.
        gradient = _bin_sums(call, gradient / size.cast(gradient.dtype), x.shape[axis], axis)
    return gradient


@lowers(aten.adaptive_max_pool2d.default, aten.adaptive_max_pool3d.default)
def adaptive_max_pool(call: Call, x: Value, sizes: object) -> tuple[Value, Value]:
    axes = _pooled_axes(call)
    places = call.value(0, DType.int64)
    for axis in axes:
        length, bins = x.shape[axis], call.shape[axis]
        start, size = _bins(call, length, bins, axis)
        offset = call.builder.iota((length - 1) // bins.max(1) + 2)
        offset = offset.unsqueeze(list(range(axis - len(axes) + 1, 0)))
        # A bin that is shorter than the longest repeats its last element.
        places = places * call.value(length, DType.int64) + start + offset.minimum(size - 1)
    area = count(x.shape[axes.start :])
    values = x.reshape([*x.shape[: axes.start], area]).take(places, -1)
    taps = [axis - len(axes) for axis in axes]
    return _peaks(values, places, call.value(area, DType.int64), taps)
