"""Compiles a model, lists its schedules, or checks it against the reference interpreter."""

import operator
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, Protocol, TypeAlias, get_args, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from braze import _exported, _native
from braze._dim import LARGEST_SIZE
from braze._executable import Executable, Kernel
from braze._graph import Graph


@runtime_checkable
class ModelProto(Protocol):
    """All that we need of `onnx.ModelProto`, so that `onnx` need not be installed."""

    def SerializeToString(self) -> bytes: ...


@runtime_checkable
class Traceable(Protocol):
    """The part of `Traced` that compiling needs. `_trace` imports this module, not the reverse."""

    def _to_graph(self) -> Graph: ...


Source: TypeAlias = (
    str
    | os.PathLike[str]
    | bytes
    | bytearray
    | memoryview
    | ModelProto
    | Graph
    | Traceable
    | _exported.ExportedProgram
)
Precision: TypeAlias = Literal["exact", "fast", "bfloat16"]
RecordsFile: TypeAlias = str | os.PathLike[str] | None
DimRange: TypeAlias = int | tuple[int | None, int | None]


class Comparison(NamedTuple):
    """How one compiled tensor compares with the reference interpreter's."""

    name: str
    error: float
    """The largest absolute difference, divided by the largest finite magnitude in the reference."""
    tolerance: float

    @property
    def ok(self) -> bool:
        return self.error <= self.tolerance


class CheckReport(NamedTuple):
    """The result of `check`. It is true when every output is within its tolerance."""

    outputs: tuple[Comparison, ...]
    first_difference: tuple[Kernel, Comparison] | None
    """If an output is out of tolerance: the first kernel that goes wrong, and its comparison."""

    def __bool__(self) -> bool:
        return all(output.ok for output in self.outputs)


def compile(
    model: Source,
    *,
    target: str = "native",
    precision: Precision = "exact",
    dims: Mapping[str, DimRange] | None = None,
    grad: Sequence[str] = (),
    constants: Mapping[str, ArrayLike] | None = None,
    outputs: Sequence[str] = (),
    override: Sequence[str] = (),
    allow_tf32: bool = False,
    records: RecordsFile = None,
    schedules: str = "",
) -> Executable:
    """Compiles a model once, for every size of its named dimensions.

    `precision` is "exact", where each operator rounds as it is written, "fast" or "bfloat16".
    `dims` pins some dimensions or bounds them, both ends included: `{"batch": 8, "seq": (1, 512)}`.
    `grad` names inputs and weights, and adds an output "NAME.grad" for each.
    `constants` fixes some inputs, which a run then does not take.
    `outputs` names the tensors to compute in place of the model's own outputs.
    `override` names inputs that have a default in the model, and that each run is to take instead.
    `allow_tf32` lets float32 matrix products on CUDA round their operands to 11 significant bits.
    `records` names a file of tuning records in place of the user's own, and "" means no records.
    `schedules` is text from `braze.schedules`, after any edits.

    The result comes from the user's cache on disk, if an earlier compile has left it there.
    """
    chosen = options(target, allow_tf32, records, schedules, precision)
    if isinstance(model, Graph | Traceable) or _exported.is_exported(model):
        return Executable(read(model, dims, grad, constants, outputs, override).compile(chosen))
    importing = import_options(dims, grad, constants, outputs, override)
    return Executable(_saved(model).compile(importing, chosen))


def schedules(
    model: Source,
    *,
    target: str = "native",
    precision: Precision = "exact",
    dims: Mapping[str, DimRange] | None = None,
    grad: Sequence[str] = (),
    constants: Mapping[str, ArrayLike] | None = None,
    outputs: Sequence[str] = (),
    override: Sequence[str] = (),
    records: RecordsFile = None,
) -> str:
    """The schedule of each kernel that `compile` would make, as text to edit and hand back."""
    return read(model, dims, grad, constants, outputs, override).schedules(
        options(target, records=records, precision=precision)
    )


def check(
    model: Source,
    inputs: Mapping[str, object],
    *,
    target: str = "native",
    precision: Precision = "exact",
    dims: Mapping[str, DimRange] | None = None,
    grad: Sequence[str] = (),
    constants: Mapping[str, ArrayLike] | None = None,
    outputs: Sequence[str] = (),
    override: Sequence[str] = (),
    records: RecordsFile = None,
    schedules: str = "",
) -> CheckReport:
    """Compiles `model`, runs it on `inputs`, and compares with the reference interpreter."""
    compared, first = read(model, dims, grad, constants, outputs, override).check(
        inputs, options(target, False, records, schedules, precision)
    )
    difference = None if first is None else (Kernel(*first[0]), Comparison(*first[1]))
    return CheckReport(tuple(map(Comparison._make, compared)), difference)


