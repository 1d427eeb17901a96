"""braze behind ONNX's standard backend interface. Only this module needs the `onnx` package.

>>> outputs = braze.onnx_backend.prepare(model).run([x])
"""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

import braze

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]

_KEPT_EXECUTABLES = 32

# The name and the serialised TensorProto of each input that is compiled in.
_Constants = tuple[tuple[str, bytes], ...]


def _narrow_dtypes(ports: Iterable[onnx.ValueInfoProto]) -> dict[str, np.dtype[Any]]:
    """The dtypes of the ports that braze has as uint8, such as int4 and float8_e5m2."""
    types = {port.name: port.type.tensor_type.elem_type for port in ports}
    narrow = range(onnx.TensorProto.FLOAT8E4M3FN, onnx.TensorProto.INT2 + 1)
    return {
        name: onnx.helper.tensor_dtype_to_np_dtype(t) for name, t in types.items() if t in narrow
    }


class _PreparedModel(base.BackendRep):
    """A model that is compiled when it is prepared, if that is possible.

    If an input's values have to be known when compiling, as a list of axes has to, or if they
    replace an initialiser, the model is instead compiled at `run`, once for each set of values.
    """

    def __init__(self, model: onnx.ModelProto) -> None:
        self._model = onnx.ModelProto()
        self._model.CopyFrom(model)
        graph = self._model.graph
        weights = {tensor.name for tensor in graph.initializer}
        self._ports = {port.name: port for port in graph.input}
        self._inputs = {name: port for name, port in self._ports.items() if name not in weights}
        self._outputs = [port.name for port in graph.output]
        self._narrow = _narrow_dtypes([*self._inputs.values(), *graph.output])
        self._result = base.namedtupledict("Outputs", self._outputs)
        self._deciding: frozenset[str] = frozenset()
        self._compile = functools.lru_cache(_KEPT_EXECUTABLES)(self._compile_with)
        self._try_compiling(())

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes arrays by name or in the graph's order. Outputs are indexed in either way too."""
        feed = self._by_name(inputs)
        executable = None
        while executable is None:
            fixed = self._deciding | (feed.keys() & self._ports.keys() - self._inputs.keys())
            constants = tuple((name, self._constant(name, feed)) for name in sorted(fixed))
            executable = self._try_compiling(constants)
        compiled_in = dict(constants)
        outputs = executable.run(
            {name: self._as_port(name, x) for name, x in feed.items() if name not in compiled_in}
        )
        return self._result(*(self._from_port(name, outputs[name]) for name in self._outputs))

    def _as_port(self, name: str, x: Any) -> Any:
        if name not in self._narrow:
            return x
        array, dtype = np.asarray(x), self._narrow[name]
        if array.dtype != dtype:
            raise braze.Error(f"input '{name}': expected {dtype.name}, got {array.dtype.name}")
        return array.view(np.uint8)

    def _from_port(self, name: str, y: Any) -> Any:
        return y.view(self._narrow[name]) if name in self._narrow and y.dtype == np.uint8 else y

    def _by_name(self, inputs: Any) -> Mapping[str, Any]:
        if isinstance(inputs, Mapping):
            return inputs
        arrays = inputs if isinstance(inputs, list | tuple) else [inputs]
        if len(arrays) != len(self._inputs):
            raise braze.Error(f"expected {len(self._inputs)} inputs, got {len(arrays)}")
        return dict(zip(self._inputs, arrays, strict=True))

    def _constant(self, name: str, feed: Mapping[str, Any]) -> bytes:
        if name not in feed:
            raise braze.Error(f"input '{name}' is missing")
        array = np.asarray(feed[name])
        dtype = onnx.helper.tensor_dtype_to_np_dtype(self._ports[name].type.tensor_type.elem_type)
        if array.dtype.name != dtype.name:
            raise braze.Error(f"input '{name}': expected {dtype.name}, got {array.dtype.name}")
        return bytes(onnx.numpy_helper.from_array(array.astype(dtype), name).SerializeToString())

    def _try_compiling(self, constants: _Constants) -> braze.Executable | None:
        """Returns None if more inputs must be constants, and adds their names to `_deciding`."""
        try:
            return self._compile(constants)
        except braze.Error as error:
            more = self._inputs_blamed_by(str(error)) - dict(constants).keys()
            if not more:
                raise
            self._deciding |= more
            return None

    def _compile_with(self, constants: _Constants) -> braze.Executable:
        tensors = {name: onnx.TensorProto.FromString(data) for name, data in constants}
        arrays = {name: onnx.numpy_helper.to_array(tensor) for name, tensor in tensors.items()}
        return braze.compile(
            self._model, constants={name: self._as_port(name, x) for name, x in arrays.items()}
        )

    def _inputs_blamed_by(self, refusal: str) -> set[str]:
        """The inputs whose values reach the tensor that `refusal` says decides a shape."""
        nodes = self._model.graph.node
        sources = {name: node for node in nodes for name in node.output}
        operands = {name for node in nodes for name in node.input}
        pending = [name for name in operands if f"input '{name}' decides a shape" in refusal]
        reached = set()
        while pending:
            name = pending.pop()
            if name and name not in reached:
                reached.add(name)
                if name in sources and sources[name].op_type not in ("Shape", "Size"):
                    pending += sources[name].input
        return reached & self._inputs.keys()


def supports_device(device: str) -> bool:
    """Only "CPU" is supported."""
    return device.partition(":")[0] == "CPU"


def prepare(model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> base.BackendRep:
    """Compiles `model` for this machine. ONNX's test runner passes options, which are ignored."""
    if not supports_device(device):
        raise braze.Error(f"device '{device}' is not supported: the ONNX backend runs on 'CPU'")
    return _PreparedModel(model)


def run_model(
    model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any
) -> tuple[Any, ...]:
    """Prepares `model` and runs it once."""
    return prepare(model, device, **kwargs).run(inputs)


def run_node(
    node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
) -> tuple[Any, ...]:
    """Runs one node, in the operator set `opset_version` or else the newest that onnx has.

    `inputs` has an array for each input that the node names: in order, or by name.
    """
    names = [name for name in node.input if name]
    if not isinstance(inputs, Mapping):
        if len(inputs) != len(names):
            raise braze.Error(f"expected {len(names)} inputs, got {len(inputs)}")
        inputs = dict(zip(names, inputs, strict=True))
    feed = {name: np.asarray(x) for name, x in inputs.items()}
    helper = onnx.helper
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feed.items()
    ]
    results = [onnx.ValueInfoProto(name=name) for name in node.output if name]
    opset = helper.make_opsetid("", kwargs.get("opset_version", onnx.defs.onnx_opset_version()))
    graph = helper.make_graph([node], node.op_type, ports, results)
    # Only an output's declared type tells a narrow one from uint8.
    model = onnx.shape_inference.infer_shapes(helper.make_model(graph, opset_imports=[opset]))
    return run_model(model, feed, device)


def is_compatible(model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
    """Whether `prepare` accepts `model`, which it compiles to find out."""
    try:
        prepare(model, device, **kwargs)
    except braze.Error:
        return False
    return True
