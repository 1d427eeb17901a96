"""Tensors that are made from numbers alone."""

from typing import Any

from braze._native import DType, Value
from braze._torch.ops.call import Call, Operand, Size, aten, lowers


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
    is_whole = not call.dtype.is_float or not any(
        isinstance(x, float | Value) for x in (start, step)
    )
    dtype = DType.int64 if is_whole else DType.float64
    return call.builder.iota(call.shape[0]).cast(dtype) * call.value(step, dtype) + call.value(
        start, dtype
    )


def _spacings(packet: Any) -> list[Any]:
    return [packet.default, packet.Scalar_Tensor, packet.Tensor_Scalar, packet.Tensor_Tensor]


@lowers(*_spacings(aten.linspace))
def linspace(call: Call, start: Operand, end: Operand, steps: Size, **options: object) -> Value:
    # Eager rounds both ends to the result's type first, which PyTorch's decomposition omits.
    return call.value(start, call.dtype).linspace(call.value(end, call.dtype), steps)


@lowers(*_spacings(aten.logspace))
def logspace(
    call: Call, start: Operand, end: Operand, steps: Size, base: Operand = 10, **options: object
) -> Value:
    # PyTorch rounds the ends to the result's dtype, unless there is only one step.
    exponents = (
        call.value(start, DType.float64) if steps == 1 else linspace(call, start, end, steps)
    )
    return call.value(base, DType.float64) ** exponents
