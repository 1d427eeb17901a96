"""Scaled dot-product attention over `[batch, heads, length, width]`, and its gradients."""

from braze._native import AttentionOptions, DType, Value
from braze._torch import attention_op
from braze._torch.ops.call import Call, Operand, Size, aten, lowers


def _options(
    call: Call,
    mask: Value | None,
    diagonal: Size | None,
    scale: Operand | None,
    factors: Value | None = None,
    zeros_hidden_rows: bool = True,
) -> AttentionOptions:
    """No query sees a key beyond `diagonal`, if that is given."""
    return AttentionOptions(
        scale=None if scale is None else call.promoted(scale),
        mask=mask,
        past_length=0 if diagonal is None else diagonal,
        is_causal=diagonal is not None,
        zeros_hidden_rows=zeros_hidden_rows,
        weight_factors=factors,
    )


def _dropout_factors(
    call: Call, query: Value, key: Value, seed: Value | None, dropout: float
) -> Value | None:
    if seed is None:
        return None
    rate = call.value(dropout, DType.float64)
    bits = seed.cast(DType.uint64).random_field([*query.shape[:3], key.shape[2]])
    one = call.value(1.0, query.dtype.arithmetic)
    return one.dropout(bits.dropout_mask(rate), rate, multiplies=False)


@lowers(aten._scaled_dot_product_flash_attention_for_cpu.default, composite=True)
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
    found = query.attention(key, value, _options(call, attn_mask, 0 if is_causal else None, scale))
    return found.result, found.masked.log_softmax_total()


@lowers(aten._scaled_dot_product_flash_attention_for_cpu_backward.default, composite=True)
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
    options = _options(call, attn_mask, 0 if is_causal else None, scale)
    found = gradient.attention_gradients(query, key, value, result, log_total, options)
    return found.query, found.key, found.value


@lowers(attention_op.attention)
def general_attention(
    call: Call,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None,
    seed: Value | None,
    dropout: float,
    diagonal: Size | None,
    scale: float | None,
    zeros_hidden_rows: bool,
) -> tuple[Value, ...]:
    factors = _dropout_factors(call, query, key, seed, dropout)
    options = _options(call, mask, diagonal, scale, factors, zeros_hidden_rows)
    found = query.attention(key, value, options)
    return found.result, found.weights, found.masked.log_softmax_total()


@lowers(attention_op.attention_backward)
def general_attention_backward(
    call: Call,
    gradient: Value,
    result: Value,
    log_total: Value,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None,
    seed: Value | None,
    dropout: float,
    diagonal: Size | None,
    scale: float | None,
) -> tuple[Value, ...]:
    factors = _dropout_factors(call, query, key, seed, dropout)
    options = _options(call, mask, diagonal, scale, factors)
    found = gradient.attention_gradients(query, key, value, result, log_total, options)
    return found.query, found.key, found.value, found.scores
