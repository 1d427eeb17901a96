"""The library's attention, as a PyTorch operator that autograd can differentiate.

Other forms of attention are rewritten to this before autograd runs. It has no kernel of its own, so
it is used only where braze is sure to compile it.
"""

from typing import Any

import torch
from torch import Tensor

# Both passes draw a dropout's mask from `seed`. No query sees a key beyond `diagonal`.
_SETTINGS = "Tensor? mask, Tensor? seed, float dropout, SymInt? diagonal, float? scale"
_INPUTS = "Tensor query, Tensor key, Tensor value"

torch.library.define(
    "braze::attention",
    f"({_INPUTS}, {_SETTINGS}, bool zeros_hidden_rows) "
    "-> (Tensor result, Tensor weights, Tensor log_total)",
)
torch.library.define(
    "braze::attention_backward",
    f"(Tensor gradient, Tensor result, Tensor log_total, {_INPUTS}, {_SETTINGS}) "
    "-> (Tensor query, Tensor key, Tensor value, Tensor scores)",
)
attention: Any = torch.ops.braze.attention.default
attention_backward: Any = torch.ops.braze.attention_backward.default


def wide_type(x: Tensor) -> torch.dtype:
    return torch.promote_types(x.dtype, torch.float32)


def dropout_seed(query: Tensor, dropout: float) -> Tensor | None:
    return torch.randint(-(2**63), 2**63 - 1, (), device=query.device) if dropout else None


def laid_out(x: Tensor, order: list[int]) -> Tensor:
    """`x` with its axes in this order in memory, to match the strides that Dynamo traced."""
    return x.permute(order).contiguous().permute([order.index(axis) for axis in range(x.ndim)])


def like_query(result: Tensor, query: Tensor) -> Tensor:
    return laid_out(result, sorted(range(query.ndim), key=query.stride, reverse=True))


def scores_shape(query: Tensor, key: Tensor) -> tuple[int, ...]:
    return (*query.shape[:3], key.shape[2])


def _results(query: Tensor, key: Tensor, value: Tensor, *settings: object) -> tuple[Tensor, ...]:
    return (
        query.new_empty((*query.shape[:3], value.shape[3])),
        query.new_empty(scores_shape(query, key)),
        query.new_empty(query.shape[:3], dtype=wide_type(query)),
    )


def _gradients(*arguments: Any) -> tuple[Tensor, ...]:
    query, key, value = arguments[3:6]
    scores = query.new_empty(scores_shape(query, key), dtype=wide_type(query))
    return *(x.new_empty(x.shape) for x in (query, key, value)), scores


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    *tensors, ctx.dropout, ctx.diagonal, ctx.scale, _ = inputs
    result, weights, log_total = output
    ctx.save_for_backward(result, log_total, *tensors)
    ctx.mark_non_differentiable(weights, log_total)


def _backward(ctx: Any, gradient: Tensor, *unused: Tensor) -> tuple[Tensor | None, ...]:
    settings = ctx.dropout, ctx.diagonal, ctx.scale
    *of_inputs, scores = attention_backward(gradient, *ctx.saved_tensors, *settings)
    return *of_inputs, scores if ctx.needs_input_grad[3] else None, *[None] * 5


torch.library.register_fake(attention, _results)
torch.library.register_fake(attention_backward, _gradients)
torch.library.register_autograd(attention, _backward, setup_context=_save)
