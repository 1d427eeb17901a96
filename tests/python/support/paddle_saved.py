"""Saving a Paddle layer, and comparing what braze makes of the files with the layer itself."""

import copy
import json
from pathlib import Path

import paddle
from comparison import assert_close


def save(layer, specs, folder: Path) -> Path:
    """Returns the program's path. Tracing changes a layer, so a copy is what is saved."""
    traced = paddle.jit.to_static(copy.deepcopy(layer), input_spec=specs, full_graph=True)
    paddle.jit.save(traced, str(folder / "model"))
    return folder / "model.json"


def write_trace(layer, specs, folder: Path) -> Path:
    """The program of a layer with no parameters, as it is traced. Saving would put it in
    evaluation mode, and prune its in-place operations."""
    traced = paddle.jit.to_static(layer, input_spec=specs, full_graph=True).forward.concrete_program
    program, outputs = traced.main_program, paddle.utils.flatten(traced.outputs)
    paddle.base.libpaddle.pir.append_shadow_outputs(program, outputs, program.num_ops(), "y")
    paddle.base.core.serialize_pir_program(program, str(folder / "model.json"))
    return folder / "model.json"


def operations(program: dict) -> list[dict]:
    return program["program"]["regions"][0]["blocks"][0]["ops"]


def edit(path: Path, operator: str, **attributes) -> Path:
    """Gives new values to attributes of each operation of one operator."""
    program = json.loads(path.read_text())
    for operation in operations(program):
        if operation["#"] == f"1.{operator}":
            for attribute in operation["A"]:
                if attribute["N"] in attributes:
                    attribute["AT"]["D"] = attributes[attribute["N"]]
    path.write_text(json.dumps(program))
    return path


def assert_matches(executable, layer, arrays, tolerance=1e-5):
    """Outputs must have eager Paddle's dtypes, shapes and values."""
    with paddle.no_grad():
        expected = paddle.utils.flatten(layer(*map(paddle.to_tensor, arrays)))
    names = [spec.name for spec in executable.inputs]
    outputs = executable.run(dict(zip(names, arrays, strict=True)))
    for (name, actual), tensor in zip(outputs.items(), expected, strict=True):
        assert_close(actual, tensor.numpy(), relative=tolerance, absolute=tolerance, note=name)
