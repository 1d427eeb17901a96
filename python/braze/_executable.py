"""Compiled models: what they declare, and loading them."""

import os
from pathlib import Path
from typing import NamedTuple, Self

from braze import _native


class TensorSpec(NamedTuple):
    """An input or an output as the model declares it."""

    name: str
    dtype: str
    shape: tuple[int | str, ...]
    """Each size is a number, or text such as "batch" or "past + seq"."""

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype}[{', '.join(map(str, self.shape))}]"


class Kernel(NamedTuple):
    """One kernel launch."""

    name: str
    """The generated function. Launches of identical kernels share one."""
    nodes: tuple[str, ...]
    """The model's nodes whose work it does."""


class Executable(_native.Runner):
    """A compiled model, from `compile` or `load`. Many threads may `run` it at once."""

    op_count: int | None = None
    """Primitive operations left after simplification. Only `compile` knows it."""
    kernels: tuple[Kernel, ...] | None = None
    """In launch order. Only `compile` knows them."""

    @property
    def inputs(self) -> tuple[TensorSpec, ...]:
        return tuple(map(TensorSpec._make, self._inputs()))

    @property
    def outputs(self) -> tuple[TensorSpec, ...]:
        return tuple(map(TensorSpec._make, self._outputs()))

    def __reduce__(self) -> tuple[type[Self], tuple[bytes], dict[str, object]]:
        return type(self), (self._artifact(),), vars(self)

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, specs)) for specs in (self.inputs, self.outputs))
        return f"<braze.Executable ({inputs}) -> ({outputs}) for {self.target}>"


def load(artifact: str | os.PathLike[str] | bytes) -> Executable:
    """Loads a saved model from its path or its bytes. It is native code, so you must trust it."""
    return Executable(artifact if isinstance(artifact, bytes) else Path(artifact))
