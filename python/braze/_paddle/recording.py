"""Records a function with Paddle's tracer, and corrects what the tracer silently gets wrong."""

import contextlib
import inspect
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import paddle
from paddle.jit.dy2static import program_translator
from paddle.jit.dy2static.convert_call_func import convert_call
from paddle.nn import Layer
from paddle.pir import Value as PirValue

from braze._native import Error
from braze._paddle.arguments import Arguments
from braze._paddle.guards import Guards
from braze._paddle.scalars import exact_scalars
from braze._trees import map_leaves

_NOT_IN_PLACE = "In static graph mode, .* does not perform inplace operation"
# The original tensor of each buffer that the function reassigns, by layer and name.
_Rebound = dict[tuple[Layer, str], paddle.Tensor]


class Recording(NamedTuple):
    program: Any
    inputs: list[PirValue]
    parameters: list[tuple[paddle.Tensor, PirValue]]
    result: Any
    outputs: list[PirValue]
    """The leaves of `result` that are tensors."""
    guards: Guards


def with_traceable_branches(function: Callable[..., Any]) -> Callable[..., Any]:
    """Has Paddle rewrite the function's source, so that `if` and `while` may depend on tensors."""
    # Given a decorated function, Paddle would rewrite the inner one and drop the decorator.
    if hasattr(function, "__wrapped__"):
        return function
    converted: Callable[..., Any] = convert_call(function)
    # `convert_call` skips a function that is defined within another.
    if converted is function and inspect.isfunction(function) and function.__name__ != "<lambda>":
        with contextlib.suppress(OSError):
            converted = program_translator.convert_to_static(function)
    return converted


@contextlib.contextmanager
def _replacing(*replacements: tuple[object, str, object]) -> Iterator[None]:
    """Replaces attributes for a while. Each replacement is (owner, attribute name, new value)."""
    with contextlib.ExitStack() as stack:
        for owner, name, replacement in replacements:
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, replacement)
        yield


@contextlib.contextmanager
def _rebinding_buffers() -> Iterator[_Rebound]:
    """Makes `self.buffer = x` leave the old tensor as it is, for whoever still holds or views it.

    Paddle's tracer would overwrite that tensor at once.
    """
    rebound: _Rebound = {}
    stock = Layer.__setattr__

    def rebind(layer: Layer, name: str, value: Any) -> None:
        buffers = vars(layer).get("_buffers", {})
        program = paddle.static.default_main_program()
        if (
            isinstance(value, PirValue)
            and buffers.get(name) is not None
            and paddle.base.libpaddle.pir.get_current_insertion_point().block()
            == program.global_block()
        ):
            rebound.setdefault((layer, name), buffers[name])
            buffers[name] = paddle.assign(value)
        else:
            stock(layer, name, value)

    try:
        with _replacing((Layer, "__setattr__", rebind)):
            yield rebound
    finally:
        for (layer, name), original in rebound.items():
            layer._buffers[name] = original


def _with_buffers_stored(result: Any, rebound: _Rebound) -> Any:
    """Stores each rebound buffer's last value. `result` may view a buffer, so is copied first."""
    if rebound:
        result = map_leaves(
            lambda _, x: paddle.assign(x) if isinstance(x, PirValue) else x,
            result,
            copy_objects=True,
        )
    for (layer, name), original in rebound.items():
        last, layer._buffers[name] = layer._buffers[name], original
        paddle.assign(last, getattr(layer, name))
    return result


def _tensors_in(result: Any) -> list[PirValue]:
    tensors = []

    def visit(_: str, leaf: Any) -> None:
        if isinstance(leaf, PirValue):
            tensors.append(leaf)
        elif any(isinstance(item, PirValue) for item in getattr(leaf, "__dict__", {}).values()):
            kind = type(leaf).__name__
            raise Error(f"a {kind} holds tensors: return them in a tuple, list, dict or dataclass")

    map_leaves(visit, result, copy_objects=True)
    return tensors


def record(function: Callable[..., Any], arguments: Arguments) -> Recording:
    results = []

    def call(tensors: list[PirValue]) -> list[PirValue]:
        args, kwargs = arguments.with_tensors(tensors)
        result = with_traceable_branches(function)(*args, **kwargs)
        results.append(_with_buffers_stored(result, rebound))
        return _tensors_in(results[0])

    # A rewritten function keeps the globals and closure that it had when it was first seen.
    program_translator._FUNCTION_CACHE._converted_static_func_caches.clear()
    static: Any = paddle.jit.to_static(
        paddle.jit.not_to_static(call), full_graph=True, backend=None
    )
    guards = Guards()
    with (
        warnings.catch_warnings(),
        guards.watching(function),
        _rebinding_buffers() as rebound,
        # Paddle would refuse some writes that views share, which `views.py` keeps.
        _replacing((program_translator, "check_view_api_used_by_inplace", lambda _: None)),
        _replacing(*exact_scalars()),
    ):
        warnings.filterwarnings("error", _NOT_IN_PLACE)
        try:
            concrete, _ = static.get_concrete_program(arguments.specs())
        except UserWarning as warning:
            cause = str(warning).strip().rpartition("UserWarning: ")[2]
            raise Error(f"Paddle cannot trace this change in place: {cause}") from warning
    return Recording(
        concrete.main_program,
        list(paddle.utils.flatten(concrete.inputs)),
        list(zip(*concrete.parameters, strict=True)),
        results[0],
        _tensors_in(results[0]),
        guards,
    )
