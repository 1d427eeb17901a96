"""Distances between the rows of matrices."""

from braze._native import ScatterMode, Value
from braze._torch.ops.call import Call, always, aten, lowers


def _distances(a: Value, b: Value, p: float) -> Value:
    gaps = a.widen().unsqueeze([-2]) - b.widen().unsqueeze([-3])
    # PyTorch's count of differing elements keeps a NaN, and rows with no elements are 0 apart.
    return gaps.abs().sign().sum([-1]) if p == 0 else gaps.vector_norm(p, [-1]).maximum(0)


@lowers(aten._cdist_forward.default, composite=True)
def all_pairs(call: Call, a: Value, b: Value, p: float, compute_mode: int | None) -> Value:
    return _distances(a, b, p)


@lowers(aten._pdist_forward.default, composite=True, slower=always)
def distinct_pairs(call: Call, x: Value, p: float = 2) -> Value:
    square, (length,) = _distances(x, x, p).squeeze([-1]), call.shape
    i, j, n = square.positions(0), square.positions(1), call.builder.size(x.shape[0])
    # The upper triangle goes row by row, and all else to one spare place at the end.
    places = (i < j).where(i * n - i * (i + 3) / 2 + j - 1, call.builder.size(length))
    packed = call.promoted(0).broadcast_to([length + 1])
    return packed.scatter([places], square, ScatterMode.replace).slice(0, 0, length, 1)
