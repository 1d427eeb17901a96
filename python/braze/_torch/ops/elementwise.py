"""Arithmetic, comparisons and casts, with PyTorch's type promotion."""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch._inductor import inductor_prims
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from braze._native import DType, Side, Value
from braze._torch.metadata import dtype_of, example_of, result_type
from braze._torch.ops.call import Call, Operand, aten, lowers, never, prims


def _whole(rounding: Callable[[Value], Value]) -> Callable[[Value], Value]:
    return lambda x: rounding(x) if x.dtype.is_float else x


def _add(a: Value, b: Value) -> Value:
    return a | b if a.dtype == DType.bool else a + b


def _multiply(a: Value, b: Value) -> Value:
    return a & b if a.dtype == DType.bool else a * b


def _hypotenuse(a: Value, b: Value) -> Value:
    a, b = a.abs(), b.abs()
    longer = a.maximum(b)
    ratio = a.equal(b).where(1, a.minimum(b) / longer)
    length = longer * (1 + ratio * ratio).sqrt()
    return (a.is_infinite() | b.is_infinite()).where(math.inf, length)


# Operands are promoted to the result's type.
_FUNCTIONS: dict[Any, Callable[..., Value]] = {
    aten.__lshift__: operator.lshift,
    aten.__rshift__: operator.rshift,
    aten.abs: Value.abs,
    aten.acos: Value.acos,
    aten.acosh: Value.acosh,
    aten.asin: Value.asin,
    aten.asinh: Value.asinh,
    aten.atan: Value.atan,
    aten.atan2: Value.atan2,
    aten.atanh: Value.atanh,
    aten.bitwise_and: operator.and_,
    aten.bitwise_left_shift: operator.lshift,
    aten.bitwise_not: operator.invert,
    aten.bitwise_or: operator.or_,
    aten.bitwise_right_shift: operator.rshift,
    aten.bitwise_xor: operator.xor,
    aten.ceil: _whole(Value.ceil),
    aten.copysign: Value.copy_sign,
    aten.cos: Value.cos,
    aten.cosh: Value.cosh,
    aten.erf: Value.erf,
    aten.exp: Value.exp,
    aten.exp2: lambda x: 2**x,
    aten.expm1: Value.expm1,
    aten.floor: _whole(Value.floor),
    aten.floor_divide: Value.floor_divide,
    aten.fmax: Value.maximum_number,
    aten.fmin: Value.minimum_number,
    aten.fmod: operator.mod,
    aten.hypot: _hypotenuse,
    aten.log: Value.log,
    aten.log10: lambda x: x.logarithm(10),
    aten.log1p: Value.log1p,
    aten.log2: lambda x: x.logarithm(2),
    aten.maximum: Value.maximum,
    aten.minimum: Value.minimum,
    aten.mul: _multiply,
    aten.neg: operator.neg,
    aten.pow: operator.pow,
    aten.reciprocal: lambda x: 1 / x,
    aten.relu: Value.relu,
    aten.remainder: Value.floor_mod,
    aten.round: _whole(Value.round),
    aten.rsqrt: Value.rsqrt,
    aten.sigmoid: Value.sigmoid,
    aten.silu: Value.silu,
    aten.sin: Value.sin,
    aten.sinh: Value.sinh,
    aten.sqrt: Value.sqrt,
    aten.tan: Value.tan,
    aten.tanh: Value.tanh,
    aten.trunc: _whole(Value.truncate),
}
# Operands are promoted to their common type.
_COMPARISONS: dict[Any, Callable[[Value, Value], Value]] = {
    aten.eq: Value.equal,
    aten.ge: operator.ge,
    aten.gt: operator.gt,
    aten.le: operator.le,
    aten.lt: operator.lt,
    aten.ne: Value.not_equal,
}
# Operands become booleans.
_LOGIC: dict[Any, Callable[..., Value]] = {
    aten.logical_and: operator.and_,
    aten.logical_not: operator.invert,
    aten.logical_or: operator.or_,
    aten.logical_xor: operator.xor,
}


def overloads(packet: Any) -> list[Any]:
    """The overloads of `packet` that take only tensors and numbers, and mutate nothing."""
    names = ("default", "Tensor", "Scalar", "Tensor_Tensor", "Tensor_Scalar", "Scalar_Tensor")
    found = [getattr(packet, name) for name in names if name in packet.overloads()]
    return [op for op in found if any("Tensor" in str(x.type) for x in op._schema.arguments)]


def _may_divide_by_zero(node: Node) -> bool:
    divisor: Any = node.args[1]
    if isinstance(divisor, Node):
        divisor = example_of(divisor)
    is_safe = not isinstance(divisor, torch.Tensor) and statically_known_true(divisor != 0)
    return not is_safe and not example_of(node).is_floating_point()


def _register_function(packet: Any, function: Callable[..., Value]) -> None:
    divides = packet in (aten.floor_divide, aten.fmod, aten.remainder)
    register = lowers(*overloads(packet), faults=_may_divide_by_zero if divides else never)
    register(lambda call, *x: function(*map(call.promoted, x)))


def _register_comparison(packet: Any, compare: Callable[[Value, Value], Value]) -> None:
    @lowers(*overloads(packet))
    def formula(call: Call, a: Value, b: Operand) -> Value:
        dtype = dtype_of(result_type(call.argument(0), call.argument(1)))
        return compare(call.value(a, dtype), call.value(b, dtype))


def _register_logic(packet: Any, function: Callable[..., Value]) -> None:
    lowers(packet.default)(lambda call, *x: function(*(v.cast(DType.bool) for v in x)))


