"""`InferenceSession`, which takes the place of onnxruntime's."""

import functools
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from braze import _compiler
from braze._executable import TensorSpec
from braze._native import Error
from braze._session import hidden_options, options
from braze._session.binding import IOBinding
from braze._session.errors import also, as_onnxruntime
from braze._session.options import ProviderOptions, Providers, SessionOptions
from braze._session.values import OrtValue, as_array, onnx_type_name
from braze._specialiser import Feed, Specialiser
from braze._stored_onnx import Axis, ModelMetadata, Port, StoredOnnx

# Before this version of the format, every initialiser had to be listed as an input.
_FIRST_IR_WITH_DEFAULTS = 4


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. Each axis of its shape is a size, a name or None."""

    name: str
    type: str
    shape: list[Axis]


class InferenceSession:
    """Compiles an ONNX model, or finds it in the cache, and runs it as onnxruntime's class does.

    Many threads may run one session at once. Each failure is a `braze.Error`, and also has the type
    that onnxruntime would raise.
    """

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: Any = None,
        providers: Providers = None,
        provider_options: ProviderOptions = None,
        **kwargs: Any,
    ) -> None:
        """Of `sess_options`, `intra_op_num_threads` limits this session's runs alone."""
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise also(TypeError)(f"expected a path or bytes, got {type(path_or_bytes).__name__}")
        is_bytes = isinstance(path_or_bytes, bytes)
        # Programs read these two, although onnxruntime calls them private.
        self._model_bytes = path_or_bytes if is_bytes else None
        self._model_path = None if is_bytes else os.fspath(path_or_bytes)
        self._sess_options = sess_options or SessionOptions()
        options.check_session_options(self._sess_options)
        self._threads: int = self._sess_options.intra_op_num_threads

        source = path_or_bytes if isinstance(path_or_bytes, bytes) else Path(path_or_bytes)
        try:
            self._stored = StoredOnnx(source)
        except Error as error:
            is_missing = isinstance(source, Path) and not os.access(source, os.F_OK)
            raise as_onnxruntime("NoSuchFile" if is_missing else "InvalidProtobuf", error) from None
        self._ports = self._stored.inputs | self._stored.defaults
        self._output_names = [port.name for port in self._stored.outputs]
        if isinstance(self._sess_options, SessionOptions):
            self._sizes = dict(self._sess_options._sizes)
        else:
            self._sizes = hidden_options.fixed_sizes(self._sess_options, self._stored)
        self._compile_for(options.choose_provider(providers, provider_options))

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[NDArray[Any]]:
        """The outputs that are named, or all of them. A list takes its input's declared type."""
        return self._run_for(output_names, input_feed, run_options)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[OrtValue]:
        return [
            OrtValue(y) for y in self._run_for(output_names, input_dict_ort_values, run_options)
        ]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[NDArray[Any]], Any, str], None],
        user_data: Any,
        run_options: Any = None,
    ) -> None:
        """Calls `callback(outputs, user_data, error)` from another thread. `error` may be empty."""
        feed = dict(input_feed)

        def run() -> None:
            try:
                outputs = self._run_for(output_names, feed, run_options)
            except Error as error:
                return callback([], user_data, str(error))
            return callback(outputs, user_data, "")

        threading.Thread(target=run).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: Any = None) -> None:
        if not isinstance(iobinding, IOBinding) or iobinding._session is not self:
            raise also(ValueError)("the binding must come from this session's io_binding()")
        try:
            iobinding._run(functools.partial(self._run_on_arrays, run_options=run_options))
        except Error as error:
            raise also(RuntimeError)(str(error)) from None

    def get_inputs(self) -> list[NodeArg]:
        return [self._described(port) for port in self._stored.inputs.values()]

    def get_overridable_initializers(self) -> list[NodeArg]:
        if self._stored.ir_version < _FIRST_IR_WITH_DEFAULTS:
            return []
        return [self._described(port) for port in self._stored.defaults.values()]

    def get_outputs(self) -> list[NodeArg]:
        general = self._specialiser.general
        compiled = {spec.name: spec for spec in general.outputs} if general else {}
        names = {a for p in self._ports.values() for a in p.shape or () if isinstance(a, str)}
        return [
            self._described(_with_inferred(port, compiled.get(port.name), names))
            for port in self._stored.outputs
        ]

    def get_modelmeta(self) -> ModelMetadata:
        return self._stored.metadata

    def get_session_options(self) -> Any:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return list(self._provider.options)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: dict(given) for name, given in self._provider.options.items()}

    def set_providers(
        self, providers: Providers = None, provider_options: ProviderOptions = None
    ) -> None:
        provider = options.choose_provider(providers, provider_options)
        if provider != self._provider:
            self._compile_for(provider)

    def enable_fallback(self) -> None:
        """A run never moves to another provider."""

    def disable_fallback(self) -> None:
        """A run never moves to another provider."""

    def end_profiling(self) -> str:
        """A session writes no profile, so there is no file to name. `braze explain` has timings."""
        return ""

    def _compile_for(self, provider: options.Provider) -> None:
        chosen = _compiler.options(provider.target, provider.allow_tf32)
        try:
            self._specialiser = Specialiser(self._stored, chosen, self._sizes)
        except Error as error:
            raise as_onnxruntime("Fail", error) from None
        self._provider = provider

    def _described(self, port: Port) -> NodeArg:
        shape = [self._sizes.get(a, a) if isinstance(a, str) else a for a in port.shape or ()]
        return NodeArg(port.name, f"tensor({port.element_type})", shape)

    def _run_for(
        self, names: Sequence[str] | None, feed: Mapping[str, Any], run_options: Any
    ) -> list[NDArray[Any]]:
        for value in feed.values():
            if type(value) is not np.ndarray:
                feed = self._as_arrays(feed)
                break
        try:
            results = self._run_on_arrays(feed, None, run_options)
        except Error as error:
            if not self._stored.inputs.keys() <= feed.keys():
                raise also(ValueError)(str(error)) from None
            kind = "Fail" if run_options and run_options.terminate else "InvalidArgument"
            raise as_onnxruntime(kind, error) from None
        if isinstance(names, str):
            raise also(TypeError)(f"output_names must be a list of names, not {names!r}")
        try:
            return [results[name] for name in names or self._output_names]
        except KeyError as name:
            raise as_onnxruntime("InvalidArgument", f"unknown output {name}") from None

    def _as_arrays(self, feed: Mapping[str, Any]) -> Feed:
        ports = self._ports
        return {
            name: as_array(name, value, ports[name].element_type if name in ports else "float")
            for name, value in feed.items()
            if value is not None
        }

    def _run_on_arrays(
        self, feed: Feed, out: Feed | None, run_options: Any
    ) -> dict[str, NDArray[Any]]:
        if run_options is None:
            return self._specialiser.run(feed, out, self._threads)

        def check() -> None:
            if run_options.terminate:
                raise Error("the run was stopped, because its RunOptions have terminate set")

        check()
        # An adapter replaces the defaults of inputs.
        if self._stored.defaults and hasattr(run_options, "add_active_adapter"):
            hidden_options.refuse_adapters(run_options)
        return self._specialiser.run(feed, out, self._threads, check)


def _with_inferred(port: Port, spec: TensorSpec | None, input_axes: set[str]) -> Port:
    """An output as it is declared, but with each size that compiling has worked out."""
    if spec is None:
        return port

    def merged(declared: Axis, found: int | str) -> Axis:
        if isinstance(declared, int) or declared in input_axes:
            return declared
        return (
            found
            if isinstance(found, int) or (declared is None and found in input_axes)
            else declared
        )

    declared = port.shape if port.shape and len(port.shape) == len(spec.shape) else None
    shape = tuple(map(merged, declared or (None,) * len(spec.shape), spec.shape))
    is_declared = port.element_type not in (None, "undefined")
    return Port(port.name, port.element_type if is_declared else onnx_type_name(spec.dtype), shape)
