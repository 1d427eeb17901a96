"""Batch normalisation of `[batch, channels, ...]`, and its gradients."""

from collections.abc import Sequence

from braze._native import Value
from braze._torch.metadata import example_of
from braze._torch.ops.call import Call, Operand, aten, count, lowers
from braze._torch.ops.reductions import affine, per_channel


def other_axes(x: Value) -> list[int]:
    """All but the channels."""
    return [0, *range(2, x.rank)]


def _spread(x: Value, statistic: Value | None) -> Value:
    column = per_channel(x, statistic)
    assert column is not None
    return column.cast(x.dtype)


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
    x = x.widen()
    centre, scale = _spread(x, mean), (_spread(x, variance) + eps).rsqrt()
    result = affine((x - centre) * scale, per_channel(x, weight), per_channel(x, bias))
    # On a CPU, the saved statistics are empty.
    return (result, centre, scale) if example_of(call.node)[1].numel() else (result, 0, 0)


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
    result, centre, _, scale = x.normalized(other_axes(x), eps)
    return affine(result, per_channel(x, weight), per_channel(x, bias)), centre, scale


@lowers(aten._native_batch_norm_legit_functional.default, composite=True)
def with_update(
    call: Call,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    mean: Value,
    variance: Value,
    training: bool,
    momentum: Operand,
    eps: float,
) -> tuple[Operand, ...]:
    if not training:
        results = with_running_statistics(call, x, weight, bias, mean, variance, momentum, eps)
        return *results, mean, variance
    result, centre, biased, scale = x.normalized(other_axes(x), eps)
    n, share = call.promoted(count([x.shape[0], *x.shape[2:]])), call.promoted(momentum)
    return (
        affine(result, per_channel(x, weight), per_channel(x, bias)),
        centre,
        scale,
        share * centre + (1 - share) * _spread(result, mean),
        share * biased * (n / (n - 1)) + (1 - share) * _spread(result, variance),
    )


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
    scale = _spread(x, saved_scale) if training else (_spread(x, running_variance) + eps).rsqrt()
    normal = (x - _spread(x, saved_mean if training else running_mean)) * scale
    of_weight, of_bias = (gradient * normal).sum(axes), gradient.sum(axes)
    if training:
        n = call.value(count([x.shape[axis] for axis in axes]), x.dtype)
        gradient = gradient - of_bias / n - normal * (of_weight / n)
    return gradient * affine(scale, per_channel(x, weight), None), of_weight, of_bias
