"""Embeddings that are pooled in bags, for inference."""

import math

from braze._native import DType, ScatterMode, Value
from braze._torch.metadata import UnsupportedError
from braze._torch.ops.call import Call, always, aten, lowers
from braze._torch.ops.indexing import embedding

_SUM, _MEAN, _MAX = range(3)


@lowers(
    aten._embedding_bag.default,
    aten._embedding_bag_forward_only.default,
    composite=True,
    slower=always,
    faults=always,
)
def embedding_bag(
    call: Call,
    table: Value,
    ids: Value,
    offsets: Value,
    scale_grad_by_freq: bool = False,
    mode: int = _SUM,
    sparse: bool = False,
    per_sample_weights: Value | None = None,
    include_last_offset: bool = False,
    padding_idx: int = -1,
) -> tuple[Value, int, int, int]:
    if any(part.args[1] != 0 and part.users for part in call.node.users):
        raise UnsupportedError("the results for its backward pass differ between PyTorch's kernels")
    length, bags = ids.shape[0], call.shape[0]
    zero, one = call.value(0, DType.int64), call.value(1, DType.int64)
    starts = zero.broadcast_to([length + 1]).scatter(
        [offsets], one.broadcast_to(offsets.shape), ScatterMode.add
    )
    # A spare bag at the end takes the padding, and whatever follows the last offset.
    bag_of = starts.cumulative_sum(0).slice(0, 0, length, 1) - 1
    bag_of = ids.equal(padding_idx).where(call.builder.size(bags), bag_of).unsqueeze([1])

    def pool(rows: Value, identity: float, combine: ScatterMode) -> Value:
        empty = call.value(identity, rows.dtype).broadcast_to([bags + 1, rows.shape[1]])
        return empty.scatter([bag_of, 1], rows, combine).slice(0, 0, bags, 1)

    rows = embedding(call, table, ids).widen()
    if per_sample_weights is not None:
        rows *= per_sample_weights.widen().unsqueeze([1])
    sizes = pool(one.broadcast_to([length, 1]), 0, ScatterMode.add)
    if mode == _MAX:
        return (sizes > 0).where(pool(rows, -math.inf, ScatterMode.max), 0), 0, 0, 0
    total = pool(rows, 0, ScatterMode.add)
    return total / sizes.maximum(1).cast(total.dtype) if mode == _MEAN else total, 0, 0, 0
