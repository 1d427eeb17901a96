"""Functions of complex numbers, in terms of their parts. Infinities and NaN are eager's."""

import math
from dataclasses import dataclass

import torch

from braze._torch.ops.call import aten
from braze._torch.pairs.real import Real


@dataclass(frozen=True)
class Complex:
    """Both parts have the same shape and dtype."""

    real: Real
    imag: Real

    def __neg__(self) -> "Complex":
        return Complex(-self.real, -self.imag)

    def __add__(self, other: "Complex") -> "Complex":
        return Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: "Complex") -> "Complex":
        return Complex(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: "Complex") -> "Complex":
        a, b, c, d = self.real, self.imag, other.real, other.imag
        return Complex(a * c - b * d, a * d + b * c)

    def __truediv__(self, other: "Complex") -> "Complex":
        """Smith's method, which never squares the divisor, and so does not overflow early."""
        a, b, c, d = self.real, self.imag, other.real, other.imag
        is_steep = c.abs() < d.abs()
        long, short = is_steep.where(d, c), is_steep.where(c, d)
        is_zero = c.equal(0) & d.equal(0)
        slope = short / long
        scale = (long + short * slope).apply(aten.reciprocal.default)
        real = is_steep.where(a * slope + b, a + b * slope) * scale
        imag = is_steep.where(b * slope - a, b - a * slope) * scale
        return Complex(is_zero.where(a / c.abs(), real), is_zero.where(b / c.abs(), imag))


def conjugate(z: Complex) -> Complex:
    return Complex(z.real, -z.imag)


def reciprocal(z: Complex) -> Complex:
    return Complex(z.real.filled(1), z.real.filled(0)) / z


def magnitude(z: Complex) -> Real:
    return z.real.apply(aten.hypot.default, z.imag)


def angle(z: Complex) -> Real:
    return z.imag.apply(aten.atan2.default, z.real)


def polar(radius: Real, turn: Real) -> Complex:
    return Complex(radius * turn.apply(aten.cos.default), radius * turn.apply(aten.sin.default))


def exp(z: Complex) -> Complex:
    a, b = z.real, z.imag
    # exp(a) may overflow where exp(a) * cos(b) does not, so a large `a` is taken in two halves.
    is_large = a > 64
    growth = is_large.where(a * 0.5, a).apply(aten.exp.default)
    rest = is_large.where(growth, a.filled(1))
    turned = polar(growth, b)
    has_no_direction = a.abs().equal(math.inf) & ~(b.abs() < math.inf)
    real = has_no_direction.where(growth, turned.real * rest)
    imag = a.equal(-math.inf).where(has_no_direction.where(growth, turned.imag), turned.imag * rest)
    return Complex(real, b.equal(0).where(b, imag))


def _rescaled(z: Complex) -> tuple[Complex, Real]:
    """`z` times a power of four that keeps its magnitude normal and finite, and that factor."""
    limits = torch.finfo(z.real.example.dtype)
    size = z.real.abs() + z.imag.abs()
    raised = (size < limits.tiny * 2**8).where(size.filled(2.0**60), size.filled(1))
    factor = (size > limits.max / 4).where(size.filled(1 / 16), raised)
    return Complex(z.real * factor, z.imag * factor), factor


def log(z: Complex) -> Complex:
    scaled, factor = _rescaled(z)
    far = magnitude(scaled).apply(aten.log.default) - factor.apply(aten.log.default)
    # Near the unit circle, rounding the magnitude would lose most of its logarithm.
    a, b = z.real.abs(), z.imag.abs()
    long, short = a.apply(aten.maximum.default, b), a.apply(aten.minimum.default, b)
    near = ((long - 1) * (long + 1) + short * short).apply(aten.log1p.default) * 0.5
    return Complex(((long > 0.5) & (long < 2)).where(near, far), angle(z))


def sqrt(z: Complex) -> Complex:
    scaled, factor = _rescaled(z)
    mean = (scaled.real.abs() + magnitude(scaled)) * 0.5
    # The root's larger part has no cancellation, and the smaller one follows from it.
    larger = mean.apply(aten.sqrt.default) / factor.apply(aten.sqrt.default)
    height = z.imag.abs()
    is_diagonal = height.equal(math.inf) | larger.equal(0)
    larger = is_diagonal.where(height, larger)
    smaller = is_diagonal.where(height, height / (larger * 2))
    is_left = z.real < 0
    imag = is_left.where(larger, smaller).apply(aten.copysign.Tensor, z.imag)
    return Complex(is_left.where(smaller, larger), imag)
