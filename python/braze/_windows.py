"""Convolution and pooling of `[batch, channels, *lengths]`, over any number of lengths."""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from braze import _native
from braze._native import Error
from braze._value import Operand, Value, first_value

_PerAxis: TypeAlias = int | Sequence[int]


def conv(
    x: Value,
    weight: Operand,
    *,
    stride: _PerAxis = 1,
    padding: _PerAxis = 0,
    dilation: _PerAxis = 1,
    groups: int = 1,
) -> Value:
    """`weight` is `[outputs, channels / groups, *sizes]`. The padding is zeros, at both ends."""
    like = first_value(x, weight)
    data, filters = like._operands(x, weight)
    if (
        filters.rank != data.rank
        or data.rank < 3
        or _differ(data.shape[1], filters.shape[1] * groups)
    ):
        raise Error(
            "conv needs [batch, channels, *lengths] and [outputs, channels / groups, *sizes], "
            f"got {data.shape} and {filters.shape} with {groups=}"
        )
    window = _window(data, filters.shape[2:], stride, padding, dilation)
    return like._derive(data.convolution(filters, window, groups))


def max_pool(
    x: Value, size: _PerAxis, *, stride: _PerAxis | None = None, padding: _PerAxis = 0
) -> Value:
    """The stride is the size by default."""
    floats = first_value(x)._floats("max_pool")
    return _pool(_native.Value.max, -math.inf, floats, size, stride, padding)


def avg_pool(
    x: Value, size: _PerAxis, *, stride: _PerAxis | None = None, padding: _PerAxis = 0
) -> Value:
    """The stride is the size by default. The padding is zeros, which count."""
    return _pool(_native.Value.mean, 0, first_value(x)._floats("avg_pool"), size, stride, padding)


def _differ(a: _native.Dim, b: _native.Dim) -> bool:
    return (a - b).constant not in (None, 0)


def _pool(
    reduction: Callable[[_native.Value, list[int]], _native.Value],
    fill: float,
    x: Value,
    size: _PerAxis,
    stride: _PerAxis | None,
    padding: _PerAxis,
) -> Value:
    if x.ndim < 3:
        raise Error(f"pooling needs [batch, channels, *lengths], got {x}")
    sizes = _per_axis("size", size, x.ndim - 2, least=1)
    window = _window(x._node, sizes, size if stride is None else stride, padding, 1)
    return x._derive(x._use().windows(window, fill))._reduce(reduction, range(2, x.ndim), False)


def _window(
    x: _native.Value,
    sizes: Sequence[_native.Dim | int],
    stride: _PerAxis,
    padding: _PerAxis,
    dilation: _PerAxis,
) -> list[_native.WindowAxis]:
    window = []
    for length, size, step, margin, spacing in zip(
        x.shape[2:],
        sizes,
        _per_axis("stride", stride, len(sizes), least=1),
        _per_axis("padding", padding, len(sizes), least=0),
        _per_axis("dilation", dilation, len(sizes), least=1),
        strict=True,
    ):
        room = length + 2 * margin - ((size - 1) * spacing + 1)
        if room.is_surely_at_most(-1):
            raise Error(f"a window of {size} taps does not fit in a length of {length}")
        window.append(_native.WindowAxis(size, room // step + 1, step, spacing, margin, margin))
    return window


def _per_axis(name: str, given: _PerAxis, count: int, least: int) -> list[int]:
    numbers = list(given) if isinstance(given, Sequence) else [given] * count
    if len(numbers) != count or min(numbers) < least:
        raise Error(f"{name}: expected a number or {count} of them, at least {least}, got {given}")
    return numbers
