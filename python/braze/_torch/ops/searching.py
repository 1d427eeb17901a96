"""Finds the bins that values fall in, and counts them."""

import math

from braze._native import Dim, DType, ScatterMode, Value, while_loop
from braze._torch.metadata import UnsupportedError, dtype_of, result_type
from braze._torch.ops.call import Call, Operand, aten, count, lowers


def _bisect(call: Call, rows: Value, values: Value, goes_right: bool) -> Value:
    """Probes the same elements as eager, so it agrees even on rows that hold NaN."""
    length = call.builder.size(rows.shape[-1])

    def halved(low: Value, high: Value) -> list[Value]:
        middle = (low + high) >> 1
        place = middle.minimum(length - 1)
        probe = rows.take(place, 0) if rows.rank == 1 else rows.take_along_axis(place, -1)
        is_before = (probe > values if goes_right else probe >= values) | low.equal(high)
        return [is_before.where(low, middle + 1), is_before.where(middle, high)]

    bounds = [x.broadcast_to(values.shape) for x in (call.value(0, DType.int64), length)]
    if (known := rows.shape[-1].constant) is None:
        return while_loop(
            lambda state: state[2] > 0,
            lambda state: [*halved(state[0], state[1]), state[2] >> 1],
            [*bounds, length],
        )[0]
    for _ in range(known.bit_length()):
        bounds = halved(*bounds)
    return bounds[0]


def _places(call: Call, rows: Value, values: Operand, goes_right: bool) -> Value:
    dtype = dtype_of(result_type(call.argument(0), call.argument(1)))
    return _bisect(call, rows.cast(dtype), call.value(values, dtype), goes_right)


@lowers(
    aten.searchsorted.Tensor,
    aten.searchsorted.Scalar,
    faults=lambda node: node.kwargs.get("sorter") is not None,
)
def search_sorted(
    call: Call,
    rows: Value,
    values: Operand,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Value | None = None,
) -> Value:
    if sorter is not None:
        rows = rows.take_along_axis(sorter.from_front_only(), -1)
    return _places(call, rows, values, right or side == "right")


@lowers(aten.bucketize.Tensor, aten.bucketize.Scalar)
def bucketize(
    call: Call, values: Operand, edges: Value, *, out_int32: bool = False, right: bool = False
) -> Value:
    return _places(call, edges, values, right)


@lowers(aten.histc.default)
def histogram(call: Call, x: Value, bins: int = 100, low: Operand = 0, high: Operand = 0) -> Value:
    if not isinstance(low, int | float) or not isinstance(high, int | float) or low >= high:
        raise UnsupportedError("its range depends on data, and PyTorch checks that it is finite")
    if not math.isfinite(high - low) or x.dtype.arithmetic != x.dtype:
        raise UnsupportedError("its range is not finite, or its bins' edges are rounded to halves")
    x = x.reshape([count(x.shape)])
    x = x if x.dtype.is_float else x.cast(DType.int64)
    first, last = call.value(low, x.dtype), call.value(high, x.dtype)
    places = ((x - first) * call.value(bins, x.dtype) / (last - first)).cast(DType.int64)
    # A spare bin at the end takes NaN, and whatever is out of range.
    places = ((x >= first) & (x <= last)).where(places.clamp(0, bins - 1), bins)
    zeros, ones = places.filled([Dim(bins + 1)], 0), places.filled(x.shape, 1)
    return zeros.scatter([places], ones, ScatterMode.add).slice(0, 0, bins, 1).cast(call.dtype)
