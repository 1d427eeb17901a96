"""The way in for torch.export's programs. It imports PyTorch only once it is given one."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from numpy.typing import ArrayLike

from braze._native import Error, Model


class ExportedProgram(Protocol):
    """Stands for `torch.export.ExportedProgram`, so that PyTorch need not be installed."""

    @property
    def graph_signature(self) -> Any: ...


class Choices(NamedTuple):
    """The arguments of `braze.compile` that shape a model as it is read."""

    bounds: dict[bytes, tuple[int, int]]
    grad: Sequence[str]
    constants: Mapping[str, ArrayLike]
    outputs: Sequence[str]
    override: Sequence[str]


def is_exported(model: object) -> bool:
    """Whether `model` is an ExportedProgram, or the path of a .pt2 file."""
    if isinstance(model, str | os.PathLike):
        return Path(model).suffix.lower() == ".pt2"
    return hasattr(type(model), "graph_signature")


@contextmanager
def _naming(file: Path | None) -> Iterator[None]:
    try:
        yield
    except Error as error:
        if file is None:
            raise
        raise Error(f"{file}: {error}") from error


def read(source: Any, choices: Choices) -> Model:
    """Errors name the file, if `source` is one."""
    file = Path(source) if isinstance(source, str | os.PathLike) else None
    with _naming(file):
        if file is not None and not os.path.isfile(file):  # noqa: PTH113 - It never raises.
            raise Error("cannot open: there is no such file")
        try:
            from braze._torch.export.archive import load_program
            from braze._torch.export.model import build_model
        except (ImportError, OSError) as error:
            raise Error(
                f"reading a torch.export file needs PyTorch 2.10 or later: {error}"
            ) from error
        return build_model(source if file is None else load_program(file), choices)
