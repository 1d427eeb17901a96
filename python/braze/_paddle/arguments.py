"""A call's arguments: the tensors among them, and all else that decides the trace."""

import dataclasses
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import paddle
from paddle.static import InputSpec

from braze._native import Error
from braze._trees import is_dataclass, map_leaves

_HAS_DEVICES = (
    paddle.is_compiled_with_cuda()
    or paddle.is_compiled_with_xpu()
    or bool(paddle.device.get_all_custom_device_type())
)


def is_on_host(tensor: paddle.Tensor) -> bool:
    # Asking a tensor for its place takes microseconds, so a CPU-only Paddle skips it.
    return not _HAS_DEVICES or bool(tensor.place.is_cpu_place())


def _in_order(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Turns keyword arguments into positional ones where possible, since specs go by position."""
    target = function.forward if isinstance(function, paddle.nn.Layer) else function
    bound = inspect.signature(target).bind(*args, **kwargs)
    bound.apply_defaults()
    return bound.args, bound.kwargs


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
        self._shapes: list[tuple[int, ...]] = []
        self.key = (
            self._visit(self._args, specs),
            (kwargs and self._visit(self._kwargs, None)) or (),
        )
        """Calls with equal keys can share a trace."""

    def specs(self) -> list[InputSpec]:
        return [
            InputSpec(shape, tensor.dtype, f"argument_{i}", tensor.stop_gradient)
            for i, (shape, tensor) in enumerate(zip(self._shapes, self.tensors, strict=True))
        ]

    def with_tensors(self, tensors: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        others = iter(tensors)
        args, kwargs = map_leaves(
            lambda _, leaf: next(others) if isinstance(leaf, paddle.Tensor | np.ndarray) else leaf,
            (self._args, self._kwargs),
            copy_objects=True,
        )
        return args, kwargs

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
        if is_dataclass(value):
            fields = [getattr(value, field.name) for field in dataclasses.fields(value)]
            return type(value), self._visit(fields, spec)
        if isinstance(spec, InputSpec) and value is not None:
            raise Error(f"input_spec has an InputSpec where the argument is {value!r}")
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
        if spec is not None:
            if not isinstance(spec, InputSpec):
                raise Error(f"input_spec has {spec!r}, and no InputSpec, for a tensor")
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
