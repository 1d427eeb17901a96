"""Pooling over the last two or three axes, and its gradients."""

import itertools
import math
from collections.abc import Sequence

from torch.fx.experimental.symbolic_shapes import statically_known_true

from braze._native import Dim, PeakRules, Pooling, ScatterMode, Tie, Value, WindowAxis
from braze._torch.ops.call import Call, Size, aten, count, lowers
from braze._torch.ops.convolution import per_axis

Option = Sequence[Size] | Size

# With more windows over one element, scattering is quicker than gathering.
_MOST_OVERLAPS = 4


def _pooled_axes(call: Call) -> range:
    return range(-3 if "pool3d" in str(call.node.target) else -2, 0)


def _pooling(
    call: Call,
    pooled: Sequence[Dim],
    size: Option,
    stride: Option,
    padding: Option,
    ceil_mode: bool,
    dilation: Option = 1,
) -> Pooling:
    axes = _pooled_axes(call)
    sizes, strides, pads, dilations = (
        per_axis(option, len(axes)) for option in (size, stride or size, padding, dilation)
    )
    window = [
        WindowAxis(sizes[i], pooled[i], strides[i], dilations[i], pads[i], pads[i]) for i in axes
    ]
    return Pooling(window, ceil_mode)


def _pooled_sizes(call: Call, shape: Sequence[Dim]) -> Sequence[Dim]:
    return shape[_pooled_axes(call).start :]


def _peaks(x: Value, pooling: Pooling) -> tuple[Value, Value]:
    peaks = x.max_pool(pooling, PeakRules(nan=Tie.last))
    return peaks.values, peaks.indices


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
    return _peaks(x, _pooling(call, call.shape, size, stride, padding, ceil_mode, dilation))


def _of_window(pooled: Value, x: Value, pooling: Pooling, steps: Sequence[int]) -> Value:
    """For each element of `x`, the value of the window that is `steps` before the last to hold it.

    The value is 0 where there is no such window.
    """
    for axis, along, back in zip(
        range(x.rank - len(steps), x.rank), pooling.window, steps, strict=True
    ):
        needed = (x.shape[axis] + along.before + along.stride - 1) // along.stride
        pooled = pooled.pad(axis, back, (needed - back - along.count).max(0), 0)
        front, length, rest = pooled.shape[:axis], pooled.shape[axis], pooled.shape[axis + 1 :]
        repeated = pooled.unsqueeze([axis + 1]).broadcast_to([*front, length, along.stride, *rest])
        pooled = repeated.reshape([*front, length * along.stride, *rest])
        pooled = pooled.slice(axis, along.before, x.shape[axis])
    return pooled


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
    pooling = _pooling(call, gradient.shape, size, stride, padding, ceil_mode, dilation)
    spans = (((a.size - 1) * a.dilation + a.stride) // a.stride for a in pooling.window)
    overlaps = [span.constant or _MOST_OVERLAPS + 1 for span in spans]
    is_channels_last = statically_known_true(call.argument(1).stride(-len(overlaps) - 1) == 1)
    if not is_channels_last or math.prod(overlaps) > _MOST_OVERLAPS:
        return to_places(call, gradient, x, places)

    # Each element asks the few windows that hold it whether it was their peak.
    own = call.builder.iota(count(_pooled_sizes(call, x.shape))).reshape(
        _pooled_sizes(call, x.shape)
    )
    total = call.promoted(0)
    for steps in itertools.product(*map(range, overlaps)):
        peak, share = (_of_window(v, x, pooling, steps) for v in (places, gradient))
        total = total + peak.equal(own).where(share.widen(), 0)
    return total


@lowers(aten.adaptive_max_pool2d_backward.default, aten.adaptive_max_pool3d_backward.default)
def to_places(call: Call, gradient: Value, x: Value, places: Value) -> Value:
    first = x.rank - len(_pooled_axes(call))
    zeros = call.value(0, x.dtype).broadcast_to([*x.shape[:first], count(x.shape[first:])])
    return zeros.scatter([*range(first), places], gradient, ScatterMode.add).reshape(x.shape)


def _divisor(call: Call, override: Size | None) -> Value | None:
    return None if override is None else call.promoted(override)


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
    pooling = _pooling(call, call.shape, size, stride, padding, ceil_mode)
    return x.average_pool(pooling, count_include_pad, _divisor(call, divisor_override))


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
    pooling = _pooling(call, gradient.shape, size, stride, padding, ceil_mode)
    lengths, divisor = _pooled_sizes(call, x.shape), _divisor(call, divisor_override)
    return gradient.average_pool_gradient(lengths, pooling, count_include_pad, divisor)


@lowers(aten._adaptive_avg_pool2d.default, aten._adaptive_avg_pool3d.default)
def adaptive_average_pool(call: Call, x: Value, sizes: object) -> Value:
    return x.average_pool(Pooling(bins=_pooled_sizes(call, call.shape)), counts_padding=False)


@lowers(aten._adaptive_avg_pool2d_backward.default, aten._adaptive_avg_pool3d_backward.default)
def adaptive_average_pool_backward(call: Call, gradient: Value, x: Value) -> Value:
    lengths, bins = _pooled_sizes(call, x.shape), _pooled_sizes(call, gradient.shape)
    return gradient.average_pool_gradient(lengths, Pooling(bins=bins), counts_padding=False)


@lowers(aten.adaptive_max_pool2d.default, aten.adaptive_max_pool3d.default)
def adaptive_max_pool(call: Call, x: Value, sizes: object) -> tuple[Value, Value]:
    return _peaks(x, Pooling(bins=_pooled_sizes(call, call.shape)))
