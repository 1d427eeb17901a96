"""CUDA's attention and the transformer's fast paths, as simpler operators.

Autograd differentiates these, so the fused gradients never appear, and dropout is braze's own.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from braze._torch.attention_op import attention, dropout_seed, laid_out, like_query
from braze._torch.metadata import UnsupportedError
from braze._torch.ops.call import aten


def _attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None,
    dropout: float,
    diagonal: int | None,
    scale: float | None,
) -> tuple[Tensor, Tensor]:
    """The result, and the log of each row's sum. No query sees a key beyond `diagonal`."""
    seed = dropout_seed(query, dropout)
    result, _, log_total = attention(query, key, value, bias, seed, dropout, diagonal, scale, True)
    return result, log_total.float()


def _like_query(result: Tensor, query: Tensor, return_debug_mask: bool) -> Tensor:
    if return_debug_mask:
        raise UnsupportedError("strict, but attention's debug mask is only PyTorch's to give")
    return like_query(result, query)


def _unused(query: Tensor, *shape: int, dtype: torch.dtype = torch.int64) -> Tensor:
    """A placeholder for a result that only the fused operator's gradient would read."""
    return query.new_zeros(shape, dtype=dtype)


def _flash(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    return_debug_mask: bool = False,
    *,
    scale: float | None = None,
) -> tuple[Any, ...]:
    queries, keys = query.shape[2], key.shape[2]
    # Unlike the other kernels, flash attention aligns its causal mask with the last key.
    diagonal = keys - queries if is_causal else None
    result, log_total = _attend(query, key, value, None, dropout_p, diagonal, scale)
    state = _unused(query, 2, dtype=torch.uint64), _unused(query, dtype=torch.uint64)
    result = _like_query(result, query, return_debug_mask)
    return result, log_total, None, None, queries, keys, *state, query.new_zeros(0)


def _efficient(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_bias: Tensor | None,
    compute_log_sumexp: bool,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
) -> tuple[Tensor, ...]:
    diagonal = 0 if is_causal else None
    result, log_total = _attend(query, key, value, attn_bias, dropout_p, diagonal, scale)
    length = (query.shape[2] + 31) // 32 * 32 if compute_log_sumexp else 0
    log_total = functional.pad(log_total, (0, length - query.shape[2]), value=math.inf)
    return laid_out(result, [0, 2, 1, 3]), log_total, _unused(query), _unused(query)


def _cudnn(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_bias: Tensor | None,
    compute_log_sumexp: bool,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    return_debug_mask: bool = False,
    *,
    scale: float | None = None,
) -> tuple[Any, ...]:
    diagonal = 0 if is_causal else None
    result, log_total = _attend(query, key, value, attn_bias, dropout_p, diagonal, scale)
    lengths, state = (query.shape[2], key.shape[2]), (_unused(query), _unused(query))
    result = _like_query(result, query, return_debug_mask)
    return result, log_total.unsqueeze(-1), None, None, *lengths, *state, None


def _multi_head(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor | None]:
    query, key, value = (
        functional.linear(x, weight, bias).unflatten(-1, (heads, width // heads)).transpose(1, 2)
        for x, weight, bias in zip(
            (query, key, value), in_weight.chunk(3), in_bias.chunk(3), strict=True
        )
    )
    if mask is not None:
        # Type 1 is a row of padded keys for each sequence. Any value but 0 hides a key.
        mask = ~(mask[:, None, None] if mask_type == 1 and mask.ndim == 2 else mask).bool()
    mixed, weights, _ = attention(query, key, value, mask, None, 0.0, None, None, False)
    result = functional.linear(mixed.transpose(1, 2).flatten(2), out_weight, out_bias)
    if not need_weights:
        return result, None
    return result, weights.mean(1) if average_attn_weights else weights


def _encoder_layer(
    x: Tensor,
    width: int,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    use_gelu: bool,
    norm_first: bool,
    eps: float,
    scale_1: Tensor,
    shift_1: Tensor,
    scale_2: Tensor,
    shift_2: Tensor,
    up_weight: Tensor,
    up_bias: Tensor,
    down_weight: Tensor,
    down_bias: Tensor,
    mask: Tensor | None = None,
    mask_type: int | None = None,
) -> Tensor:
    def attention(x: Tensor) -> Tensor:
        parameters = in_weight, in_bias, out_weight, out_bias
        return _multi_head(x, x, x, width, heads, *parameters, mask, False, False, mask_type)[0]

    def feed_forward(x: Tensor) -> Tensor:
        x = functional.linear(x, up_weight, up_bias)
        return functional.linear(aten.gelu(x) if use_gelu else x.relu(), down_weight, down_bias)

    for block, scale, shift in ((attention, scale_1, shift_1), (feed_forward, scale_2, shift_2)):
        if norm_first:
            x = block(functional.layer_norm(x, [width], scale, shift, eps)) + x
        else:
            x = functional.layer_norm(block(x) + x, [width], scale, shift, eps)
    return x


FUSED_LAYERS: dict[Any, Callable[..., Any]] = {
    aten._scaled_dot_product_flash_attention.default: _flash,
    aten._scaled_dot_product_efficient_attention.default: _efficient,
    aten._scaled_dot_product_cudnn_attention.default: _cudnn,
    aten._native_multi_head_attention.default: _multi_head,
    aten._transformer_encoder_layer_fwd.default: _encoder_layer,
}
