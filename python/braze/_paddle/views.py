"""Makes a traced program share memory between a tensor and its views, as eager Paddle does.

In Paddle's programs a slice, a reshape or a transpose is a copy, so `y[0][1] = 7` changes nothing
in `y`. After each write, this module adds operations that carry it to the tensors that would have
seen it: a scatter into their common base, from which each view is then taken again.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

import paddle
from paddle.pir import CloneOptions, IrMapping
from paddle.pir import Value as PirValue

from braze._native import Error, PaddleOperation
from braze._paddle.partition import short_name
from braze._paddle.trace import Id, Trace

# These operations give a view only if the operand's strides allow it.
_RESHAPES = {"reshape", "flatten"}
_KEEP_ORDER = {*_RESHAPES, "squeeze", "unsqueeze", "share_data"}
_VIEWS = {*_KEEP_ORDER, "slice", "strided_slice", "transpose", "diagonal"}


class _Step(NamedTuple):
    """An entry in the flat list of all operations, including those in branches and loops."""

    operation: PaddleOperation
    pir: Any
    is_nested: bool
    repeats_until: int
    """The index of the enclosing loop, which follows its body. Outside a loop, this step's."""


class _View(NamedTuple):
    base: Id
    made: int
    """The index of the step that made the view."""
    is_dense: bool
    doubt: str | None = None
    """Why eager Paddle may have made a copy instead."""
    piece: int | None = None
    """Which result of an `unbind` the view is."""


def _steps(
    operations: Sequence[PaddleOperation], pirs: Sequence[Any], steps: list[_Step], is_nested: bool
) -> list[_Step]:
    for operation, pir in zip(operations, pirs, strict=True):
        first = len(steps)
        for block, pir_block in zip(operation.blocks, pir.blocks(), strict=False):
            _steps(block, pir_block.ops, steps, True)
        if operation.name == "pd_op.while":
            steps[first:] = [step._replace(repeats_until=len(steps)) for step in steps[first:]]
        steps.append(_Step(operation, pir, is_nested, len(steps)))
    return steps


def _keeps_dense(name: str, attributes: dict[str, Any]) -> bool:
    if name == "slice":
        axes = list(attributes["axes"])
        return axes == list(range(len(axes))) and {*axes[:-1]} <= {*attributes["decrease_axis"]}
    return name in _KEEP_ORDER or (name == "unbind" and attributes["axis"] == 0)


