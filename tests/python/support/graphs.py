"""Small ONNX graphs written as text, and their comparison with a reference at several sizes."""

import numpy as np
import onnx
from comparison import assert_close
from onnx import helper, numpy_helper

import braze


def normal(*shape, scale=1.0, dtype=np.float32):
    """The same numbers for the same shape."""
    return (np.random.default_rng(shape).standard_normal(shape) * scale).astype(dtype)


def graph(inputs, body, outputs="y", opset=21, **constants):
    """A constant that is a Python float becomes float32, and one of Python ints becomes int64."""
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}]> graph ({inputs}) => () {{ {body} }}'
    )
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs.split())
    for name, value in constants.items():
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model


def random_feed(model, sizes):
    """Floats are normal, and three booleans in four are true."""
    random, feed = np.random.default_rng(0), {}
    for declared in model.graph.input:
        tensor = declared.type.tensor_type
        shape = [
            sizes[dim.dim_param] if dim.dim_param else dim.dim_value for dim in tensor.shape.dim
        ]
        dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        values = random.standard_normal(shape)
        feed[declared.name] = values > -0.67 if dtype == np.bool_ else values.astype(dtype)
    return feed


def check(model, reference, all_sizes, tolerance=1e-5, edit=None):
    """Compiles once. `reference` takes the inputs by name, after `edit` has changed them.

    `tolerance` is a share of the largest expected value.
    Returns the kinds of the kernels, such as "dot".
    """
    executable = braze.compile(model)
    for sizes in all_sizes:
        feed = random_feed(model, sizes)
        if edit:
            edit(**feed)
        expected = reference(**feed)
        expected = expected if isinstance(expected, tuple | list) else [expected]
        for (name, got), want in zip(executable.run(feed).items(), expected, strict=True):
            note = f"{name} at {sizes}"
            assert_close(got, want, of_largest=tolerance, same_dtype=False, note=note)
    return [kernel.name.rstrip("0123456789") for kernel in executable.kernels]
