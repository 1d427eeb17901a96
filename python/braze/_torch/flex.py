"""Rewrites `flex_attention` to plain operators, which fusion then finds to be an attention."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._dynamo._trace_wrapped_higher_order_op import TransformGetItemToIndex
from torch.fx import GraphModule

from braze._torch.attention_op import like_query, wide_type

# The size of a block when the caller gives no block mask.
_ONE_BLOCK = 1 << 30


def _at_each_score(function: Callable[..., Tensor], scores: Tensor, *, takes_score: bool) -> Tensor:
    """Maps a function of (score,) batch, head, query and key over all of `scores`."""
    for axis in reversed(range(4)):
        mapped = tuple(0 if other == axis else None for other in range(4))
        function = torch.vmap(function, in_dims=(0,) * takes_score + mapped)
    positions = [torch.arange(size, device=scores.device) for size in scores.shape]
    # Indexing a tensor by a scalar tensor has to stay an operator, and not read the scalar.
    with TransformGetItemToIndex():
        return function(*[scores] * takes_score, *positions)


def _listed_blocks(counts: Tensor, columns: Tensor, width: int) -> Tensor:
    """For each row of blocks, which of `width` columns are among its first `counts` `columns`."""
    is_used = torch.arange(columns.shape[-1], device=columns.device) < counts.unsqueeze(-1)
    places = torch.where(is_used, columns.long().clamp(max=width), width)
    table = columns.new_zeros((*columns.shape[:-1], width + 1), dtype=torch.bool)
    return table.scatter(-1, places, True)[..., :width]


def _in_listed_block(block_mask: Sequence[Any], queries: int, keys: int) -> Tensor:
    counts, columns, full_counts, full_columns = block_mask[2:6]
    height, width = block_mask[-3:-1]
    across = (keys + width - 1) // width
    listed = _listed_blocks(counts, columns, across)
    if full_counts is not None:
        listed = listed | _listed_blocks(full_counts, full_columns, across)
    return listed.repeat_interleave(height, -2).repeat_interleave(width, -1)[..., :queries, :keys]


def _flex_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    score_mod: Callable[..., Tensor],
    block_mask: Sequence[Any],
    scale: float,
    kernel_options: object,
    score_buffers: Sequence[Any] = (),
    mask_buffers: Sequence[Any] = (),
) -> tuple[Tensor, Tensor, Tensor]:
    """The result, and each row's log of its total and its peak, both to base 2."""
    wide = wide_type(query)
    key, value = (x.repeat_interleave(query.shape[1] // x.shape[1], 1) for x in (key, value))
    scores = query.to(wide) @ key.to(wide).mT * scale
    visible = _at_each_score(
        lambda *at: block_mask[-1](*at, *mask_buffers), scores, takes_score=False
    )
    if block_mask[-2] != _ONE_BLOCK:
        visible = visible & _in_listed_block(block_mask, *scores.shape[2:])
    scores = _at_each_score(lambda *at: score_mod(*at, *score_buffers), scores, takes_score=True)
    scores = torch.where(visible, scores.to(wide), -math.inf)

    peak = scores.amax(-1, keepdim=True)
    weights = (scores - peak).exp()
    total = weights.sum(-1, keepdim=True)
    is_hidden = peak == -math.inf
    weights = torch.where(is_hidden, 0, weights / total)
    # Tensor cores take the weights as halves.
    mixed = weights @ value.to(wide) if query.is_cpu else weights.to(value.dtype) @ value
    log_total = torch.where(is_hidden, -math.inf, total.log() + peak)
    in_base_2 = (x.squeeze(-1) / math.log(2) for x in (log_total, peak))
    return like_query(mixed.to(query.dtype), query), *in_base_2  # type: ignore[return-value]


def expand_flex_attention(module: GraphModule) -> None:
    """Changes Dynamo's graph, and its subgraphs, before autograd sees them."""
    operator = torch.ops.higher_order.flex_attention
    for part in module.modules():
        if isinstance(part, GraphModule):
            calls = [node for node in part.graph.nodes if node.target is operator]
            for node in calls:
                node.target = _flex_attention
            if calls:
                part.recompile()
