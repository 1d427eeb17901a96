"""Nests of tuples, lists and dicts. Anything else is a leaf, named by its path: "layers.0.bias"."""

from collections.abc import Callable, Hashable
from typing import Any

from braze._native import Error


def map_leaves(function: Callable[[str, Any], Any], tree: Any, path: str = "") -> Any:
    """The same nest, with `function(path, leaf)` for each leaf."""

    def child(key: object, item: object) -> Any:
        return map_leaves(function, item, f"{path}.{key}" if path else str(key))

    if isinstance(tree, dict):
        return {key: child(key, item) for key, item in tree.items()}
    if not isinstance(tree, tuple | list):
        return function(path, tree)
    items = [child(i, item) for i, item in enumerate(tree)]
    if isinstance(tree, list):
        return items
    # A named tuple keeps its type.
    return getattr(tree, "_make", tuple)(items)


def leaves(tree: Any, path: str = "") -> dict[str, Any]:
    """By path, in order."""
    found: dict[str, Any] = {}

    def add(path: str, leaf: object) -> None:
        if path in found:
            raise Error(f"two entries are both named '{path}'")
        found[path] = leaf

    map_leaves(add, tree, path)
    return found


def frozen(tree: Any) -> Hashable:
    """Equal for two nests only if their types, order and leaves all are."""
    if isinstance(tree, dict):
        return dict, frozen(list(tree.items()))
    if isinstance(tree, tuple | list):
        return type(tree), *map(frozen, tree)
    # As text, a NaN equals itself and the two zeros differ.
    leaf: Hashable = tree.hex() if isinstance(tree, float) else tree
    kind: type = type(tree)
    return kind, leaf
