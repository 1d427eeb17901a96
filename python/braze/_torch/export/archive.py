"""Reads a .pt2 file.

`torch.export.load` runs any pickle in the file, loads any native code in it, and needs the classes
of the model's inputs and outputs. Compiling needs none of that, so only the graph's JSON goes to
PyTorch's deserialiser.
"""

import io
import json
import operator
import zipfile
import zlib
from pathlib import Path
from typing import Any

import torch
from torch._export.serde import schema, serialize
from torch.export import ExportedProgram

from braze._native import Error
from braze._torch.export.failures import cause_of
from braze._torch.export.names import keys_in

_ARCHIVE_VERSION = "0"
_SAVE_AGAIN = f"save it again with PyTorch {torch.__version__}"


class _Archive:
    """The zip file's entries, without the folder that holds them all. Each read checks a CRC."""

    def __init__(self, file: zipfile.ZipFile) -> None:
        self._file = file
        self.entries = {name.partition("/")[2] or name: name for name in file.namelist()}
        self._storages: dict[str, torch.Tensor] = {}

    def read(self, entry: str) -> bytes:
        if entry not in self.entries:
            raise Error(f"the file is damaged: it lacks '{entry}'")
        return self._file.read(self.entries[entry])

    def tensors(self, folder: str, table: str) -> dict[str, torch.Tensor]:
        """The tensors that the entry `table` lists, in the host's memory."""
        if folder + table not in self.entries:
            raise Error(f"its weights are missing, or in an older PyTorch's format: {_SAVE_AGAIN}")
        return {
            name: (self._unpickled if item["use_pickle"] else self._raw)(folder, name, item)
            for name, item in json.loads(self.read(folder + table))["config"].items()
        }

    def _raw(self, folder: str, name: str, item: dict[str, Any]) -> torch.Tensor:
        entry, meta = folder + item["path_name"], item["tensor_meta"]
        dtype = serialize.deserialize_scalar_type(meta["dtype"])
        sizes, strides = ([x["as_int"] for x in meta[key]] for key in ("sizes", "strides"))
        if 0 in sizes:
            return torch.empty(sizes, dtype=dtype)
        if entry not in self._storages:
            if not (data := bytearray(self.read(entry))):
                raise Error(f"the file holds no data for '{name}'")
            self._storages[entry] = torch.frombuffer(data, dtype=torch.uint8)
        storage = self._storages[entry].view(dtype)
        x = storage.as_strided(sizes, strides, meta["storage_offset"]["as_int"])
        return torch.nn.Parameter(x, requires_grad=False) if item["is_param"] else x

    def _unpickled(self, folder: str, name: str, item: dict[str, Any]) -> torch.Tensor:
        data = io.BytesIO(self.read(folder + item["path_name"]))
        refusal = (
            f"'{name}' is a pickled object that is not a plain tensor, so braze will not load it"
        )
        try:
            x = torch.load(data, map_location="cpu", weights_only=True)
        except Exception as error:
            raise Error(refusal) from error
        if not isinstance(x, torch.Tensor):
            raise Error(refusal)
        return x


def _model_name(archive: _Archive) -> str:
    if "serialized_exported_program.json" in archive.entries:
        raise Error(f"it is in the format of an older PyTorch: {_SAVE_AGAIN}")
    if "archive_format" not in archive.entries or archive.read("archive_format") != b"pt2":
        raise Error("this is a zip file, but torch.export.save did not write it")
    if (version := archive.read("archive_version").decode()) != _ARCHIVE_VERSION:
        raise Error(f"its archive has version {version}, not {_ARCHIVE_VERSION}: {_SAVE_AGAIN}")
    if "byteorder" in archive.entries and archive.read("byteorder") != b"little":
        raise Error("its weights are big-endian")
    names = [Path(entry).stem for entry in archive.entries if entry.startswith("models/")]
    if not names:
        raise Error("it holds no exported program, as is so for a package from AOTInductor")
    if len(names) > 1 and "model" not in names:
        raise Error(f"it holds several programs, and none is called 'model': {', '.join(names)}")
    return "model" if "model" in names else names[0]


def _adapted(item: dict[str, Any]) -> dict[str, Any]:
    """Moves a device to the host, which the deserialiser is sure to have, and checks a node."""
    if item.keys() == {"type", "index"}:
        return {"type": "cpu", "index": None}
    target = item.get("target")
    if isinstance(target, str) and target.startswith("torch.ops."):
        try:
            operator.attrgetter(name := target.removeprefix("torch.ops."))(torch.ops)
        except AttributeError:
            node = item.get("name") or "without a name"
            raise Error(f"{name} '{node}': neither braze nor PyTorch has this operator") from None
    return item


def _plain_nest(spec: dict[str, Any], fields: dict[str, Any]) -> dict[str, Any]:
    """A saved TreeSpec, with a dict or a tuple in place of each container's own class."""
    if spec["type"] is None:
        return spec
    children = [_plain_nest(child, fields) for child in spec["children_spec"]]
    context = spec["context"]
    if spec["type"] == "collections.namedtuple":
        context = fields.get(context, {}).get("field_names")
    elif isinstance(context, str) and context.startswith("["):
        context = json.loads(context)
    keys = keys_in(context, len(children))
    kind = "builtins.tuple" if keys is None else "builtins.dict"
    return {"type": kind, "context": json.dumps(keys), "children_spec": children}


def _simplify_signatures(module: dict[str, Any]) -> None:
    whole, *parts = module["module_call_graph"]
    for part in parts:
        part["signature"] = None
    for key in ("in_spec", "out_spec"):
        protocol, spec = json.loads(whole["signature"][key])
        plain = _plain_nest(spec, module.get("treespec_namedtuple_fields", {}))
        whole["signature"][key] = json.dumps([protocol, plain])


def _program_in(archive: _Archive) -> ExportedProgram:
    name = _model_name(archive)
    text = archive.read(f"models/{name}.json")
    saved = json.loads(text)
    saver = saved.get("torch_version", "of an unknown version")
    origin = f"PyTorch {saver} saved it, and this is PyTorch {torch.__version__}"
    if (major := saved["schema_version"]["major"]) != schema.SCHEMA_VERSION[0]:
        raise Error(f"its schema has version {major}, not {schema.SCHEMA_VERSION[0]}: {origin}")
    weights = archive.tensors("data/weights/", f"{name}_weights_config.json")
    constants = archive.tensors("data/constants/", f"{name}_constants_config.json")
    try:
        saved = json.loads(text, object_hook=_adapted)
        _simplify_signatures(saved["graph_module"])
        program = serialize._dict_to_dataclass(schema.ExportedProgram, saved)
        return serialize.ExportedProgramDeserializer().deserialize(program, weights, constants)
    except Exception as error:
        cause = (
            str(error) if isinstance(error, Error) else f"cannot read its graph: {cause_of(error)}"
        )
        raise Error(cause if saver == torch.__version__ else f"{cause}; {origin}") from error


def load_program(file: Path) -> ExportedProgram:
    """Errors give the cause alone."""
    try:
        with zipfile.ZipFile(file) as opened:
            return _program_in(_Archive(opened))
    except (Error, MemoryError):
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise Error(f"the file is damaged, truncated or not from torch.export: {error}") from error
    except PermissionError as error:
        raise Error(f"cannot open: {error.strerror}") from error
    except Exception as error:
        raise Error(f"the file is damaged: {cause_of(error)}") from error