def options(
    target: str,
    allow_tf32: bool = False,
    records: RecordsFile = None,
    schedules: str = "",
    precision: Precision = "exact",
) -> _native.CompileOptions:
    file = None if records is None else os.fsencode(records)
    return _native.CompileOptions(target, allow_tf32, file, encode(schedules), precision)


def checked_precision(precision: Precision) -> Precision:
    """Validates `precision` at once, for front ends that do not compile until the first call."""
    if precision not in get_args(Precision):
        choices = "'exact', 'fast' or 'bfloat16'"
        raise _native.Error(f"precision: expected {choices}, got {precision!r}")
    return precision


def read(
    model: Source,
    dims: Mapping[str, DimRange] | None,
    grad: Sequence[str] = (),
    constants: Mapping[str, ArrayLike] | None = None,
    outputs: Sequence[str] = (),
    override: Sequence[str] = (),
) -> _native.Model:
    if _exported.is_exported(model):
        import_options(dims, grad, constants, outputs, override)  # Refuses malformed arguments.
        choices = _exported.Choices(_all_bounds(dims), grad, constants or {}, outputs, override)
        return _exported.read(model, choices)
    if not isinstance(model, Graph | Traceable):
        importing = import_options(dims, grad, constants, outputs, override)
        return _saved(model).read(importing)
    if constants or outputs or override:
        raise _native.Error("constants, outputs and override need a model that was saved")
    graph = model if isinstance(model, Graph) else model._to_graph()
    snapshot = graph._builder.snapshot(_all_bounds(dims))
    snapshot.add_gradient_outputs(_names("grad", grad))
    return snapshot


def import_options(
    dims: Mapping[str, DimRange] | None = None,
    grad: Sequence[str] = (),
    constants: Mapping[str, ArrayLike] | None = None,
    outputs: Sequence[str] = (),
    override: Sequence[str] = (),
    shapes: Mapping[str, Sequence[int | str | None]] | None = None,
) -> _native.ImportOptions:
    """In `shapes`, which replace the declared ones, an axis is a size, a name, or unnamed."""
    return _native.ImportOptions(
        _all_bounds(dims),
        _names("grad", grad),
        {name: np.asarray(value) for name, value in (constants or {}).items()},
        _names("outputs", outputs),
        _names("override", override),
        [
            (
                encode(name),
                [(a, b"") if isinstance(a, int) else (-1, encode(a or "")) for a in axes],
            )
            for name, axes in (shapes or {}).items()
        ],
    )


def _saved(model: object) -> _native.SavedModel:
    if isinstance(model, str | os.PathLike):
        return _native.SavedModel.from_file(Path(model), False)
    if isinstance(model, bytes | bytearray | memoryview):
        return _native.SavedModel.from_bytes(bytes(model))
    if isinstance(model, ModelProto):
        return _native.SavedModel.from_bytes(model.SerializeToString())
    raise _native.Error(
        "expected a path, bytes, an onnx.ModelProto, an ExportedProgram, a Graph or a traced "
        f"function, got {type(model).__name__}"
    )


def _all_bounds(dims: Mapping[str, DimRange] | None) -> dict[bytes, tuple[int, int]]:
    return {encode(name): _bounds(name, dim) for name, dim in (dims or {}).items()}


def encode(name: str) -> bytes:
    return str.encode(name, errors="surrogateescape")


def _names(option: str, names: Sequence[str]) -> list[bytes]:
    if isinstance(names, str) or not all(isinstance(name, str) for name in names):
        raise _native.Error(f"{option}: expected a list of names, got {names!r}")
    return [encode(name) for name in names]


def _bounds(name: str, dim: DimRange) -> tuple[int, int]:
    mistake = f"dimension '{name}': expected a size or (min, max) with 0 <= min <= max, got {dim!r}"
    try:
        first, last = dim if isinstance(dim, tuple | list) else (dim, dim)
        low = 0 if first is None else operator.index(first)
        high = LARGEST_SIZE if last is None else operator.index(last)
    except (TypeError, ValueError):
        raise _native.Error(mistake) from None
    if not 0 <= low <= high <= LARGEST_SIZE:
        raise _native.Error(mistake)
    return low, high
