"""Automatic differentiation, which adds a gradient's operations to the same graph."""

from typing import TypeVar, cast

from braze import _native
from braze._trees import leaves, map_leaves
from braze._value import Operand, Value, as_node, first_value

_Values = TypeVar("_Values")


def grad(y: Value, x: _Values, seed: Operand | None = None) -> _Values:
    """The gradient of `y` with respect to `x`.

    `x` is a value, or tuples, lists and dicts of values, and the result is nested in the same way.

    Without a `seed`, `y` must have one element. A `seed` broadcasts to `y`'s shape, and gives
    the gradient of `(y * seed).sum()` with the seed held constant. The results are ordinary values,
    so they can be differentiated again.
    """
    node = first_value(y)._use()
    sources = {path: as_node(y._builder, first_value(leaf)) for path, leaf in leaves(x).items()}
    if seed is None:
        gradients = _native.grad(node, list(sources.values()))
    else:
        seeds = [as_node(y._builder, seed, node.dtype)]
        gradients = _native.grad([node], list(sources.values()), seeds)
    by_path = dict(zip(sources, gradients, strict=True))
    return cast(_Values, map_leaves(lambda path, _: y._derive(by_path[path]), x))
