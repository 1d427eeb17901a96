"""`IOBinding`: the tensors of a session's runs, named ahead of them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from numpy.typing import DTypeLike, NDArray

from braze._native import Error
from braze._session.errors import also
from braze._session.values import OrtValue, array_at, as_array, require_cpu
from braze._specialiser import Feed


class IOBinding:
    """Nothing is copied. An output may have an input's memory, as a decoder's cache has."""

    def __init__(self, session: Any) -> None:
        self._session = session
        self._inputs: dict[str, NDArray[Any]] = {}
        self._outputs: dict[str, None] = {}
        """The bound outputs, in the order of their first binding."""
        self._buffers: dict[str, NDArray[Any]] = {}
        self._allocated: set[str] = set()
        """The outputs that get their buffers from a run."""
        self._last_shapes: list[tuple[int, ...]] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        port = self._session._ports.get(name)
        if port is None:
            raise also(RuntimeError)(f"unknown input '{name}'")
        self._inputs[name] = as_array(name, arr_on_cpu, port.element_type)

    def bind_ortvalue_input(self, name: str, ortvalue: Any) -> None:
        self.bind_cpu_input(name, ortvalue)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: int | DTypeLike,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        require_cpu(device_type)
        self.bind_cpu_input(name, array_at(buffer_ptr, shape, element_type))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: int | DTypeLike | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """With no `buffer_ptr`, a run allocates the output, and later runs write to it again."""
        require_cpu(device_type)
        if buffer_ptr is None:
            return self._bind_output(name, None)
        if element_type is None or shape is None:
            raise also(ValueError)("a buffer_ptr needs an element_type and a shape")
        return self._bind_output(name, array_at(buffer_ptr, shape, element_type))

    def bind_ortvalue_output(self, name: str, ortvalue: Any) -> None:
        self._bind_output(name, as_array(name, ortvalue, None))

    def get_outputs(self) -> list[OrtValue]:
        return [OrtValue(array) for array in self._results()]

    def get_outputs_as_ortvaluevector(self) -> list[OrtValue]:
        return self.get_outputs()

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [array.copy() for array in self._results()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._buffers.clear()
        self._allocated.clear()

    def synchronize_inputs(self) -> None:
        """Host memory has nothing to wait for."""

    def synchronize_outputs(self) -> None:
        """Host memory has nothing to wait for."""

    def _bind_output(self, name: str, array: NDArray[Any] | None) -> None:
        if name not in self._session._output_names:
            raise also(RuntimeError)(f"unknown output '{name}'")
        self._outputs[name] = None
        if array is None:
            self._buffers.pop(name, None)
            self._allocated.add(name)
        else:
            self._buffers[name] = array
            self._allocated.discard(name)

    def _results(self) -> list[NDArray[Any]]:
        if len(self._buffers) < len(self._outputs):
            raise also(RuntimeError)("the outputs do not exist until run_with_iobinding has run")
        return [self._buffers[name] for name in self._outputs]

    def _run(self, run: Callable[[Feed, Feed], Mapping[str, NDArray[Any]]]) -> None:
        if not self._outputs:
            raise Error("no output is bound")
        if self._allocated:
            shapes = [array.shape for array in self._inputs.values()]
            if shapes != self._last_shapes:
                self._buffers = {k: v for k, v in self._buffers.items() if k not in self._allocated}
            self._last_shapes = shapes
        results = run(self._inputs, self._buffers)
        for name in self._allocated:
            self._buffers[name] = results[name]
