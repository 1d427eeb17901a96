"""Random numbers, as a function of the run's seed, the node and the element's position.

They fuse like any other elementwise work, and no schedule or thread count changes them. The seed
comes from PyTorch's generator, so `torch.manual_seed` repeats them; they are not eager's numbers.
"""

import math

from braze._native import DType, Value
from braze._torch.metadata import UnsupportedError
from braze._torch.ops.call import Call, Operand, arithmetic_type, aten, count, lowers

_PRECISION = {DType.float16: 11, DType.bfloat16: 8, DType.float32: 24, DType.float64: 53}


def _bits(call: Call, draw: int = 0) -> Value:
    if call.node.kwargs.get("generator") is not None:
        raise UnsupportedError("it has a generator of its own")
    assert call.seed is not None
    positions = call.builder.iota(count(call.shape)).reshape(call.shape)
    key = call.seed.cast(DType.uint64) + (2 * call.ordinal + draw)
    return positions.cast(DType.uint64).random_bits(key)


def _unit(call: Call, dtype: DType, draw: int = 0) -> Value:
    """Uniform in [0, 1), with only as many bits as `dtype` holds, so that none rounds up to 1."""
    bits, precision = _bits(call, draw), _PRECISION[dtype]
    if precision < 32:
        whole = (bits.cast(DType.uint32) >> (32 - precision)).cast(DType.int32)
    else:
        whole = (bits >> (64 - precision)).cast(DType.int64)
    return whole.cast(arithmetic_type(dtype)) * 2.0**-precision


@lowers(aten.rand.default, aten.rand_like.default, random=True)
def rand(call: Call, like: object, **options: object) -> Value:
    return _unit(call, call.dtype)


@lowers(aten.uniform.default, random=True)
def uniform(
    call: Call, like: Value, low: Operand = 0, high: Operand = 1, *, generator: object = None
) -> Value:
    return call.promoted(low) + _unit(call, call.dtype) * (call.promoted(high) - call.promoted(low))


@lowers(aten.randn.default, aten.randn_like.default, random=True)
def randn(call: Call, like: object, **options: object) -> Value:
    """By Box and Muller's transform."""
    dtype = arithmetic_type(call.dtype)
    radius = (-2 * (1 - _unit(call, dtype)).log()).sqrt()
    return radius * (_unit(call, dtype, 1) * math.tau).cos()


@lowers(aten.normal_functional.default, random=True)
def normal(
    call: Call, like: Value, mean: Operand = 0, std: Operand = 1, *, generator: object = None
) -> Value:
    return call.promoted(mean) + randn(call, like) * call.promoted(std)


@lowers(aten.randint.low, random=True)
def randint_between(
    call: Call, low: Operand, high: Operand, size: object, **options: object
) -> Value:
    first, end = (call.value(x, DType.int64).cast(DType.uint64) for x in (low, high))
    return (first + _bits(call) % (end - first)).cast(DType.int64)


@lowers(aten.randint.default, random=True)
def randint(call: Call, high: Operand, size: object, **options: object) -> Value:
    return randint_between(call, 0, high, size)


@lowers(aten.bernoulli.p, aten.bernoulli.Tensor, aten.bernoulli.default, random=True)
def bernoulli(call: Call, x: Value, p: Operand | None = None, *, generator: object = None) -> Value:
    return _unit(call, DType.float32) < call.value(x if p is None else p, DType.float32)


@lowers(aten.native_dropout.default, random=True)
def dropout(call: Call, x: Value, p: float, train: bool | None) -> tuple[Value, Operand]:
    if train is False:
        return x, True
    kept = bernoulli(call, x, 1 - p)
    return call.promoted(x) * call.promoted(kept) * (1 / (1 - p) if p < 1 else 0), kept
