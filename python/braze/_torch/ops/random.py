"""Random numbers, as a function of the run's seed, the node and the element's position.

They fuse like any other elementwise work, and no schedule or thread count changes them. The seed
comes from PyTorch's generator, so `torch.manual_seed` repeats them; they are not eager's numbers.
"""

from braze._native import DType, Value
from braze._torch.metadata import UnsupportedError
from braze._torch.ops.call import Call, Operand, aten, lowers


def _bits(call: Call, draw: int = 0) -> Value:
    if call.node.kwargs.get("generator") is not None:
        raise UnsupportedError("it has a generator of its own")
    assert call.seed is not None
    return (call.seed.cast(DType.uint64) + (2 * call.ordinal + draw)).random_field(call.shape)


@lowers(aten.rand.default, aten.rand_like.default, random=True)
def rand(call: Call, like: object, **options: object) -> Value:
    return _bits(call).random_fraction(call.dtype)


@lowers(aten.uniform.default, random=True)
def uniform(
    call: Call, like: Value, low: Operand = 0, high: Operand = 1, *, generator: object = None
) -> Value:
    return _bits(call).random_uniform(call.dtype, call.promoted(low), call.promoted(high))


@lowers(aten.randn.default, aten.randn_like.default, random=True)
def randn(call: Call, like: object, **options: object) -> Value:
    return _bits(call).random_normal(_bits(call, 1), call.dtype)


@lowers(aten.normal_functional.default, random=True)
def normal(
    call: Call, like: Value, mean: Operand = 0, std: Operand = 1, *, generator: object = None
) -> Value:
    return call.promoted(mean) + randn(call, like) * call.promoted(std)


@lowers(aten.randint.low, random=True)
def randint_between(
    call: Call, low: Operand, high: Operand, size: object, **options: object
) -> Value:
    return _bits(call).random_integer(call.value(low, DType.int64), call.value(high, DType.int64))


@lowers(aten.randint.default, random=True)
def randint(call: Call, high: Operand, size: object, **options: object) -> Value:
    return randint_between(call, 0, high, size)


@lowers(aten.bernoulli.p, aten.bernoulli.Tensor, aten.bernoulli.default, random=True)
def bernoulli(call: Call, x: Value, p: Operand | None = None, *, generator: object = None) -> Value:
    return _bits(call).bernoulli(call.value(x if p is None else p, DType.float32))


@lowers(aten.native_dropout.default, random=True)
def dropout(call: Call, x: Value, p: float, train: bool | None) -> tuple[Value, Operand]:
    if train is False:
        return x, True
    rate = call.value(p, DType.float64)
    kept = _bits(call).dropout_mask(rate)
    return call.promoted(x).dropout(kept, rate, multiplies=True), kept
