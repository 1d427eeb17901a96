"""The inverse trigonometric and hyperbolic functions, each within a few units in the last place."""

import math

from braze._native import DType, Value
from braze._torch.ops.call import Call, aten, lowers
from braze._torch.ops.elementwise import copy_sign, is_negative

# Beyond this, 1 is lost beside a square, and the square may overflow.
_LARGE = 2.0**28


def _arctangent_to_one(t: Value) -> Value:
    """Turns the angle to within pi/8 of zero, where Taylor's series gains 2.5 bits a term."""
    is_turned = t > math.tan(math.pi / 8)
    u = is_turned.where((t - 1) / (t + 1), t)
    square, tail = u * u, 0.0 * u
    for n in range(20 if t.dtype == DType.float64 else 9, 0, -1):
        tail = square * (1 / (2 * n + 1) - tail)
    angle = u - u * tail
    return is_turned.where(angle + math.pi / 4, angle)


def _angle(y: Value, x: Value) -> Value:
    rise, run = y.abs(), x.abs()
    # Two zeros make no angle, and two infinities make half a right angle.
    slope = rise.equal(run).where((rise > 0).cast(y.dtype), rise.minimum(run) / rise.maximum(run))
    angle = _arctangent_to_one(slope)
    angle = (rise > run).where(math.pi / 2 - angle, angle)
    return copy_sign(is_negative(x).where(math.pi - angle, angle), y)


def _other_leg(x: Value) -> Value:
    return ((1 - x) * (1 + x)).sqrt()


@lowers(aten.atan2.default)
def atan2(call: Call, y: Value, x: Value) -> Value:
    return _angle(call.promoted(y), call.promoted(x))


@lowers(aten.atan.default)
def atan(call: Call, x: Value) -> Value:
    return _angle(call.promoted(x), call.promoted(1))


@lowers(aten.asin.default)
def asin(call: Call, x: Value) -> Value:
    x = call.promoted(x)
    return _angle(x, _other_leg(x))


@lowers(aten.acos.default)
def acos(call: Call, x: Value) -> Value:
    x = call.promoted(x)
    return _angle(_other_leg(x), x)


def _log_of_sum(x: Value, excess: Value) -> Value:
    """`log(1 + excess)`, where that sum tends to twice `x`."""
    return (x > _LARGE).where(x.log() + math.log(2), excess.log1p())


@lowers(aten.asinh.default)
def asinh(call: Call, x: Value) -> Value:
    x = call.promoted(x)
    a = x.abs()
    return copy_sign(_log_of_sum(a, a + a * a / (1 + (1 + a * a).sqrt())), x)


@lowers(aten.acosh.default)
def acosh(call: Call, x: Value) -> Value:
    x = call.promoted(x)
    return _log_of_sum(x, x - 1 + (x - 1).sqrt() * (x + 1).sqrt())


@lowers(aten.atanh.default)
def atanh(call: Call, x: Value) -> Value:
    x = call.promoted(x)
    a = x.abs()
    return copy_sign((2 * a / (1 - a)).log1p() * 0.5, x)
