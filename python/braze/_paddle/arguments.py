"""A call's arguments: the tensors among them, and all else that decides the trace."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import paddle
from paddle.static import InputSpec

from braze._native import Error

_HAS_DEVICES = (
    paddle.is_compiled_with_cuda()
    or paddle.is_compiled_with_xpu()
    or bool(paddle.device.get_all_custom_device_type())
)


def is_on_host(tensor: paddle.Tensor) -> bool:
    # To ask takes microseconds.
    return not _HAS_DEVICES or bool(tensor.place.is_cpu_place())


def layers_of(function: Callable[..., Any]) -> list[paddle.nn.Layer]:
    """The layers that it is, belongs to or names, with their sublayers."""
    found = [function, getattr(function, "__self__", None)]
    if inspect.isfunction(function):
        named = inspect.getclosurevars(function)
        found += [*named.nonlocals.values(), *named.globals.values()]
    layers = [each for each in found if isinstance(each, paddle.nn.Layer)]
    return [inner for layer in layers for inner in layer.sublayers(include_self=True)]


def _in_order(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """With all that can be given by position so given, since specs go by position."""
    target = function.forward if isinstance(function, paddle.nn.Layer) else function
    bound = inspect.signature(target).bind(*args, **kwargs)
    bound.apply_defaults()
    return bound.args, bound.kwargs


def _replaced(value: Any, tensors: list[Any]) -> Any:
    """`value`, with its tensors taken from the front of `tensors`."""
    if isinstance(value, paddle.Tensor | np.ndarray):
        return tensors.pop(0)
    if isinstance(value, dict):
        return type(value)((key, _replaced(item, tensors)) for key, item in value.items())
    if isinstance(value, list | tuple):
        items = [_replaced(item, tensors) for item in value]
        return getattr(value, "_make", type(value))(items)
    return value


class Arguments:
    def __init__(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        specs: Sequence[Any],
    ) -> None:
        self._args, self._kwargs = _in_order(function, args, kwargs) if kwargs else (args, kwargs)
        self.tensors: list[paddle.Tensor] = []
        self.layers: list[paddle.nn.Layer] = []
        self._shapes: list[tuple[int, ...]] = []
        self.key = (
            self._visit(self._args, specs),
            (kwargs and self._visit(self._kwargs, None)) or (),
        )
        """Equal for calls that one trace serves."""

    def specs(self) -> list[InputSpec]:
        return [
            InputSpec(shape, tensor.dtype, f"argument_{i}", tensor.stop_gradient)
            for i, (shape, tensor) in enumerate(zip(self._shapes, self.tensors, strict=True))
        ]

    def on_tensors(self, function: Callable[..., Any]) -> Callable[[list[Any]], Any]:
        """This call of `function`, on other tensors. The result is within two lists."""
        given = (self._args, self._kwargs)

        def call(tensors: list[Any]) -> Any:
            args, kwargs = paddle.jit.not_to_static(_replaced)(given, tensors[:])
            return [function(*args, **kwargs)]

        return call

    def _visit(self, value: Any, spec: Any) -> object:
        if isinstance(value, paddle.Tensor):
            return self._add(value, spec)
        if isinstance(value, np.ndarray):
            return self._add(paddle.to_tensor(value), spec)
        if isinstance(value, list | tuple):
            specs = spec if isinstance(spec, list | tuple) else ()
            return type(value), *[
                self._visit(item, specs[i] if i < len(specs) else None)
                for i, item in enumerate(value)
            ]
        if isinstance(value, dict):
            named = spec if isinstance(spec, dict) else {}
            return dict, *[(key, self._visit(item, named.get(key))) for key, item in value.items()]
        if isinstance(value, paddle.nn.Layer):
            self.layers += layers_of(value)
        try:
            hash(value)
        except TypeError:
            raise Error(
                f"an argument is a {type(value).__name__}, which is neither a tensor nor hashable"
            ) from None
        return type(value), value

    def _add(self, tensor: paddle.Tensor, spec: Any) -> object:
        shape = tuple(tensor.shape)
        if not is_on_host(tensor) or not tensor.is_dense():
            raise Error(f"tensor argument {len(self.tensors)} must be dense, and on the CPU")
        if isinstance(spec, InputSpec):
            if len(spec.shape) != len(shape) or any(
                wanted != size and wanted >= 0
                for wanted, size in zip(spec.shape, shape, strict=True)
            ):
                wanted = [None if size < 0 else size for size in spec.shape]
                raise Error(
                    f"tensor argument {len(self.tensors)} has the shape {list(shape)}, "
                    f"but its InputSpec says {wanted}"
                )
            shape = tuple(spec.shape)
        self.tensors.append(tensor)
        self._shapes.append(shape)
        return shape, tensor.dtype, tensor.stop_gradient
