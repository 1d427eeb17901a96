"""`braze.trace`, which turns a Python function of values into a model."""

import functools
import inspect
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, get_args, overload

import numpy as np

from braze._compiler import Precision, checked_precision, compile
from braze._constants import converted
from braze._executable import Executable
from braze._graph import Graph
from braze._native import Error
from braze._tensor_types import TensorType
from braze._trees import frozen, leaves, map_leaves
from braze._value import Value, as_node

_EXECUTABLES_KEPT = 32
_PRECISIONS = get_args(Precision)


@dataclass(frozen=True)
class _Case:
    """What one trace depends on: the arguments, with a `TensorType` in place of each input."""

    key: Hashable
    arguments: dict[str, Any] = field(compare=False)


class _Compiled(NamedTuple):
    executable: Executable
    results: Any
    """The function's results, with an output's name in place of each."""


class Traced:
    """A function of values, from `trace`.

    A call on arrays compiles and runs the function. A call on values adds it to their graph.
    """

    def __init__(self, function: Callable[..., Any], types: dict[str, Any], /) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._name = getattr(function, "__name__", type(function).__name__)
        self._signature = inspect.signature(function)
        self._precision: Precision = "exact"
        # `precision=` is the compile option, unless it gives the type of a parameter of that name.
        if "precision" not in self._signature.parameters or types.get("precision") in _PRECISIONS:
            types = types.copy()
            self._precision = checked_precision(types.pop("precision", "exact"))
        for name in types.keys() - self._signature.parameters.keys():
            raise Error(f"{self._name} has no parameter '{name}'")
        self._declared = map_leaves(_parse_type, types)
        self._types: dict[str, TensorType] = leaves(self._declared)
        self._first_case: _Case | None = None
        self._compiled = functools.lru_cache(_EXECUTABLES_KEPT)(self._compile)

    def __repr__(self) -> str:
        types = ", ".join(f"{path}: {declared}" for path, declared in self._types.items())
        return f"<braze.Traced {self._name}({types})>"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        given = leaves(bound.arguments)
        self._check_nesting(bound.arguments)
        for leaf in given.values():
            if isinstance(leaf, Value):
                return self._call(map_leaves(functools.partial(self._join, leaf), bound.arguments))

        case = self._case(bound.arguments)
        executable, results = self._compiled(case)
        self._first_case = self._first_case or case
        inputs = {path: leaf for path, leaf in given.items() if _is_array(leaf)}
        for path, declared in self._types.items():
            if path not in inputs or np.isscalar(inputs[path]):
                inputs[path] = converted(given[path], declared.dtype)
        outputs = executable.run(inputs)
        return map_leaves(lambda _, name: None if name is None else outputs[name], results)

    def _to_graph(self) -> Graph:
        """Traces with the declared types and defaults, or as first called if a type is missing."""
        bound = self._signature.bind_partial()
        bound.apply_defaults()
        known = bound.arguments | self._declared
        missing = [name for name in self._signature.parameters if name not in known]
        if not missing:
            case = self._case({name: known[name] for name in self._signature.parameters})
        elif self._first_case:
            case = self._first_case
        else:
            raise Error(
                f"{self._name}: parameter '{missing[0]}' has no type: declare one, as in "
                f"trace({missing[0]}='float32[batch, 784]'), or call the function first"
            )
        return self._trace(case)[0]

    def _check_nesting(self, arguments: dict[str, Any]) -> None:
        given = leaves({name: arguments[name] for name in self._declared})
        if given.keys() != self._types.keys():
            expected, got = (
                ", ".join(f"'{path}'" for path in a if path not in b) or "nothing"
                for a, b in [(self._types, given), (given, self._types)]
            )
            raise Error(f"{self._name}: expected {expected}, got {got}")

    def _case(self, arguments: dict[str, Any]) -> _Case:
        def described(path: str, leaf: object) -> object:
            if path in self._types:
                return self._types[path]
            if _is_array(leaf):
                return TensorType.of(leaf)
            if not isinstance(leaf, Hashable):
                raise Error(
                    f"{self._name}: '{path}' must be an array, or else a hashable constant, "
                    f"not a {type(leaf).__name__}"
                )
            return leaf

        types = map_leaves(described, arguments)
        return _Case(frozen(types), types)

    def _call(self, arguments: dict[str, Any]) -> Any:
        bound = self._signature.bind_partial()
        bound.arguments.update(arguments)
        return self._function(*bound.args, **bound.kwargs)

    def _join(self, like: Value, path: str, leaf: object) -> object:
        """Brings an argument into the graph of `like`. An undeclared constant stays as it is."""
        declared = self._types.get(path)
        if declared is None and not isinstance(leaf, Value) and not _is_array(leaf):
            return leaf
        value = like._derive(as_node(like._builder, leaf, declared.dtype if declared else None))
        if declared and not declared.admits(value.dtype, value.shape):
            raise Error(f"{self._name}: '{path}' is declared as {declared}, got {value}")
        # A new node, so that a gradient for one parameter does not count the uses of another that
        # the caller computed from it.
        return like._derive(value._use().alias())

    def _trace(self, case: _Case) -> tuple[Graph, Any]:
        graph = Graph()

        def add_input(path: str, leaf: object) -> object:
            if not isinstance(leaf, TensorType):
                return leaf
            return graph.input(path, leaf.dtype.name, leaf.shape)

        def add_output(path: str, leaf: Any) -> str | None:
            if leaf is None:
                return None
            graph.output(path, leaf)
            return path

        results = self._call(map_leaves(add_input, case.arguments))
        names = map_leaves(add_output, results, "" if isinstance(results, dict) else "output")
        if all(name is None for name in leaves(names).values()):
            raise Error(f"{self._name} returned no value")
        return graph, names

    def _compile(self, case: _Case) -> _Compiled:
        graph, results = self._trace(case)
        return _Compiled(compile(graph, precision=self._precision), results)


def _parse_type(path: str, text: object) -> TensorType:
    try:
        return TensorType.parse(text)
    except Error as error:
        raise Error(f"parameter '{path}': {error}") from None


def _is_array(x: object) -> bool:
    return isinstance(x, np.generic) or (hasattr(x, "__dlpack__") and not isinstance(x, type))


@overload
def trace(function: Callable[..., Any], /, **types: Any) -> Traced: ...
@overload
def trace(**types: Any) -> Callable[[Callable[..., Any]], Traced]: ...
def trace(
    function: Callable[..., Any] | None = None, /, **types: Any
) -> Traced | Callable[[Callable[..., Any]], Traced]:
    """Makes a function of values callable on arrays, and a model for `compile`.

    >>> @braze.trace(x="float32[batch, 784]")
    ... def centred(x):
    ...     return x - x.mean(axis=0)

    `types` gives a parameter's type, or tuples, lists and dicts of types. One compile then serves
    every size of the named dimensions. For a parameter with no declared type, an array becomes an
    input of exactly its dtype and shape, and any other argument becomes a constant. A call with
    another dtype, shape or constant compiles again.

    `precision` is as for `compile`, and applies to calls on arrays.
    """
    if function is None:
        return lambda function: Traced(function, types)
    if not callable(function):
        raise Error(f"trace takes types by name, as in trace(x={function!r})")
    return Traced(function, types)
