"""A function as Paddle traces it, beside the same program as braze reads it."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import paddle
from paddle.pir import Value as PirValue

from braze import _native
from braze._native import Error, PaddleResult
from braze._paddle.recording import Recording
from braze._trees import map_leaves

Id: TypeAlias = int
"""The number that a program gives a value."""

_DECLARATIONS = ("pd_op.data", "builtin.parameter")


def _read(program: Any) -> list[_native.PaddleOperation]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "program.json")
        # Only a trainable program says where gradients stop.
        paddle.base.core.serialize_pir_program(program, str(file), trainable=True)
        return _native.paddle_operations(file.read_bytes())


class Trace:
    """A recorded program. Operations are identified by position, and values by `Id`."""

    def __init__(self, recording: Recording) -> None:
        self.guards = recording.guards
        self.program = recording.program
        self.pir_operations = self.program.global_block().ops
        self.operations = _read(self.program)
        if len(self.operations) != len(self.pir_operations):
            raise Error(f"Paddle {paddle.__version__} writes its programs in an unknown way")

        self.results: dict[Id, PaddleResult] = {}
        self.pir_values: dict[Id, PirValue] = {}
        self.makers: dict[Id, int] = {}
        self._owners: dict[Id, Id] = {}
        for position, operation in enumerate(self.operations):
            values = self.pir_operations[position].results()
            for result, value in zip(operation.results, values, strict=True):
                self.results[result.id] = result
                self.pir_values[result.id] = value
                self.makers[result.id] = position
            for result_id, operand in operation.overwrites:
                self._owners[result_id] = self.owner(operand)

        ids = {value.hash(): id for id, value in self.pir_values.items()}
        self.inputs = [ids[value.hash()] for value in recording.inputs]
        self.parameters = {ids[value.hash()]: tensor for tensor, value in recording.parameters}
        """Every tensor that the function reads and that is not an argument, buffers included."""
        self._result = recording.result
        self.outputs = [ids[value.hash()] for value in recording.outputs]
        self.used = set(self.outputs)
        self.computations = sorted(self._live_operations())
        """The positions of the operations that have to run."""
        self.overwritten = {
            self.owner(id) for i in self.computations for _, id in self.operations[i].overwrites
        }
        given = {*self.inputs, *self.parameters}
        if any(self.operations[self.makers[id]].name in _DECLARATIONS for id in self.used - given):
            raise Error("Paddle hides a loaded layer's parameters: use braze.compile on its file")

    def owner(self, id: Id) -> Id:
        """The value whose memory this one shares, by way of in-place operations."""
        return self._owners.get(id, id)

    def _live_operations(self) -> Iterator[int]:
        """Yields positions from last to first. An unknown operation may have effects, so stays."""
        for position, operation in reversed(list(enumerate(self.operations))):
            is_pure = operation.is_supported and not operation.overwrites and not operation.blocks
            is_used = any(result.id in self.used for result in operation.results)
            if operation.name not in _DECLARATIONS and (is_used or not is_pure):
                self.used.update(operation.reads)
                yield position

    def name_of(self, id: Id) -> str:
        """The value's name as an artifact's input, which error messages show."""
        if id in self.inputs:
            return f"argument {self.inputs.index(id)}"
        return f"%{id} ({self.parameters[id].name})" if id in self.parameters else f"%{id}"

    def returned(self, outputs: Sequence[paddle.Tensor]) -> Any:
        """What the function returns, given a tensor for each of `self.outputs`."""
        tensors = iter(outputs)
        return map_leaves(
            lambda _, x: next(tensors) if isinstance(x, PirValue) else x,
            self._result,
            copy_objects=True,
        )
