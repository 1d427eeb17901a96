"""Compiled models: what they declare, running them, and loading them."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

from braze import _cuda, _native


class TensorSpec(NamedTuple):
    """An input or an output as the model declares it."""

    name: str
    dtype: str
    shape: tuple[int | str, ...]
    """Each size is a number, or text such as "batch" or "past + seq"."""

    def __str__(self) -> str:
        return _native.visible(f"{self.name}: {self.dtype}[{', '.join(map(str, self.shape))}]")


class Kernel(NamedTuple):
    """One kernel launch."""

    name: str
    """The name of the generated function. Launches of identical kernels share one function."""
    nodes: tuple[str, ...]
    """The model's nodes that this launch computes."""


class Executable(_native.Runner):
    """A compiled model, from `compile` or `load`. Many threads may `run` it at once."""

    op_count: int | None = None
    """The number of primitive operations left after simplification. None after `load`."""
    kernels: tuple[Kernel, ...] | None = None
    """One entry for each launch, in order. None after `load`."""

    def __init__(self, source: _native.LoadedModel | bytes | Path, /, mmap: bool = False) -> None:
        if isinstance(source, Path):
            super().__init__(source, mmap=mmap)
        elif mmap:
            raise _native.Error("mmap needs the path of a file")
        else:
            super().__init__(source)
        if isinstance(source, _native.LoadedModel):
            self.op_count = source.op_count
            self.kernels = tuple(map(Kernel._make, source.kernels))
        self._busy = _cuda.BusyQueues()

    @property
    def inputs(self) -> tuple[TensorSpec, ...]:
        return tuple(map(TensorSpec._make, self._inputs()))

    @property
    def outputs(self) -> tuple[TensorSpec, ...]:
        return tuple(map(TensorSpec._make, self._outputs()))

    def synchronize(self) -> None:
        """Waits for every queued run, and raises `Error` if one met a bad index or divisor."""
        try:
            self._busy.drain(self._wait)
        finally:
            _cuda.LOANS.settle()

    def _run_anywhere(
        self,
        inputs: Mapping[str, object],
        out: Mapping[str, object] | None,
        stream: object,
        graph: bool,
        wait_for_faults: bool,
    ) -> dict[str, Any]:
        """The part of `run` that handles a CUDA model, or `stream` or `graph`."""
        if not self._is_cuda:
            raise _native.Error(f"stream and graph need a model for CUDA, not {self.target}")
        device = _cuda.common_device(inputs, out)
        if device is None:
            if stream is not None or graph:
                raise _native.Error("stream and graph need tensors in CUDA memory")
            return self._run_on_host_arrays(inputs, out)

        placement = _cuda.Placement(device, stream, [*inputs.values(), *(out or {}).values()])
        allocated = self._enqueue(
            placement.queue,
            placement.capsules("input", inputs),
            None if out is None else placement.capsules("output", out),
            graph,
            wait_for_faults,
        )
        placement.hold_tensors()
        self._busy.add(placement.queue)
        arrays = {name: _cuda.DeviceArray(memory, self) for name, memory in allocated.items()}
        results = {**(out or {}), **arrays}
        return {name: results[name] for name in self._output_names()}

    def __reduce__(self) -> tuple[type[Self], tuple[bytes], dict[str, object]]:
        return type(self), (self._artifact(),), {"op_count": self.op_count, "kernels": self.kernels}

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, specs)) for specs in (self.inputs, self.outputs))
        return f"<braze.Executable ({inputs}) -> ({outputs}) for {self.target}>"


def load(artifact: str | os.PathLike[str] | bytes, *, mmap: bool = False) -> Executable:
    """Loads a saved model from its path or its bytes. It is native code, so you must trust it.

    With `mmap`, the weights are not copied, and processes that load the file share them. The file
    must then not be rewritten in place while it is loaded.
    """
    return Executable(artifact if isinstance(artifact, bytes) else Path(artifact), mmap=mmap)
