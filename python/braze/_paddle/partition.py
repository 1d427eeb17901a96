"""Cuts a traced program, in its own order, into segments for braze and segments for Paddle."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from braze._native import PaddleOperation
from braze._paddle.trace import Id, Trace

# Operations that compute sizes. They cost nothing and braze needs them to infer shapes, so each
# segment that uses one gets its own copy.
_SIZE_SOURCES = {"full", "full_int_array", "shape", "shape64", "combine"}
_SIZE_ARITHMETIC = {
    *("add", "subtract", "multiply", "floor_divide", "remainder", "scale", "maximum", "minimum"),
    *("assign", "cast", "concat", "reshape", "slice", "squeeze", "stack", "unsqueeze"),
}


def short_name(name: str) -> str:
    """Both "pd_op.mean" and its in-place form "pd_op.mean_" are "mean"."""
    return name.rpartition(".")[2].removesuffix("_")


def with_nested(operation: PaddleOperation) -> Iterator[PaddleOperation]:
    yield operation
    for block in operation.blocks:
        for inner in block:
            yield from with_nested(inner)


def _has_gradient(operation: PaddleOperation) -> bool:
    return any(r.dtype and r.dtype.is_float and not r.stops_gradient for r in operation.results)


@dataclass
class Segment:
    """Consecutive operations that braze compiles together, or that Paddle runs together."""

    is_compiled: bool
    operations: list[int] = field(default_factory=list)
    inputs: list[Id] = field(default_factory=list)
    outputs: list[Id] = field(default_factory=list)
    """The results that later segments or the caller need."""
    overwritten: list[Id] = field(default_factory=list)
    """Inputs that the segment may change in place."""


class Partition:
    """Tracks which operations braze can compile, and which must stay with Paddle."""

    def __init__(self, trace: Trace, denied: Collection[str], *, differentiates: bool) -> None:
        self._trace = trace
        self.left: dict[int, str] = {}
        """The operations that stay with Paddle, and why."""
        for position in trace.computations:
            for operation in with_nested(trace.operations[position]):
                if short_name(operation.name) in denied:
                    self.left[position] = f"{operation.name} is denied"
                elif not operation.is_supported:
                    self.left.setdefault(position, f"braze does not have {operation.name}")
                elif (
                    differentiates and operation.name == "pd_op.while" and _has_gradient(operation)
                ):
                    self.left.setdefault(position, "braze has no gradient for a while")

    def segments(self) -> list[Segment]:
        shared = self._shared()
        self._keep_lists_together(shared)
        segments: list[Segment] = []
        for position in self._trace.computations:
            if position in shared:
                continue
            is_compiled = position not in self.left
            if not segments or segments[-1].is_compiled != is_compiled:
                segments.append(Segment(is_compiled))
            segments[-1].operations.append(position)

        needed = set(self._trace.outputs)
        for segment in reversed(segments):
            segment.outputs = [id for id in self._results_of(segment.operations) if id in needed]
            self._complete(segment, shared)
            needed.update(segment.inputs)
        return segments

    def _results_of(self, positions: Iterable[int]) -> list[Id]:
        return [r.id for position in positions for r in self._trace.operations[position].results]

    def _shared(self) -> set[int]:
        trace = self._trace
        # Values that are changed in place or returned must not be duplicated.
        unique = trace.overwritten.union(trace.outputs)
        shared: set[int] = set()
        for position in trace.computations:
            operation = trace.operations[position]
            name = short_name(operation.name)
            is_sizes = name in _SIZE_SOURCES or (
                name in _SIZE_ARITHMETIC
                and all(self._holds_sizes(id, shared) for id in operation.reads)
            )
            is_unique = not unique.isdisjoint(map(trace.owner, self._results_of([position])))
            if is_sizes and not is_unique and position not in self.left:
                shared.add(position)
        return shared

    def _holds_sizes(self, id: Id, shared: set[int]) -> bool:
        maker = self._trace.operations[self._trace.makers[id]]
        # A list is always shared, so its members must be checked too.
        members = [id, *maker.reads] if maker.name == "builtin.combine" else [id]
        return all(self._trace.makers[member] in shared for member in members)

    def _keep_lists_together(self, shared: set[int]) -> None:
        """Keeps a list's maker and readers together, since only tensors pass between segments."""
        trace = self._trace
        spans = [
            range(trace.makers[id], position + 1)
            for position in trace.computations
            for id in trace.operations[position].reads
            if not trace.results[id].is_tensor and trace.makers[id] not in shared
        ]
        count = -1
        while count != len(self.left):
            count = len(self.left)
            for span in spans:
                if not self.left.keys().isdisjoint(span):
                    for position in set(span) - shared:
                        self.left.setdefault(position, "a list joins it to what stays with Paddle")

    def _complete(self, segment: Segment, shared: set[int]) -> None:
        """Adds the shared operations that the segment needs, and finds its inputs."""
        trace = self._trace
        members = set(segment.operations)
        inputs: set[Id] = set()
        unvisited = list(members)
        while unvisited:
            for id in trace.operations[unvisited.pop()].reads:
                maker = trace.makers[id]
                if maker in shared and maker not in members:
                    members.add(maker)
                    unvisited.append(maker)
                elif maker not in members:
                    inputs.add(id)
        segment.operations = sorted(members)
        segment.inputs = sorted(inputs)
        segment.overwritten = [
            id
            for position in segment.operations
            for operation in with_nested(trace.operations[position])
            for _, id in operation.overwrites
            if id in inputs
        ]
