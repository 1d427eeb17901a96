"""braze behind ONNX's standard backend interface. Only this module needs the `onnx` package.

>>> outputs = braze.onnx_backend.prepare(model).run([x])
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

import braze
from braze import _compiler
from braze._specialiser import Specialiser
from braze._stored_onnx import StoredOnnx

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]


def _narrow_dtypes(ports: Iterable[onnx.ValueInfoProto]) -> dict[str, np.dtype[Any]]:
    """The dtypes of the ports that braze has as uint8, such as int4 and float8_e5m2."""
    types = {port.name: port.type.tensor_type.elem_type for port in ports}
    narrow = range(onnx.TensorProto.FLOAT8E4M3FN, onnx.TensorProto.INT2 + 1)
    return {
        name: onnx.helper.tensor_dtype_to_np_dtype(t) for name, t in types.items() if t in narrow
    }


class _PreparedModel(base.BackendRep):
    """A model that is compiled when it is prepared, unless that needs its inputs' values."""

    def __init__(self, model: onnx.ModelProto) -> None:
        stored = StoredOnnx(model.SerializeToString())
        self._inputs = list(stored.inputs)
        self._narrow = _narrow_dtypes([*model.graph.input, *model.graph.output])
        self._outputs = [port.name for port in stored.outputs]
        self._result = base.namedtupledict("Outputs", self._outputs)
        self._specialiser = Specialiser(stored, _compiler.options("native"), {})

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes arrays by name or in the graph's order. Outputs are indexed in either way too."""
        feed = {name: self._as_port(name, x) for name, x in self._by_name(inputs).items()}
        outputs = self._specialiser.run(feed)
        return self._result(*(self._from_port(name, outputs[name]) for name in self._outputs))

    def _as_port(self, name: str, x: Any) -> Any:
        array = np.asarray(x)
        if (dtype := self._narrow.get(name)) is None:
            return array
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
