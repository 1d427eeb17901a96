"""For each operator on complex tensors, its result in terms of real tensors.

A rule takes a `Site` and then the operator's own arguments: a Complex for a complex tensor, a Real
for any other node, and anything else as it is. It gives None to leave the node to PyTorch.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._inductor import inductor_prims
from torch.fx import Node
from torch.fx.node import map_arg

from braze._torch.metadata import example_of, result_type
from braze._torch.ops.call import aten, prims
from braze._torch.ops.elementwise import overloads
from braze._torch.ops.fourier import fourier_transform
from braze._torch.pairs import arithmetic
from braze._torch.pairs.arithmetic import Complex
from braze._torch.pairs.packing import Packed, stacked
from braze._torch.pairs.real import Real, emit

Rule = Callable[..., Complex | Real | None]
RULES: dict[Any, Rule] = {}


@dataclass(frozen=True)
class Site:
    node: Node

    @property
    def dtype(self) -> torch.dtype:
        """The dtype of the result's parts."""
        dtype: torch.dtype = example_of(self.node).dtype
        return dtype.to_real()

    def emit(self, *args: Any, **kwargs: Any) -> Real:
        """Calls the node's own operator."""
        return emit(self.node.graph, self.node.target, *args, **kwargs)

    def promoted(self, x: Any, dtype: torch.dtype | None = None) -> Complex:
        """A tensor or number as a Complex whose parts have `dtype`, by default the result's."""
        dtype = dtype or self.dtype
        if isinstance(x, Complex):
            return Complex(x.real.cast(dtype), x.imag.cast(dtype))
        if isinstance(x, Real) and isinstance(x.example, torch.Tensor):
            return Complex(real := x.cast(dtype), real.filled(0))
        options = {"dtype": dtype, "device": example_of(self.node).device}
        graph = self.node.graph
        return Complex(*(emit(graph, aten.scalar_tensor.default, n, **options) for n in _split(x)))


def _split(number: Any) -> tuple[Any, Any]:
    return (number.real, number.imag) if isinstance(number, complex) else (number, 0)


def _rewrites(*operators: Any) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(operators, rule))
        return rule

    return register


def _elementwise(function: Callable[..., Complex | Real]) -> Rule:
    return lambda site, *operands: function(*map(site.promoted, operands))


_FUNCTIONS: dict[Any, Callable[..., Complex | Real]] = {
    aten._conj: arithmetic.conjugate,
    aten._conj_physical: arithmetic.conjugate,
    aten.abs: arithmetic.magnitude,
    aten.angle: arithmetic.angle,
    aten.conj_physical: arithmetic.conjugate,
    aten.div: operator.truediv,
    aten.exp: arithmetic.exp,
    aten.log: arithmetic.log,
    aten.mul: operator.mul,
    aten.neg: operator.neg,
    aten.reciprocal: arithmetic.reciprocal,
    aten.rsqrt: lambda z: arithmetic.reciprocal(arithmetic.sqrt(z)),
    aten.sqrt: arithmetic.sqrt,
    aten.true_divide: operator.truediv,
}
for _packet, _function in _FUNCTIONS.items():
    _rewrites(*overloads(_packet))(_elementwise(_function))
RULES[inductor_prims.fma] = _elementwise(lambda a, b, c: a * b + c)


def _scaled(site: Site, z: Complex, factor: Any) -> Complex:
    return z if factor == 1 else z * site.promoted(factor)


# Eager multiplies by alpha even if it is 1, which turns an infinity's other part into NaN.


@_rewrites(aten.add.Tensor, aten.add.Scalar)
def _add(site: Site, a: Any, b: Any, alpha: Any = 1) -> Complex:
    return site.promoted(a) + site.promoted(b) * site.promoted(alpha)


@_rewrites(aten.sub.Tensor, aten.sub.Scalar)
def _subtract(site: Site, a: Any, b: Any, alpha: Any = 1) -> Complex:
    return site.promoted(a) - site.promoted(b) * site.promoted(alpha)


@_rewrites(aten.addcmul.default)
def _add_scaled_product(site: Site, x: Any, a: Any, b: Any, *, value: Any = 1) -> Complex:
    return site.promoted(x) + _scaled(site, site.promoted(a), value) * site.promoted(b)


