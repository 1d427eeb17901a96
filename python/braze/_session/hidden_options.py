"""The settings that onnxruntime's options take, but have no way to give back.

They replace weights and fix sizes, so to ignore them would give wrong results. onnxruntime itself
reveals them, when it opens a model that has only the names of the real one's weights and axes.
"""

import contextlib
import functools
import importlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from braze._compiler import encode
from braze._native import Error
from braze._stored_onnx import StoredOnnx

_INT8 = 3


def fixed_sizes(options: Any, model: StoredOnnx) -> dict[str, int]:
    """The sizes that `options` give to named axes. Raises `Error` if they replace any weight."""
    ports = model.inputs.values()
    names = sorted({axis for port in ports for axis in port.shape or () if isinstance(axis, str)})
    weights = sorted(name for name in model.initializers if name)
    if not names and not weights:
        return {}
    axes_input = max(weights, key=len, default="") + "."
    try:
        with _leaving_no_files(options):
            probe = _their_session(_probe(axes_input, names, weights), options)
    except Exception as error:
        raise Error(
            f"the SessionOptions have a setting that braze lacks, such as "
            f"add_external_initializers: {error}"
        ) from None
    ports = probe.get_inputs()
    sizes = {name: port.shape[0] for name, port in zip(names, ports, strict=True)}
    feed = {p.name: np.zeros(p.shape[0] if isinstance(p.shape[0], int) else 0, "b") for p in ports}
    for name, value in zip(weights, probe.run(weights, feed) if weights else (), strict=True):
        if value.size:
            raise Error(
                f"add_initializer is not supported, and the SessionOptions replace '{name}'"
            )
    return {name: size for name, size in sizes.items() if isinstance(size, int)}


def refuse_adapters(run_options: Any) -> None:
    """Raises `Error` if onnxruntime's `RunOptions` have an active LoRA adapter."""
    try:
        _session_with_no_inputs().run(None, {}, run_options)
    except Exception as error:
        raise Error(
            f"add_active_adapter is not supported: feed the adapter's weights as inputs ({error})"
        ) from None


@functools.cache
def _session_with_no_inputs() -> Any:
    options = importlib.import_module("onnxruntime").SessionOptions()
    options.intra_op_num_threads = 1
    return _their_session(_probe("", [], ["."]), options)


def _their_session(model: bytes, options: Any) -> Any:
    """A program may have put our class in place of `onnxruntime.InferenceSession`."""
    theirs = importlib.import_module("onnxruntime.capi.onnxruntime_inference_collection")
    return theirs.InferenceSession(model, options, ["CPUExecutionProvider"])


@contextlib.contextmanager
def _leaving_no_files(options: Any) -> Iterator[None]:
    before = options.optimized_model_filepath, options.enable_profiling
    options.optimized_model_filepath, options.enable_profiling = "", False
    try:
        yield
    finally:
        options.optimized_model_filepath, options.enable_profiling = before


def _probe(prefix: str, axes: list[str], weights: list[str]) -> bytes:
    """A model with no nodes. Its outputs are a vector for each axis, and empty `weights`."""

    def port(name: str, axis: str) -> bytes:
        shape = _field(2, _field(1, _field(2, axis) if axis else b""))
        return _field(1, name) + _field(2, _field(1, _field(1, _INT8) + shape))

    vectors = [port(f"{prefix}{i}", axis) for i, axis in enumerate(axes)]
    graph = [_field(2, "probe"), *(_field(11, v) + _field(12, v) for v in vectors)]
    for name in weights:
        empty = _field(1, 0) + _field(2, _INT8) + _field(8, name)
        graph += [_field(5, empty), _field(12, port(name, ""))]
    return _field(1, 7) + _field(7, b"".join(graph)) + _field(8, _field(2, 13))


def _field(number: int, value: int | str | bytes) -> bytes:
    """One field of a message of onnx.proto."""
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    contents = encode(value) if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(contents)) + contents


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + _varint(number >> 7)
