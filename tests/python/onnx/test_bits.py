"""BitCast, Pack, Unpack and DequantizePacked."""

from typing import Any

import ml_dtypes
import numpy as np
import pytest
from graphs import graph, normal
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator
from onnx_nodes import Case, from_text, node, real, whole

import braze


def bit_cast(x: np.ndarray, dtype: Any) -> np.ndarray:
    to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    model = node("BitCast", real("N", dtype=x.dtype), opset=26, to=to).model
    return braze.compile(model).run({"x0": x})["y0"]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_a_float_and_its_bits_turn_into_each_other(dtype: Any) -> None:
    size = np.dtype(dtype).itemsize
    bits = np.random.default_rng(0).integers(0, 256, (2**17, size), np.uint8)
    # Every sign and exponent, with a random fraction and with one whose low bytes are zero.
    bits[:, -2:] = np.arange(2**17).astype(np.uint16).view(np.uint8).reshape(-1, 2)
    bits[: 2**16, :-2] = 0
    bits = bits.ravel().view(f"u{size}")
    with np.errstate(invalid="ignore"):
        is_nan = np.isnan(bits.view(dtype))
    floats = bit_cast(bits, dtype)
    np.testing.assert_array_equal(np.isnan(floats), is_nan)
    np.testing.assert_array_equal(floats.view(bits.dtype)[~is_nan], bits[~is_nan])
    np.testing.assert_array_equal(bit_cast(floats, bits.dtype), floats.view(bits.dtype))


def test_a_computed_half_is_rounded_before_its_bits_are_read() -> None:
    model = graph("float16[N] x", "z = Mul(x, x)\n y = BitCast<to = 4>(z)", opset=26)
    x = normal(999, dtype=np.float16)
    np.testing.assert_array_equal(braze.compile(model).run({"x": x})["y"], (x * x).view(np.uint16))


def test_narrow_types_have_bits_too() -> None:
    body = f"""four = BitCast<to = {TensorProto.FLOAT4E2M1}>(x)
               y = Cast<to = {TensorProto.FLOAT}>(four)
               eight = Cast<to = {TensorProto.FLOAT8E5M2}>(y)
               z = BitCast<to = {TensorProto.INT8}>(eight)"""
    model = from_text("(int4[N] x) => (float[N] y, int8[N] z)", body, opset=26)
    codes = np.arange(16, dtype=np.uint8)
    y, z = braze.compile(model).run({"x": codes}).values()
    np.testing.assert_array_equal(y, codes.view(ml_dtypes.float4_e2m1fn).astype(np.float32))
    np.testing.assert_array_equal(z, y.astype(ml_dtypes.float8_e5m2).view(np.int8))


@pytest.mark.parametrize("word", [TensorProto.UINT8, TensorProto.UINT32])
@pytest.mark.parametrize(
    "packing",
    [
        *({"bits": bits} for bits in (1, 3, 4, 7, 8)),
        *({"radix": r, "group_size": g} for r, g in [(3, 5), (5, 6), (256, 4), (200, 8)]),
    ],
    ids=str,
)
def test_packs_and_unpacks_rows_of_any_length(packing: dict[str, int], word: int) -> None:
    axis = 0 if packing.get("bits") == 3 else 1
    codes = whole("M", "N", dtype=np.uint8)
    pack = node("Pack", codes, opset=29, axis=axis, output_type=word, **packing).model
    given = ", ".join(f"{name} = {value}" for name, value in packing.items())
    unpack = graph(
        f"{TensorProto.DataType.Name(word).lower()}[P, Q] words, uint8[M, N] like",
        f"""sizes = Shape(like)
            count = Gather(sizes, axis)
            y = Unpack<{given}, axis = {axis}>(words, count)""",
        opset=29,
        axis=axis,
    )
    packer, unpacker = braze.compile(pack), braze.compile(unpack)
    radix = packing.get("radix") or 2 ** packing["bits"]
    for shape in [(1, 1), (3, 0), (9, 64), (2, 301)]:
        x = np.random.default_rng(0).integers(0, radix, shape, np.uint8)
        (words,) = ReferenceEvaluator(pack).run(None, {"x0": x})
        np.testing.assert_array_equal(packer.run({"x0": x})["y0"], words, strict=True)
        np.testing.assert_array_equal(
            unpacker.run({"words": words, "like": x})["y"], x, strict=True
        )


