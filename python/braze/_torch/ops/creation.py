"""Tensors that are made from numbers alone."""

from braze._native import DType, Value
from braze._torch.ops.call import FLOATS, Call, Operand, aten, lowers


@lowers(aten.full.default, aten.full_like.default, aten.fill.Scalar)
def full(call: Call, like: object, value: Operand, **options: object) -> Operand:
    return value


@lowers(aten.scalar_tensor.default)
def scalar(call: Call, value: Operand, **options: object) -> Operand:
    return value


@lowers(
    aten._efficientzerotensor.default,
    aten.empty.memory_format,
    aten.empty_like.default,
    aten.empty_permuted.default,
    aten.empty_strided.default,
    aten.new_empty_strided.default,
)
def empty(call: Call, *arguments: object, **options: object) -> Operand:
    return 0


@lowers(aten.arange.start_step)
def arange(call: Call, start: Operand, end: Operand, step: Operand = 1, **options: object) -> Value:
    is_whole = call.dtype not in FLOATS or not any(
        isinstance(x, float | Value) for x in (start, step)
    )
    dtype = DType.int64 if is_whole else DType.float64
    return call.builder.iota(call.shape[0]).cast(dtype) * call.value(step, dtype) + call.value(
        start, dtype
    )
