"""Sorting. Equal values keep their order, and a NaN is the greatest."""

from braze._native import Dim, Value
from braze._torch.ops.call import Call, Size, at_least_1d, aten, lowers, on_a_gpu


def _first_in_order(x: Value, dim: int, length: Dim, descending: bool) -> tuple[Value, Value]:
    first = x.first_in_order(dim, length, descending)
    return first.values, first.indices


@lowers(aten.sort.default, aten.sort.stable, slower=on_a_gpu)
def sort(
    call: Call, x: Value, dim: int = -1, descending: bool = False, *, stable: bool | None = None
) -> tuple[Value, Value]:
    x = at_least_1d(x)
    return _first_in_order(x, dim, x.shape[dim], descending)


@lowers(aten.topk.default, slower=on_a_gpu)
def top(
    call: Call, x: Value, k: Size, dim: int = -1, largest: bool = True, is_sorted: bool = True
) -> tuple[Value, Value]:
    return _first_in_order(at_least_1d(x), dim, (call.shape or [Dim(1)])[dim], largest)
