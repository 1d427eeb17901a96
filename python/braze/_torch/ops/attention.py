"""Scaled dot-product attention over `[batch, heads, length, width]`, and its gradients."""

from braze._native import AttentionOptions, Value
from braze._torch.ops.call import Call, Operand, always, aten, lowers
from braze._torch.ops.products import takes_halves_on_a_cpu


def _options(
    call: Call, mask: Value | None, is_causal: bool, scale: Operand | None
) -> AttentionOptions:
    factor = None if scale is None else call.promoted(scale)
    return AttentionOptions(scale=factor, mask=mask, is_causal=is_causal, zeros_hidden_rows=True)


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
    found = query.attention(key, value, _options(call, attn_mask, is_causal, scale))
    return found.result, found.masked.log_softmax_total()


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
    options = _options(call, attn_mask, is_causal, scale)
    found = gradient.attention_gradients(query, key, value, result, log_total, options)
    return found.query, found.key, found.value