# The exponents for which eager takes no logarithm either.
_POWERS: dict[float, Callable[[Complex], Complex]] = {
    -2: lambda z: arithmetic.reciprocal(z * z),
    -1: arithmetic.reciprocal,
    -0.5: lambda z: arithmetic.reciprocal(arithmetic.sqrt(z)),
    0: lambda z: Complex(z.real.filled(1), z.real.filled(0)),
    0.5: arithmetic.sqrt,
    1: lambda z: z,
    2: lambda z: z * z,
    3: lambda z: z * z * z,
}


@_rewrites(aten.pow.Tensor_Scalar)
def _power(site: Site, z: Any, exponent: Any) -> Complex | None:
    return _POWERS[exponent](site.promoted(z)) if exponent in _POWERS else None


@_rewrites(aten.complex.default)
def _from_parts(site: Site, real: Real, imag: Real) -> Complex:
    # Selecting broadcasts each part to the other's shape, and leaves its value alone.
    always = real.filled(1).equal(1)
    return Complex(always.where(real, imag), (~always).where(real, imag))


@_rewrites(aten.polar.default)
def _polar(site: Site, radius: Real, turn: Real) -> Complex:
    return arithmetic.polar(radius, turn)


@_rewrites(*overloads(aten.eq), *overloads(aten.ne))
def _compare(site: Site, a: Any, b: Any) -> Real:
    dtype = result_type(*map_arg(site.node.args, example_of)).to_real()
    x, y = site.promoted(a, dtype), site.promoted(b, dtype)
    is_same = x.real.equal(y.real) & x.imag.equal(y.imag)
    return is_same if site.node.target in overloads(aten.eq) else ~is_same


@_rewrites(aten.isnan.default, aten.isinf.default)
def _in_either_part(site: Site, z: Complex) -> Real:
    return site.emit(z.real) | site.emit(z.imag)


@_rewrites(
    aten._to_copy.default,
    prims.convert_element_type.default,
    aten.clone.default,
    aten.lift_fresh_copy.default,
)
def _convert(site: Site, x: Any, *dtype: object, **options: object) -> Complex | Real | None:
    source, result = example_of(site.node.all_input_nodes[0]), example_of(site.node)
    if source.device != result.device or options.get("pin_memory"):
        return None
    if result.is_complex():
        return site.promoted(x)
    z: Complex = x
    if result.dtype == torch.bool:
        return ~(z.real.equal(0) & z.imag.equal(0))
    return z.real.apply(aten._to_copy.default, dtype=result.dtype)


def _on_each_part(tensors: Sequence[int], numbers: Sequence[int] = ()) -> Rule:
    """For an operator that only moves or adds up the arguments at these positions."""

    def rule(site: Site, *args: Any, **kwargs: Any) -> Complex | None:
        if not example_of(site.node).is_complex() or "reduce" in kwargs:
            return None

        def parts(place: int, x: Any) -> Sequence[Any]:
            if place not in tensors:
                return _split(x) if place in numbers else (x, x)
            if isinstance(x, Sequence):
                return [list(side) for side in zip(*(parts(place, z) for z in x), strict=True)]
            z = site.promoted(x)
            return z.real, z.imag

        target: Any = site.node.target
        if any(x.name == "dtype" for x in target._schema.arguments):
            kwargs["dtype"] = site.dtype
        columns = [parts(place, x) for place, x in enumerate(args)]
        return Complex(*(site.emit(*row, **kwargs) for row in zip(*columns, strict=True)))

    return rule


