"""A tiny model and its input, for the tests of the Python API on the CPU and on a card."""

import re

import numpy as np
import onnx
import pytest

import braze

X = np.arange(24, dtype=np.float32).reshape(6, 4)


def model(graph):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 19]> graph {graph}')


def twice_and_square(dtype="float", shape="[rows, 4]"):
    return model(
        f"({dtype}{shape} x) => ({dtype}{shape} twice, {dtype}{shape} square)"
        "{ twice = Add(x, x) square = Mul(x, x) }"
    )


def refuses(message):
    return pytest.raises(braze.Error, match=re.escape(message))
