"""An ONNX model that may have to be compiled again later, and what it declares."""

import contextlib
import os
import weakref
from pathlib import Path
from typing import NamedTuple, TypeAlias

from braze._native import Error, SavedModel

# Each of ONNX's element types that braze has: its name there, its number, and its dtype.
ELEMENT_TYPES = (
    ("float", 1, "float32"),
    ("uint8", 2, "uint8"),
    ("int8", 3, "int8"),
    ("uint16", 4, "uint16"),
    ("int16", 5, "int16"),
    ("int32", 6, "int32"),
    ("int64", 7, "int64"),
    ("bool", 9, "bool"),
    ("float16", 10, "float16"),
    ("double", 11, "float64"),
    ("uint32", 12, "uint32"),
    ("uint64", 13, "uint64"),
    ("bfloat16", 16, "bfloat16"),
)
ONNX_DTYPES = {name: dtype for name, _, dtype in ELEMENT_TYPES}

Axis: TypeAlias = int | str | None
"""A size, the name of one, or nothing."""


class Port(NamedTuple):
    name: str
    element_type: str | None
    """As ONNX spells it, such as "float". None for what is not a tensor."""
    shape: tuple[Axis, ...] | None


class ModelMetadata(NamedTuple):
    """What a model says of itself, under onnxruntime's names."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class StoredOnnx:
    """Keeps a file open and not in memory, so that it stays readable if it is deleted."""

    def __init__(self, model: Path | bytes) -> None:
        self._model = model
        self._unused = [self._read(model)]
        if isinstance(model, Path):
            self._model = model.absolute()
            self._file = os.open(model, os.O_PATH | os.O_CLOEXEC)
            weakref.finalize(self, os.close, self._file)
            self._link = f"/proc/self/fd/{self._file}"
            self._status = os.fstat(self._file)

        declared = self._unused[0].declarations()
        self.metadata = ModelMetadata(*declared["metadata"])
        self.ir_version: int = declared["ir_version"]
        self.initializers: frozenset[str] = frozenset(declared["initializers"])
        self.outputs = [Port(*port) for port in declared["outputs"]]
        ports = {port[0]: Port(*port) for port in declared["inputs"]}
        self.inputs = {name: port for name, port in ports.items() if name not in self.initializers}
        self.defaults = {name: port for name, port in ports.items() if name in self.initializers}
        """The inputs that a run may leave out."""

    def read(self) -> SavedModel:
        """The model as it was at first. Raises `Error` if its file has been rewritten."""
        with contextlib.suppress(IndexError):
            return self._unused.pop()
        if isinstance(self._model, bytes):
            return self._read(self._model)
        if os.fstat(self._file).st_mtime_ns != self._status.st_mtime_ns:
            raise Error(f"{self._model}: the file has changed, and these inputs need it again")
        # External data is found only beside the file's own path.
        is_in_place = self._model.exists() and os.path.samestat(self._model.stat(), self._status)
        return self._read(self._model if is_in_place else Path(self._link))

    def in_users_words(self, error: Error) -> Error:
        """`error`, with the model's own path for the one that a deleted file is read by."""
        if isinstance(self._model, Path) and str(error).startswith(self._link):
            return type(error)(f"{self._model} (deleted){str(error).removeprefix(self._link)}")
        return error

    @staticmethod
    def _read(model: Path | bytes) -> SavedModel:
        if isinstance(model, bytes):
            return SavedModel.from_bytes(model)
        return SavedModel.from_file(model, True)
