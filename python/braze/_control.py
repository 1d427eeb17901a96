"""Branches and loops within a graph."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from braze import _native
from braze._native import Error
from braze._trees import leaves, map_leaves
from braze._value import Value, as_node, first_value

_Tree = TypeVar("_Tree")


class _Flattener:
    """Turns nested values into the list that a region takes. Their nesting must not change."""

    def __init__(self, like: Value, mistake: str) -> None:
        self._like = like
        self._mistake = mistake
        self._trees: list[Any] = []

    def flatten(self, tree: Any) -> list[_native.Value]:
        found = leaves(tree)
        self._trees.append(tree)
        paths = list(leaves(self._trees[0]))
        if found.keys() != set(paths):
            raise Error(f"{self._mistake}: got {self._trees[0]} and {tree}")
        return [as_node(self._like._builder, found[path]) for path in paths]

    def restore(self, nodes: Sequence[_native.Value]) -> Any:
        by_path = dict(zip(leaves(self._trees[0]), nodes, strict=True))
        return map_leaves(lambda path, _: self._like._derive(by_path[path]), self._trees[0])


def cond(condition: Value, if_true: Callable[[], _Tree], if_false: Callable[[], _Tree]) -> _Tree:
    """What `if_true()` returns if the one bool in `condition` is true, and otherwise `if_false()`.

    A run computes only that branch. Each returns a value, or tuples, lists and dicts of values. The
    two must agree in nesting, dtypes and ranks, and may differ in sizes.
    """
    results = _Flattener(first_value(condition), "the branches must nest their results alike")
    nodes = _native.cond(
        condition._use(), lambda: results.flatten(if_true()), lambda: results.flatten(if_false())
    )
    return cast(_Tree, results.restore(nodes))


def while_loop(
    condition: Callable[[_Tree], Value], body: Callable[[_Tree], _Tree], initial: _Tree
) -> _Tree:
    """Starts from `initial`, and applies `body` as long as `condition` gives true.

    The state is a value, or tuples, lists and dicts of values. Its sizes may change from step to
    step, but not its dtypes or ranks. Both functions may be called more than once.
    """
    like = first_value(*leaves(initial).values())
    state = _Flattener(like, "the body must nest its results as the initial state is nested")
    nodes = _native.while_loop(
        lambda values: as_node(like._builder, condition(state.restore(values))),
        lambda values: state.flatten(body(state.restore(values))),
        state.flatten(initial),
    )
    return cast(_Tree, state.restore(nodes))
