"""Complex tensors as they lie in memory: floats, with a last axis for the two parts."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from braze._torch.ops.call import aten
from braze._torch.pairs.arithmetic import Complex
from braze._torch.pairs.real import Real, emit


@dataclass(frozen=True)
class Packed:
    floats: Real
    is_conjugated: bool = False
    """Whether the imaginary parts are the negatives of those stored, as after PyTorch's `conj`."""

    @staticmethod
    def of_tensor(z: Real) -> "Packed":
        """A view of a complex tensor that PyTorch made."""
        is_conjugated = z.example.is_conj()
        plain = z.apply(aten._conj.default) if is_conjugated else z
        # A gradient may arrive lazily conjugated though it was not traced so.
        floats = plain.apply(aten.resolve_conj.default).apply(aten.view_as_real.default)
        return Packed(floats, is_conjugated)

    def as_tensor(self) -> Real:
        """A complex view, for PyTorch to read."""
        z = self.floats.apply(aten.view_as_complex.default)
        return z.apply(aten._conj.default) if self.is_conjugated else z

    def parts(self) -> Complex:
        real, imag = (self.floats.apply(aten.select.int, -1, i) for i in range(2))
        return Complex(real, -imag if self.is_conjugated else imag)


def traced_order(x: torch.Tensor) -> list[int] | None:
    """The axes from outermost to innermost, unless a stride depends on data. It adds no guard."""
    strides: list[Any] = [s.node.hint if isinstance(s, torch.SymInt) else s for s in x.stride()]
    return None if None in strides else sorted(range(x.ndim), key=lambda axis: -strides[axis])


def in_order(x: Real, order: list[int]) -> Real:
    """`x`, or a copy of it, with its axes in this order in memory."""
    moved = x.permute(order)
    step = 1
    for size, stride in reversed(
        list(zip(moved.example.shape, moved.example.stride(), strict=True))
    ):
        if not statically_known_true(stride == step):
            dense = moved.apply(aten.clone.default, memory_format=torch.contiguous_format)
            return dense.permute([order.index(axis) for axis in range(len(order))])
        step *= size
    return x


def stacked(z: Complex) -> Real:
    columns = [part.apply(aten.unsqueeze.default, -1) for part in (z.real, z.imag)]
    return emit(z.real.node.graph, aten.cat.default, columns, -1)


def _front(axis: int, x: Real, added: int = 0) -> int:
    """An axis of the complex tensor, counted from the front so that it misses the parts' axis."""
    return axis % int(x.example.ndim - 1 + added)


def _resized(x: Real, view: Any, sizes: Sequence[Any], **options: Any) -> Real:
    return x.apply(view, [*sizes, 2], **options)


def _permuted(x: Real, view: Any, axes: Sequence[int]) -> Real:
    return x.apply(view, [*(_front(axis, x) for axis in axes), len(axes)])


def _on_axis(x: Real, view: Any, axis: int = 0, *rest: Any) -> Real:
    return x.apply(view, _front(axis, x, view is aten.unsqueeze.default), *rest)


def _squeezed(x: Real, view: Any, axes: Sequence[int] | int) -> Real:
    chosen = [axes] if isinstance(axes, int) else axes
    return x.apply(aten.squeeze.dims, [_front(axis, x) for axis in chosen if x.example.ndim > 1])


def _split(x: Real, view: Any, sizes: Sequence[Any], axis: int = 0) -> Real:
    return x.apply(view, sizes, _front(axis, x))


def _before_new_axis(x: Real) -> Real:
    """Moves the parts' axis back to the end, after a view has put a new axis there."""
    rank = x.example.ndim
    return x.permute([*range(rank - 2), rank - 1, rank - 2])


def _diagonal(x: Real, view: Any, offset: int = 0, first: int = 0, second: int = 1) -> Real:
    return _before_new_axis(x.apply(view, offset, _front(first, x), _front(second, x)))


# Each takes the floats, the operator and its other arguments, and gives a view of the floats.
VIEWS: dict[Any, Callable[..., Real]] = {
    aten._conj.default: lambda x, view: x,
    aten._unsafe_view.default: _resized,
    aten.alias.default: Real.apply,
    aten.detach.default: Real.apply,
    aten.diagonal.default: _diagonal,
    aten.expand.default: _resized,
    aten.permute.default: _permuted,
    aten.select.int: _on_axis,
    aten.slice.Tensor: _on_axis,
    aten.split_with_sizes.default: _split,
    aten.squeeze.default: Real.apply,
    aten.squeeze.dim: _squeezed,
    aten.squeeze.dims: _squeezed,
    aten.unsqueeze.default: _on_axis,
    aten.view.default: _resized,
    operator.getitem: Real.apply,
}
