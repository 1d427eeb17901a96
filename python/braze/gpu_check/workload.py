"""A workload is a PyTorch function with example inputs, and the axes that may change size."""

import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

# The symbolic axes of one input, and their names.
Axes = Mapping[int, str]
Results = Tensor | tuple[Tensor, ...]
Function = Callable[..., Results]
# A function, and its inputs at the measured size.
Instance = tuple[Function, tuple[Tensor, ...]]
Maker = Callable[[], Instance]


class Workload(NamedTuple):
    make: Maker
    dynamic: Sequence[Axes]
    """The symbolic axes of each input."""


class Workloads(dict[str, Workload]):
    """Workloads by name."""

    def add(self, dynamic: Sequence[Axes]) -> Callable[[Maker], Maker]:
        """A decorator that adds a workload under its function's name."""

        def register(make: Maker) -> Maker:
            self[make.__name__] = Workload(make, dynamic)
            return make

        return register


def as_tuple(results: object) -> tuple[Any, ...]:
    return tuple(results) if isinstance(results, tuple | list) else (results,)


def by_name(inputs: Sequence[Tensor]) -> dict[str, Tensor]:
    """The inputs, under the names that `to_onnx` gives them."""
    return {f"in{i}": x for i, x in enumerate(inputs)}


def to_onnx(function: Function, inputs: Sequence[Tensor], dynamic: Sequence[Axes]) -> bytes:
    """Traces `function`. PyTorch needs the `onnx` package for this."""

    class Wrapper(torch.nn.Module):
        def forward(self, *inputs: Tensor) -> Results:
            return function(*inputs)

    file: Any = io.BytesIO()
    names = list(by_name(inputs))
    torch.onnx.export(
        Wrapper(),
        tuple(inputs),
        file,
        input_names=names,
        dynamic_axes=dict(zip(names, dynamic, strict=True)),
        dynamo=False,
        opset_version=17,
    )
    return bytes(file.getbuffer())


ROWS = {0: "rows"}
TOKENS = {0: "batch", 1: "seq"}
