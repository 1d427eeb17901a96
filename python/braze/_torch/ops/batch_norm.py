"""Batch normalisation of `[batch, channels, ...]`, and its gradients."""

from collections.abc import Sequence

from braze._native import Value
from braze._torch.metadata import example_of
from braze._torch.ops.call import Call, Operand, aten, count, lowers


def other_axes(x: Value) -> list[int]:
    """Every axis of `x` except the channels."""
    return [0, *range(2, x.rank)]


@lowers(aten._native_batch_norm_legit_no_training.default, composite=True)
def with_running_statistics(
    call: Call,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    mean: Value,
    variance: Value,
    momentum: Operand,
    eps: float,
) -> tuple[Operand, ...]:
    norm = x.folded_batch_norm(mean, variance, weight, bias, eps)
    # On a CPU, the saved statistics are empty.
    saved = (norm.mean, norm.scale) if example_of(call.node)[1].numel() else (0, 0)
    return norm.result, *saved


@lowers(aten._native_batch_norm_legit.no_stats, composite=True)
def with_batch_statistics(
    call: Call,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    training: bool,
    momentum: Operand,
    eps: float,
) -> tuple[Value, ...]:
    norm = x.batch_normalized(eps)
    return norm.result.channel_affine(weight, bias), norm.mean, norm.scale


@lowers(aten.native_batch_norm_backward.default, composite=True)
def batch_norm_backward(
    call: Call,
    gradient: Value,
    x: Value,
    weight: Value | None,
    running_mean: Value | None,
    running_variance: Value | None,
    saved_mean: Value | None,
    saved_scale: Value | None,
    training: bool,
    eps: float,
    wanted: Sequence[bool],
) -> tuple[Value, ...]:
    gradient, x, axes = gradient.widen(), x.widen(), other_axes(x)
    mean, spread = (saved_mean, saved_scale) if training else (running_mean, running_variance)
    assert mean is not None and spread is not None
    scale = x.per_channel(spread) if training else (x.per_channel(spread) + eps).rsqrt()
    normal = (x - x.per_channel(mean)) * scale
    of_weight, of_bias = (gradient * normal).sum(axes), gradient.sum(axes)
    if training:
        n = call.value(count([x.shape[axis] for axis in axes]), x.dtype)
        gradient = gradient - of_bias / n - normal * (of_weight / n)
    factor = scale if weight is None else scale * x.per_channel(weight)
    return gradient * factor, of_weight, of_bias
