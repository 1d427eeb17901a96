"""Sorting, by counting the elements that go before each. A row of n takes n * n comparisons."""

from braze._native import Dim, DType, ScatterMode, Value
from braze._torch.ops.call import Call, Size, always, at_least_1d, aten, lowers


def _first_in_order(x: Value, dim: int, length: Dim, descending: bool) -> tuple[Value, Value]:
    """Values and their places. Equal values keep their order, and a NaN is the greatest."""
    rows = x.swap_axes(dim, -1)
    keys = rows.cast(DType.uint8) if x.dtype == DType.bool else rows.widen()
    own, other = keys.unsqueeze([-1]), keys.unsqueeze([-2])
    low, high = (own, other) if descending else (other, own)
    is_level_or_ahead = (low <= high) | high.not_equal(high)
    is_ahead = ~((high <= low) | low.not_equal(low))
    goes_before = (other.positions(-1) < own.positions(-2)).where(is_level_or_ahead, is_ahead)
    ranks = goes_before.cast(DType.int32).sum([-1]).squeeze([-1]).cast(DType.int64)

    outer = list(range(x.rank - 1))
    places = rows.positions(-1).broadcast_to(rows.shape)
    places = places.scatter([*outer, ranks], places, ScatterMode.replace).slice(-1, 0, length, 1)
    values = rows.gather([*outer, places], places.shape)
    return values.swap_axes(dim, -1), places.swap_axes(dim, -1)


@lowers(aten.sort.default, aten.sort.stable, slower=always)
def sort(
    call: Call, x: Value, dim: int = -1, descending: bool = False, *, stable: bool | None = None
) -> tuple[Value, Value]:
    x = at_least_1d(x)
    return _first_in_order(x, dim, x.shape[dim], descending)


@lowers(aten.topk.default, slower=always)
def top(
    call: Call, x: Value, k: Size, dim: int = -1, largest: bool = True, is_sorted: bool = True
) -> tuple[Value, Value]:
    return _first_in_order(at_least_1d(x), dim, (call.shape or [Dim(1)])[dim], largest)