# The elements and the bytes of a block.
FORMATS = {
    **{"q1_0": (128, 18), "q2_0": (64, 18), "q4_0": (32, 18), "q4_1": (32, 20), "q5_0": (32, 22)},
    **{"q5_1": (32, 24), "q8_0": (32, 34), "q8_1": (32, 36), "q2_k": (256, 84), "q3_k": (256, 110)},
    **{"q4_k": (256, 144), "q5_k": (256, 176), "q6_k": (256, 210), "q8_k": (256, 292)},
    **{"iq4_nl": (32, 18), "iq4_xs": (256, 136), "tq1_0": (256, 54), "tq2_0": (256, 66)},
    **{"mxfp4": (32, 17), "nvfp4": (64, 36)},
}


def dequantize(data: Any, name: str, shape: list[int], **attributes: Any) -> Case:
    return node("DequantizePacked", data, opset=29, format=name, shape=shape, **attributes)


@pytest.mark.parametrize("name", FORMATS)
def test_decodes_any_bytes_as_the_specification_does(name: str) -> None:
    elements, size = FORMATS[name]
    model = dequantize(whole("N", dtype=np.uint8), f"gguf:{name}", [101, 3 * elements]).model
    feed = {"x0": np.random.default_rng(0).integers(0, 256, 303 * size, np.uint8)}
    with np.errstate(all="ignore"):
        (want,) = ReferenceEvaluator(model).run(None, feed)
    np.testing.assert_array_equal(braze.compile(model).run(feed)["y0"], want, strict=True)


BYTES = whole(18, dtype=np.uint8)


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (node("BitCast", real(2), to=TensorProto.INT16), "cannot read elements of 32 bits as"),
        (node("BitCast", BYTES, to=TensorProto.INT4), "cannot read elements of 8 bits as"),
        (node("Pack", BYTES), "it needs either 'bits', or 'radix' and 'group_size'"),
        (node("Pack", BYTES, bits=2, radix=4), "it needs either 'bits', or"),
        (node("Pack", BYTES, radix=3), "attribute 'group_size' is missing"),
        (node("Pack", BYTES, bits=9), "attribute 'bits' must be from 1 to 8, not 9"),
        (node("Pack", BYTES, radix=1, group_size=2), "the radix must be from 2 to 256, not 1"),
        (node("Pack", BYTES, radix=3, group_size=0), "a group must have at least 1 code"),
        (node("Pack", BYTES, radix=2, group_size=2**60), ".* do not fit in an int64"),
        (node("Pack", BYTES, bits=2, output_type=TensorProto.INT8), "packed words must be uint8"),
        (node("Pack", real(4), bits=2), "codes must be uint8, not float32"),
        (node("Pack", np.uint8(1), bits=2), "axis -1 is out of range for rank 0"),
        (node("Unpack", BYTES, np.int64(20), bits=4), "20 codes take 10 words, not 18"),
        (node("Unpack", BYTES, np.int64(-1), bits=4), "input 1 must be at least 0, not -1"),
        (dequantize(BYTES, "gguf:iq2_xs", [256]), "the format 'gguf:iq2_xs' is not supported"),
        (dequantize(BYTES, "gguf:q4_0", [2, 16]), "the shape .* rows of blocks of 32"),
        (dequantize(BYTES, "gguf:q4_0", [2, 32]), r"the packed data must have the shape \[36\]"),
        (dequantize(BYTES, "gguf:q4_0", [2**62, 64]), "size arithmetic overflows"),
        (dequantize(BYTES, "gguf:q4_0", [32], output_dtype=6), "it gives floats, not int32"),
    ],
)
def test_a_refusal_names_the_node_and_the_cause(case: Case, cause: str) -> None:
    with pytest.raises(braze.Error, match=f"{case.model.graph.name} 'node': {cause}"):
        braze.compile(case.model)
