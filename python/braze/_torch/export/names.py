"""Names a program's inputs and outputs by their paths, as `braze.trace` does, and its sizes."""

from typing import Any

import sympy
import torch
from torch.export import ExportedProgram
from torch.utils._pytree import TreeSpec


def keys_in(context: Any, count: int) -> list[Any] | None:
    """The keys of a container with `count` children, if its pytree `context` gives any."""
    keys = getattr(context, "_fields", context)
    if isinstance(keys, list | tuple) and keys and isinstance(keys[0], list):
        keys = keys[0]  # A dataclass lists the fields that it has, and then those that are None.
    is_named = isinstance(keys, list | tuple) and all(isinstance(key, str | int) for key in keys)
    return list(keys) if is_named and len(keys) == count else None


def _children(spec: TreeSpec) -> list[TreeSpec]:
    return [spec.child(i) for i in range(spec.num_children)]


def _paths(spec: TreeSpec, path: str) -> list[str]:
    if spec.is_leaf():
        return [path]
    keys = keys_in(spec.context, spec.num_children) or range(spec.num_children)
    return [
        leaf
        for key, child in zip(keys, _children(spec), strict=True)
        for leaf in _paths(child, f"{path}.{key}" if path else str(key))
    ]


def input_names(program: ExportedProgram) -> list[str]:
    """A name for each of the user's inputs, including those that export has fixed."""
    signature: Any = program.module_call_graph[0].signature
    positional, by_keyword = _children(signature.in_spec)
    names = signature.forward_arg_names or [f"input.{i}" for i in range(positional.num_children)]
    specs = zip(_children(positional), names, strict=False)
    return [leaf for spec, name in specs for leaf in _paths(spec, name)] + _paths(by_keyword, "")


def output_names(program: ExportedProgram) -> list[str]:
    spec = program.call_spec.out_spec
    has_keys = not spec.is_leaf() and keys_in(spec.context, spec.num_children)
    return _paths(spec, "" if has_keys else "output")


def given_name(size: torch.SymInt, symbol: sympy.Symbol) -> str | None:
    """The name of the `torch.export.Dim` that `symbol`, in `size`, stands for. A file has none."""
    env: Any = size.node.shape_env
    for source in env.var_to_sources.get(symbol, ()):
        text = source.name() if callable(source.name) else source.name
        if (name := env.source_name_to_debug_name.get(text, "")).isidentifier():
            return str(name)
    return None
