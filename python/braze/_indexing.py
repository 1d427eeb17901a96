"""NumPy's indexing: by numbers, slices, `None`, `...` and integer tensors."""

import operator
from collections.abc import Sequence

from braze import _native
from braze._dim import LARGEST_SIZE, to_native
from braze._native import DType, Error, Value


def indexed(builder: _native.Builder, x: Value, key: Sequence[object]) -> Value:
    """`x[key]`. Any tensors in `key` must already be values of the graph."""
    tensors: dict[int, Value] = {}
    axis = 0
    for item in _without_ellipsis(key, x.rank):
        if item is None:
            x = x.unsqueeze([axis])
        elif isinstance(item, slice):
            x = _sliced(x, axis, item)
        elif isinstance(item, Value):
            tensors[axis] = item
        else:
            x = x.take(builder.size(to_native(item)), axis)
            continue
        axis += 1
    if not tensors:
        return x
    # The tensors' axes stay in place, unless a slice, `None` or `...` comes between two picks.
    picks = [i for i, item in enumerate(key) if not _keeps_axes(item)]
    are_together = picks[-1] - picks[0] == len(picks) - 1
    return _gathered(x, tensors, min(tensors) if are_together else 0)


def _keeps_axes(item: object) -> bool:
    return item is None or item is ... or isinstance(item, slice)


def _without_ellipsis(key: Sequence[object], rank: int) -> list[object]:
    ellipses = [i for i, item in enumerate(key) if item is ...]
    given = sum(item is not None and item is not ... for item in key)
    if len(ellipses) > 1:
        raise Error("an index can have only one '...'")
    if given > rank:
        raise Error(f"{given} indices were given for a value of rank {rank}")
    items = list(key)
    for i in ellipses:
        items[i : i + 1] = [slice(None)] * (rank - given)
    return items


def _sliced(x: Value, axis: int, part: slice) -> Value:
    step = 1 if part.step is None else operator.index(part.step)
    start, stop = (None if end is None else to_native(end) for end in (part.start, part.stop))
    if step < 0:
        # Reverse, then slice forwards: `slice_between` clamps a backward slice unlike NumPy.
        x = x.reversed(axis)
        start, stop = (None if end is None else -1 - end for end in (start, stop))
    if start is None and stop is None and abs(step) == 1:
        return x
    first, last = 0 if start is None else start, LARGEST_SIZE if stop is None else stop
    return x.slice_between(axis, first, last, abs(step))


def _gathered(x: Value, tensors: dict[int, Value], place: int) -> Value:
    """Indexes `x` by a tensor on some axes. The tensors' broadcast axes go in at `place`."""
    for tensor in tensors.values():
        if tensor.dtype == DType.bool:
            raise Error("a mask cannot index, since values would decide a shape: use ops.where")
    return x.gather(*x.advanced_subscripts([tensors.get(axis) for axis in range(x.rank)], place))
