"""Nests of tuples, lists and dicts. Anything else is a leaf, named by its path: "layers.0.bias"."""

import copy
import dataclasses
from collections.abc import Callable, Hashable
from typing import Any

from braze._native import Error


def is_dataclass(value: object) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def map_leaves(
    function: Callable[[str, Any], Any], tree: Any, path: str = "", *, copy_objects: bool = False
) -> Any:
    """The same nest, with `function(path, leaf)` in place of each leaf.

    The result is made of plain dicts, lists, tuples and named tuples, and a dataclass is a leaf.
    With `copy_objects`, every container keeps its class, and a dataclass is a container too.
    """

    def child(key: object, item: object) -> Any:
        inner = f"{path}.{key}" if path else str(key)
        return map_leaves(function, item, inner, copy_objects=copy_objects)

    if isinstance(tree, tuple | list):
        plain = list if isinstance(tree, list) else tuple
        make = getattr(tree, "_make", type(tree) if copy_objects else plain)
        return make([child(i, item) for i, item in enumerate(tree)])

    has_fields = copy_objects and is_dataclass(tree)
    if not has_fields and not isinstance(tree, dict):
        return function(path, tree)
    result = copy.copy(tree) if copy_objects else {}
    if isinstance(tree, dict):
        for key, item in tree.items():
            result[key] = child(key, item)
    if has_fields:
        for field in dataclasses.fields(tree):
            object.__setattr__(result, field.name, child(field.name, getattr(tree, field.name)))
    return result


def leaves(tree: Any, path: str = "") -> dict[str, Any]:
    """The leaves by their paths, in order."""
    found: dict[str, Any] = {}

    def add(path: str, leaf: object) -> None:
        if path in found:
            raise Error(f"two entries are both named '{path}'")
        found[path] = leaf

    map_leaves(add, tree, path)
    return found


def frozen(tree: Any) -> Hashable:
    """A key for a nest. Two keys are equal only if the types, the order and the leaves all are."""
    if isinstance(tree, dict):
        return dict, frozen(list(tree.items()))
    if isinstance(tree, tuple | list):
        return type(tree), *map(frozen, tree)
    # As text, a NaN equals itself and the two zeros differ.
    leaf: Hashable = tree.hex() if isinstance(tree, float) else tree
    kind: type = type(tree)
    return kind, leaf