_rewrites(
    aten._unsafe_index.Tensor,
    aten.cat.default,
    aten.cumsum.default,
    aten.empty_like.default,
    aten.flip.default,
    aten.gather.default,
    aten.index.Tensor,
    aten.index_select.default,
    aten.masked_scatter_backward.default,
    aten.repeat.default,
    aten.sum.default,
    aten.sum.dim_IntList,
)(_on_each_part([0]))
_rewrites(
    aten.copy.default,
    aten.diagonal_scatter.default,
    aten.select_scatter.default,
    aten.slice_scatter.default,
)(_on_each_part([0, 1]))
_rewrites(
    aten._unsafe_index_put.default,
    aten.index_put.default,
    aten.masked_scatter.default,
    aten.put.default,
)(_on_each_part([0, 2]))
_rewrites(
    aten.index_copy.default, aten.index_fill.int_Tensor, aten.scatter.src, aten.scatter_add.default
)(_on_each_part([0, 3]))
_rewrites(aten.where.self)(_on_each_part([1, 2]))
_rewrites(aten.constant_pad_nd.default)(_on_each_part([0], numbers=[2]))
_rewrites(aten.index_fill.int_Scalar, aten.scatter.value)(_on_each_part([0], numbers=[3]))
_rewrites(aten.full_like.default, aten.fill.Scalar)(_on_each_part([0], numbers=[1]))
_rewrites(aten.full.default)(_on_each_part([], numbers=[1]))
_rewrites(aten.scalar_tensor.default)(_on_each_part([], numbers=[0]))
_rewrites(aten.empty.memory_format, aten.empty_permuted.default)(_on_each_part([]))


@_rewrites(aten.index_add.default)
def _index_add(
    site: Site, x: Complex, axis: int, index: Real, source: Complex, *, alpha: Any = 1
) -> Complex | Real | None:
    return _on_each_part([0, 3])(site, x, axis, index, _scaled(site, source, alpha))


@_rewrites(aten.mean.default, aten.mean.dim)
def _mean(site: Site, *args: Any, **kwargs: Any) -> Complex | None:
    means = _on_each_part([0])(site, *args, **kwargs)
    # Eager divides by a complex count, which turns an infinity's other part into NaN.
    return means * site.promoted(1) if isinstance(means, Complex) else None


@_rewrites(aten.mm.default, aten.bmm.default)
def _product(site: Site, a: Complex, b: Complex) -> Complex:
    times = aten.mm.default if a.real.example.ndim == 2 else aten.bmm.default
    return Complex(
        a.real.apply(times, b.real) - a.imag.apply(times, b.imag),
        a.real.apply(times, b.imag) + a.imag.apply(times, b.real),
    )


@_rewrites(aten.addmm.default, aten.baddbmm.default)
def _add_product(
    site: Site, x: Complex, a: Complex, b: Complex, *, beta: Any = 1, alpha: Any = 1
) -> Complex:
    product = _scaled(site, site.promoted(_product(site, a, b)), alpha)
    return product if beta == 0 else product + _scaled(site, x, beta)


# PyTorch's own transforms take less than half the time of the library's.
STRICT_ONLY = (aten._fft_c2c.default, aten._fft_r2c.default, aten._fft_c2r.default)


def _transform(
    x: Real, axis: int, scaling: int, *, is_inverse: bool, real_length: Any = None
) -> Real:
    """A transform is one-sided if it is given the length of its real signal."""
    length = x.apply(aten.sym_size.int, axis) if real_length is None else real_length
    return x.apply(fourier_transform, axis, length, is_inverse, real_length is not None, scaling)


@_rewrites(aten._fft_c2c.default)
def _fft(site: Site, z: Complex, axes: Sequence[int], scaling: int, is_forward: bool) -> Complex:
    x = stacked(z)
    for axis in axes:
        x = _transform(x, axis, scaling, is_inverse=not is_forward)
    return Packed(x).parts()


@_rewrites(aten._fft_r2c.default)
def _real_fft(site: Site, x: Real, axes: Sequence[int], scaling: int, is_half: bool) -> Complex:
    length = x.apply(aten.sym_size.int, axes[-1]) if is_half else None
    x = x.apply(aten.unsqueeze.default, -1)
    x = _transform(x, axes[-1], scaling, is_inverse=False, real_length=length)
    for axis in axes[:-1]:
        x = _transform(x, axis, scaling, is_inverse=False)
    return Packed(x).parts()


@_rewrites(aten._fft_c2r.default)
def _inverse_real_fft(
    site: Site, z: Complex, axes: Sequence[int], scaling: int, length: Any
) -> Real:
    x = stacked(z)
    for axis in axes[:-1]:
        x = _transform(x, axis, scaling, is_inverse=True)
    x = _transform(x, axes[-1], scaling, is_inverse=True, real_length=length)
    return x.apply(aten.select.int, -1, 0)
