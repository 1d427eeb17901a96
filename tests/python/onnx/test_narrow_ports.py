"""Inputs and outputs of the types of fewer than 16 bits, compared with ml_dtypes."""

from typing import Any

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx_nodes import from_text, node, real

import braze
from braze import onnx_backend

FLOATS = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float4_e2m1fn"]
INTEGERS = ["int4", "uint4", "int2", "uint2"]
E8M0 = "float8_e8m0fnu"


def dtype_of(name: str) -> np.dtype[Any]:
    return np.dtype(getattr(ml_dtypes, name))


def cast(x: np.ndarray, to: Any, **attributes: Any) -> np.ndarray:
    """Through the backend, on a named size."""
    number = helper.np_dtype_to_tensor_dtype(np.dtype(to))
    model = node("Cast", real("N", dtype=x.dtype), opset=25, to=number, **attributes).model
    model.graph.output[0].type.tensor_type.elem_type = number
    return onnx_backend.run_model(model, [x])[0]


def assert_same_codes(got: np.ndarray, want: np.ndarray) -> None:
    assert got.dtype == want.dtype
    is_nan = np.isnan(want.astype(np.float32))
    np.testing.assert_array_equal(np.isnan(got.astype(np.float32)), is_nan)
    np.testing.assert_array_equal(got[~is_nan].view(np.uint8), want[~is_nan].view(np.uint8))


def every_code(name: str) -> np.ndarray:
    bits = (ml_dtypes.finfo if "float" in name else ml_dtypes.iinfo)(dtype_of(name)).bits
    return np.arange(2**bits).astype(np.uint8).view(dtype_of(name))


@pytest.mark.parametrize("name", [*FLOATS, *INTEGERS, E8M0])
def test_every_code_is_read_and_written(name: str) -> None:
    codes = every_code(name)
    values = cast(codes, np.float32)
    np.testing.assert_array_equal(values, codes.astype(np.float32))
    assert_same_codes(cast(values, codes.dtype, saturate=0), codes)


@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize("name", FLOATS)
def test_every_float16_rounds_to_the_nearest_code(name: str, saturate: int) -> None:
    x = np.arange(2**16).astype(np.uint16).view(np.float16)
    x = np.append(x[~np.isnan(x)], np.float16("nan"))
    dtype = dtype_of(name)
    want = numpy_helper.saturate_cast(x.astype(np.float32), dtype) if saturate else x.astype(dtype)
    assert_same_codes(cast(x, dtype, saturate=saturate), want)


def test_a_float64_rounds_once() -> None:
    got = cast(np.float64([1.0625, 1.0625 + 1e-12, 2 - 1e-12]), dtype_of("float8_e4m3fn"))
    assert got.astype(np.float32).tolist() == [1, 1.125, 2]


@pytest.mark.parametrize("name", INTEGERS)
def test_integers_wrap_and_floats_truncate(name: str) -> None:
    whole = np.arange(-300, 300) + 2**40
    assert_same_codes(cast(whole, dtype_of(name)), whole.astype(dtype_of(name)))
    values = every_code(name).astype(np.float32)
    assert_same_codes(cast(values + np.sign(values) * 0.75, dtype_of(name)), every_code(name))


@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
def test_an_exponent_rounds_as_its_mode_says(mode: str) -> None:
    x = np.outer(2.0 ** np.arange(-127, 127), [1, 1.001, 1.499, 1.5, 1.999]).astype(np.float32)
    want = numpy_helper.to_float8e8m0(x.ravel(), round_mode=mode)
    assert_same_codes(cast(x.ravel(), want.dtype, round_mode=mode), want)


@pytest.mark.parametrize(("saturate", "codes"), [(1, [0, 0, 254, 254, 255]), (0, [255] * 5)])
def test_an_exponent_out_of_range_saturates_or_is_nan(saturate: int, codes: list[int]) -> None:
    x = np.float32([0, 1e-44, 3e38, np.inf, np.nan])
    assert cast(x, dtype_of(E8M0), saturate=saturate).view(np.uint8).tolist() == codes


def test_a_port_is_uint8_whose_spare_bits_are_ignored_and_cleared() -> None:
    model = from_text(
        "(int4[M, N] x) => (int4[N, M] t, float[M, N] y)",
        "t = Transpose(x)\n half = Constant<value_float = 0.5>()\n y = DequantizeLinear(x, half)",
        opset=25,
    )
    results = braze.compile(model).run({"x": np.uint8([[0xFF, 0x0F, 0x77, 0x08]])})
    np.testing.assert_array_equal(results["t"], np.uint8([[15], [15], [7], [8]]), strict=True)
    assert results["y"].tolist() == [[-0.5, -0.5, 3.5, -4]]


def test_a_lone_node_gives_its_narrow_type() -> None:
    quantize = helper.make_node("QuantizeLinear", ["x", "s", "z"], ["y"])
    inputs = [np.float32([-9, 1, 3]), np.float32(0.5), np.array(1, ml_dtypes.int4)]
    (y,) = onnx_backend.run_node(quantize, inputs)
    assert_same_codes(y, np.array([-8, 3, 7], ml_dtypes.int4))


def test_the_backend_refuses_another_type_of_one_byte() -> None:
    model = node("Cast", real(2, dtype=ml_dtypes.int4), to=onnx.TensorProto.FLOAT).model
    with pytest.raises(braze.Error, match="input 'x0': expected int4, got uint4"):
        onnx_backend.run_model(model, [np.zeros(2, ml_dtypes.uint4)])


def test_arithmetic_on_a_narrow_input_is_refused() -> None:
    with pytest.raises(braze.Error, match=r"Abs 'node': .* float8e5m2 is not supported"):
        braze.compile(node("Abs", real(2, dtype=ml_dtypes.float8_e5m2)).model)