for _table, _register in (
    (_FUNCTIONS, _register_function),
    (_COMPARISONS, _register_comparison),
    (_LOGIC, _register_logic),
):
    for _packet, _function in _table.items():
        _register(_packet, _function)


# Eager fuses the multiply and the add in the next five operators, so they use `multiply_add`.


@lowers(aten.add.Tensor, aten.add.Scalar)
def add(call: Call, a: Operand, b: Operand, alpha: Operand = 1) -> Value:
    x, y = call.promoted(a), call.promoted(b)
    if alpha == 1:
        return _add(x, y)
    factor = call.promoted(alpha)
    return x | (y & factor) if x.dtype == DType.bool else y.multiply_add(factor, x)


@lowers(aten.sub.Tensor, aten.sub.Scalar)
def subtract(call: Call, a: Operand, b: Operand, alpha: Operand = 1) -> Value:
    x, y = call.promoted(a), call.promoted(b)
    return x - y if alpha == 1 else y.multiply_add(-call.promoted(alpha), x)


@lowers(aten.addcmul.default, composite=True)
def add_scaled_product(call: Call, x: Value, a: Value, b: Value, *, value: Operand = 1) -> Value:
    return (call.promoted(value) * call.promoted(a)).multiply_add(
        call.promoted(b), call.promoted(x)
    )


@lowers(inductor_prims.fma)
def multiply_add(call: Call, a: Operand, b: Operand, c: Operand) -> Value:
    """Dynamo writes this for `addcmul_` and `addcdiv_`, and for `add_` with a tensor as alpha."""
    x, y, z = map(call.promoted, (a, b, c))
    return z | (x & y) if z.dtype == DType.bool else x.multiply_add(y, z)


@lowers(aten.lerp.Scalar, aten.lerp.Tensor, composite=True)
def interpolate(call: Call, a: Value, b: Value, weight: Operand) -> Value:
    """Interpolates from the nearer end, so that both ends are exact."""
    start, end, share = map(call.promoted, (a, b, weight))
    is_near = share.abs() < 0.5
    return (end - start).multiply_add(is_near.where(share, share - 1), is_near.where(start, end))


@lowers(
    aten.true_divide.Tensor,
    aten.div.Tensor,
    aten.div.Scalar,
    aten.div.Tensor_mode,
    aten.div.Scalar_mode,
    faults=_may_divide_by_zero,
)
def divide(call: Call, a: Operand, b: Operand, *, rounding_mode: str | None = None) -> Value:
    x, y = call.promoted(a), call.promoted(b)
    if rounding_mode == "floor":
        return x.floor_divide(y)
    return _whole(Value.truncate)(x / y) if rounding_mode == "trunc" else x / y


def _bound(call: Call, bound: Operand) -> Value:
    """A clamp's bound. A number outside an integer type's range saturates."""
    if isinstance(bound, Value) or call.dtype.is_float or call.dtype in (DType.bool, DType.uint64):
        return call.promoted(bound)
    limits = torch.iinfo(call.example.dtype)
    return call.value(bound, DType.int64).maximum(limits.min).minimum(limits.max).cast(call.dtype)


@lowers(aten.clamp.default, aten.clamp.Tensor, aten.hardtanh.default)
def clamp(call: Call, x: Value, low: Operand | None = None, high: Operand | None = None) -> Value:
    if call.node.target is aten.hardtanh.default:
        low, high = -1 if low is None else low, 1 if high is None else high
    x = call.promoted(x)
    x = x if low is None else x.maximum(_bound(call, low))
    return x if high is None else x.minimum(_bound(call, high))


@lowers(aten.where.self)
def where(call: Call, condition: Value, a: Value, b: Value) -> Value:
    return condition.cast(DType.bool).where(a.cast(call.dtype), b.cast(call.dtype))


@lowers(aten.gelu.default, composite=True)
def gelu(call: Call, x: Value, *, approximate: str = "none") -> Value:
    return x.gelu_tanh() if approximate == "tanh" else x.gelu()


@lowers(aten.leaky_relu.default)
def leaky_relu(call: Call, x: Value, negative_slope: Operand = 0.01) -> Value:
    return x.widen().leaky_relu(call.promoted(negative_slope), Side.left)


@lowers(aten.elu.default, composite=True)
def elu(
    call: Call, x: Value, alpha: Operand = 1, scale: Operand = 1, input_scale: Operand = 1
) -> Value:
    return x.elu(*map(call.promoted, (alpha, scale, input_scale)))


@lowers(aten.round.decimals)
def round_to_decimals(call: Call, x: Value, *, decimals: int) -> Value:
    return x.round_to_decimals(decimals)


@lowers(aten.sign.default)
def sign(call: Call, x: Value) -> Value:
    if x.dtype == DType.bool:
        return x
    return (x > 0).cast(x.dtype) - (x < 0).cast(x.dtype)


@lowers(aten.signbit.default)
def sign_bit(call: Call, x: Value) -> Operand:
    if not x.dtype.is_float:
        return x.dtype != DType.bool and x < 0
    return x.is_negative()


@lowers(aten.isnan.default)
def is_nan(call: Call, x: Value) -> Value:
    return x.is_nan()


@lowers(aten.isinf.default)
def is_infinite(call: Call, x: Value) -> Operand:
    return x.dtype.is_float and x.is_infinite()


@lowers(
    aten._to_copy.default,
    prims.convert_element_type.default,
    aten.clone.default,
    aten.lift_fresh_copy.default,
)
def convert(call: Call, x: Operand, *dtype: object, **options: object) -> Value:
    """Under vmap, type promotion converts even a plain number."""
    return call.value(x, call.dtype)
