"""Scaled dot-product attention over `[batch, heads, length, width]`, and its gradients."""

import math

from braze._native import Dim, Value
from braze._torch.ops.call import Call, Operand, always, aten, lowers
from braze._torch.ops.products import takes_halves_on_a_cpu


def _shared(x: Value, heads: Dim) -> Value:
    """Keys or values, with each head repeated for the run of query heads that it serves."""
    batch, own, *matrix = x.shape
    if own == heads:
        return x.widen()
    repeated = x.widen().unsqueeze([2]).broadcast_to([batch, own, heads // own, *matrix])
    return repeated.reshape([batch, heads, *matrix])


def _summed(gradient: Value, own: Dim) -> Value:
    """The gradient of `_shared`."""
    batch, heads, *matrix = gradient.shape
    if own == heads:
        return gradient
    return gradient.reshape([batch, own, heads // own, *matrix]).sum([2])


def _factor(call: Call, query: Value, scale: Operand | None) -> Value:
    return call.promoted(query.shape[-1]).rsqrt() if scale is None else call.promoted(scale)


def _scores(query: Value, key: Value, factor: Value, mask: Value | None, is_causal: bool) -> Value:
    scores = (query.widen() @ _shared(key, query.shape[1]).swap_axes(-1, -2)) * factor
    if is_causal:
        scores = (scores.positions(-1) <= scores.positions(-2)).where(scores, -math.inf)
    return scores if mask is None else scores + mask.cast(scores.dtype)


@lowers(
    aten._scaled_dot_product_flash_attention_for_cpu.default,
    composite=True,
    slower=takes_halves_on_a_cpu,
)
def attention(
    call: Call,
    query: Value,
    key: Value,
    value: Value,
    dropout: float = 0.0,
    is_causal: bool = False,
    *,
    attn_mask: Value | None = None,
    scale: Operand | None = None,
) -> tuple[Value, Value]:
    scores = _scores(query, key, _factor(call, query, scale), attn_mask, is_causal)
    # The softmax's own peak and total, so that one kernel gives both results.
    peak = scores.max([-1])
    log_total = (scores - peak).exp().sum([-1]).log() + peak
    # A fully masked row reports 0, from which the backward pass gets weights of 0, and no NaN.
    return (
        scores.masked_softmax(-1) @ _shared(value, query.shape[1]),
        peak.equal(-math.inf).where(0, log_total),
    )


@lowers(
    aten._scaled_dot_product_flash_attention_for_cpu_backward.default,
    composite=True,
    slower=always,
)
def attention_backward(
    call: Call,
    gradient: Value,
    query: Value,
    key: Value,
    value: Value,
    result: Value,
    log_total: Value,
    dropout: float,
    is_causal: bool,
    *,
    attn_mask: Value | None = None,
    scale: Operand | None = None,
) -> tuple[Value, Value, Value]:
    gradient, heads, factor = gradient.widen(), query.shape[1], _factor(call, query, scale)
    weights = (_scores(query, key, factor, attn_mask, is_causal) - log_total.unsqueeze([-1])).exp()
    of_weights = gradient @ _shared(value, heads).swap_axes(-1, -2)
    of_products = weights * (of_weights - (gradient * result.widen()).sum([-1])) * factor
    return (
        of_products @ _shared(key, heads),
        _summed(of_products.swap_axes(-1, -2) @ query.widen(), key.shape[1]),
        _summed(weights.swap_axes(-1, -2) @ gradient, value.shape[1]),
    )