class Aliasing:
    """Follows a trace's views and writes, and adds to its program what keeps them in step."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._steps = _steps(trace.operations, trace.pir_operations, [], False)
        self._owners: dict[Id, Id] = {}
        self._made: dict[Id, int] = {}
        for index, step in enumerate(self._steps):
            self._made |= {result.id: index for result in step.operation.results}
            self._owners |= {id: self._owner(target) for id, target in step.operation.overwrites}
        self._last_read = self._find_last_reads()
        self._last_write: dict[Id, int] = {}
        self._views: dict[Id, _View] = {}
        self._children: dict[Id, list[Id]] = {}

        self.has_changed_program = False
        self.reshaped: list[PirValue] = []
        """The arguments and buffers whose reshapes are views only if they are contiguous."""
        for index, step in enumerate(self._steps):
            for _, target in step.operation.overwrites:
                self._follow_write(index, self._owner(target))
            self._note_views(index)

    def _owner(self, id: Id) -> Id:
        return self._owners.get(id, id)

    def _find_last_reads(self) -> dict[Id, float]:
        trace = self._trace
        last: dict[Id, float] = {}
        for index, step in enumerate(self._steps):
            for id in map(self._owner, step.operation.operands):
                is_local = id in self._made and self._steps[self._made[id]].is_nested
                last[id] = index if is_local else step.repeats_until
        visible = (*trace.outputs, *trace.inputs, *trace.parameters)
        return last | dict.fromkeys(map(self._owner, visible), math.inf)

    def _note_views(self, index: int) -> None:
        operation = self._steps[index].operation
        name = short_name(operation.name)
        if operation.name == "pd_op.if":
            self._note_choices(index)
        elif operation.name == "builtin.split":
            made = self._made.get(operation.operands[0], index)
            if self._steps[made].operation.name == "pd_op.unbind":
                for piece, result in enumerate(operation.results):
                    self._note(result.id, self._view_made_at(made)._replace(piece=piece))
        elif name in _VIEWS and operation.name.startswith("pd_op.") and not operation.overwrites:
            self._note(operation.results[0].id, self._view_made_at(index))

    def _view_made_at(self, index: int) -> _View:
        operation, pir, *_ = self._steps[index]
        name, base = short_name(operation.name), self._owner(operation.operands[0])
        is_dense = base not in self._views or self._views[base].is_dense
        is_doubtful = name in _RESHAPES and not is_dense
        doubt = f"{operation} reshapes a tensor that is not contiguous" if is_doubtful else None
        return _View(base, index, is_dense and _keeps_dense(name, pir.attrs()), doubt)

    def _note_choices(self, index: int) -> None:
        """Notes each result of an `if` as a possible view: a branch may return an outer tensor."""
        operation = self._steps[index].operation
        for position, result in enumerate(operation.results):
            given = [self._owner(block[-1].operands[position]) for block in operation.blocks]
            base = max(given, key=lambda id: self._last_read.get(self._ancestry(id)[-1], -1))
            self._note(result.id, _View(base, index, False, f"{operation} chooses a tensor"))

    def _note(self, id: Id, view: _View) -> None:
        self._views[id] = view
        self._children.setdefault(view.base, []).append(id)

    def _ancestry(self, id: Id) -> list[Id]:
        """The tensor, its base, the base of that, and so on."""
        return [id, *self._ancestry(self._views[id].base)] if id in self._views else [id]

    def _family(self, root: Id) -> Iterator[Id]:
        yield root
        for child in self._children.get(root, ()):
            yield from self._family(child)

    def _follow_write(self, index: int, target: Id) -> None:
        family = list(self._family(self._ancestry(target)[-1]))
        readers = [id for id in family if id != target and self._last_read.get(id, -1) > index]
        self._last_write[target] = index
        if not readers:
            return
        lines = [self._ancestry(id) for id in (target, *readers)]
        base = next(id for id in lines[0] if all(id in line for line in lines))
        between = {id for line in lines for id in line[: line.index(base)]}
        self._check(index, target, base, between)

        values = self._trace.pir_values
        if any(self._is_reshape(id) for id in between) and base not in self._views:
            self.reshaped.append(values[base])
        with (
            paddle.base.framework._dygraph_guard(None),
            paddle.static.program_guard(self._trace.program),
        ):
            paddle.pir.set_insertion_point_after(self._steps[index].pir)
            if target != base:
                self._write_back(target, lines[0][: lines[0].index(base)], base)
            for id in (id for id in family if id in between and id != target):
                _overwrite(values[id], self._take_view(id, values[self._views[id].base]))
        self._last_write |= dict.fromkeys((base, *between), index)
        self.has_changed_program = True

    def _is_reshape(self, id: Id) -> bool:
        return short_name(self._steps[self._views[id].made].operation.name) in _RESHAPES

    def _check(self, index: int, target: Id, base: Id, between: set[Id]) -> None:
        step = self._steps[index]

        def refuse(reason: str) -> NoReturn:
            raise Error(
                f"{step.operation} writes to memory that a view shares, but {reason}: "
                "write with one index, as in y[i, j] = x, and clone() any view that is read later"
            )

        if step.is_nested:
            refuse("it is in a branch or a loop")
        for view in (self._views[id] for id in between):
            if view.doubt:
                refuse(view.doubt)
            bounds = self._steps[view.made].operation.operands[1:]
            if any(self._last_write.get(self._owner(id), -1) > view.made for id in bounds):
                refuse("the view's indices have changed since it was taken")
        results = self._trace.results
        written = (base, *(result.id for result in step.operation.results))
        has_gradient = not all(results[id].stops_gradient for id in written)
        if target != base and has_gradient and paddle.is_grad_enabled():
            refuse("Paddle's autograd does not follow a write through a view")

    def _write_back(self, target: Id, chain: list[Id], base: Id) -> None:
        """The same views of the positions in `base` say where the elements of `target` belong."""
        whole = self._trace.pir_values[base]
        is_fixed = -1 not in whole.shape
        shape = whole.shape if is_fixed else paddle.shape(whole)
        count = math.prod(shape) if is_fixed else paddle.numel(whole)
        places = paddle.arange(count, dtype="int64").reshape(shape)
        for id in reversed(chain):
            places = self._take_view(id, places)
        # Paddle scatters only elements of 32 or 64 bits, and float32 holds any narrower one.
        dtype = whole.dtype if whole.element_size() >= 4 else paddle.float32
        old, new = (x.astype(dtype).flatten() for x in (whole, self._trace.pir_values[target]))
        flat = paddle.scatter(old, places.flatten(), new)
        _overwrite(whole, flat.reshape(shape).astype(whole.dtype))

    def _take_view(self, id: Id, of: PirValue) -> PirValue:
        """Applies to `of` the operation that made the view `id` from its base."""
        view = self._views[id]
        pir = self._steps[view.made].pir
        if view.piece is not None:
            return paddle.unbind(of, pir.attrs()["axis"])[view.piece]
        operands = IrMapping()
        for position, operand in enumerate(pir.operands_source()):
            operands.add(operand, operand if position else of)
        result = pir.clone(operands, CloneOptions(False, True, False)).result(0)
        result.set_type(paddle.pir.create_shaped_type(of.type(), result.shape))
        result.stop_gradient = result.stop_gradient or of.stop_gradient
        return result


def _overwrite(tensor: PirValue, contents: PirValue) -> None:
    vars(paddle._C_ops)["assign_out_"](contents, tensor).stop_gradient = tensor.stop_gradient
