"""Every ONNX operator, compiled once and compared with another implementation at several sizes."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import braze

SIZES = [{"B": 2, "M": 3, "N": 5}, {"B": 1, "M": 1, "N": 1}, {"B": 3, "M": 9, "N": 37}]
END = np.iinfo(np.int64).max


@dataclass
class Input:
    """A graph input: random values, with `specials` in its first elements."""

    dtype: type
    shape: tuple
    low: float
    high: float
    specials: tuple = ()

    def sample(self, sizes, rng):
        shape = [sizes.get(size, size) for size in self.shape]
        x = rng.uniform(self.low, self.high, shape)
        x = np.array(x if np.issubdtype(self.dtype, np.floating) else np.floor(x), self.dtype)
        x.flat[: len(self.specials)] = self.specials[: x.size]
        return x


def real(*shape, low=-3, high=3, dtype=np.float32, specials=()):
    return Input(dtype, shape, low, high, specials)


def whole(*shape, low=-9, high=10, dtype=np.int64):
    return Input(dtype, shape, low, high)


def mask(*shape):
    return Input(np.bool_, shape, 0, 2)


def ints(*values):
    return np.array(values, np.int64)


X = real("M", "N")
CUBE = real("B", "M", "N")
POSITIVE = real("M", "N", low=0.1)
EXTREME = real("M", "N", specials=(0, 1e-6, -1e-6, 30, -30, 100, -100))
NOT_FINITE = real("M", "N", specials=(np.nan, np.inf, -np.inf))
IMAGES = real("B", 8, 2, "N")
CHANNELS = real(8, low=0.5)


@dataclass
class Case:
    model: onnx.ModelProto
    inputs: dict


def node(op, *operands, opset=21, outputs=1, domain="", **attributes):
    """A model of one node. An operand is an Input, an array for an initialiser, or None."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(operands)]
    named = dict(zip(names, operands, strict=True))
    inputs = {name: x for name, x in named.items() if isinstance(x, Input)}
    results = [f"y{i}" for i in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, name="node", domain=domain, **attributes)],
        op,
        [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(np.dtype(x.dtype)), x.shape
            )
            for name, x in inputs.items()
        ],
        [onnx.ValueInfoProto(name=name) for name in results],
        [
            numpy_helper.from_array(np.asarray(x), name)
            for name, x in named.items()
            if name and name not in inputs
        ],
    )
    opsets = [helper.make_opsetid("", opset), *([helper.make_opsetid(domain, 1)] if domain else [])]
    return Case(helper.make_model(graph, opset_imports=opsets, ir_version=10), inputs)


def from_text(signature, body, opset=17):
    return onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}]> graph {signature} {{ {body} }}'
    )


def oracle(model):
    """onnxruntime, or the specification's own code for the operator sets that it lags behind."""
    if model.opset_import[0].version > 21:
        return ReferenceEvaluator(model)
    return onnxruntime.InferenceSession(model.SerializeToString())


def assert_same(got, want):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if np.issubdtype(want.dtype, np.floating):
        tolerance = 4e-3 if want.dtype == np.float16 else 2e-5
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_array_equal(got, want)


def compare(model, inputs):
    executable, reference = braze.compile(model), oracle(model)
    rng = np.random.default_rng(0)
    for sizes in SIZES:
        feed = {name: x.sample(sizes, rng) for name, x in inputs.items()}
        results = executable.run(feed).values()
        for got, want in zip(results, reference.run(None, feed), strict=True):
            assert_same(got, np.asarray(want))


def each(ops, *operands, **options):
    return [node(op, *operands, **options) for op in ops.split()]


def attention(*extra, **options):
    """Four query heads that share two heads of keys and values."""
    operands = real("B", 4, "M", 8), real("B", 2, "N", 8), real("B", 2, "N", 6)
    return node("Attention", *operands, *extra, **{"opset": 23} | options)


ELEMENTWISE = [
    *each("Abs Ceil Cos Erf Exp Floor Identity Neg Round Sign Sin Sinh Cosh", X),
    *each("Log Reciprocal Sqrt", POSITIVE),
    *each("Acos Asin Atanh", real("M", "N", low=-1, high=1, specials=(1, -1, 0, 1e-6, 2))),
    *each("Acosh Asinh Atan", real("M", "N", specials=(1, 0, 1e30, -1e30, np.inf, np.nan))),
    *each("GeGLU SwiGLU", X, X, opset=29),
    *each("Celu Elu Gelu HardSigmoid HardSwish LeakyRelu Mish Relu Selu Shrink", EXTREME),
    *each("Sigmoid Softplus Softsign Tanh ThresholdedRelu", EXTREME),
    *each("Celu Elu HardSigmoid LeakyRelu Selu ThresholdedRelu", X, alpha=0.7),
    *each("Expm1 Log1p", real("M", "N", low=-0.9), opset=29),
    *each("IsInf IsNaN", NOT_FINITE),
    *each("Add Sub Mul Div Max Min PRelu", CUBE, real("N", low=0.5)),
    *each("Add Sub Mul Div Max Min Mod", whole("M", "N"), whole("M", 1, low=1)),
    *each("Equal Greater GreaterOrEqual Less LessOrEqual", whole("M", 1), whole("N")),
    *each("And Or Xor", mask("M", "N"), mask("N")),
    *each("BitwiseAnd BitwiseOr BitwiseXor", whole("M", "N"), whole("N")),
    *each("Max Mean Min Sum", X, X, X),
    node("BitShift", whole("N", low=0, dtype=np.uint8), np.uint8(3), direction="LEFT"),
    node("BitShift", whole("N", low=0, dtype=np.uint32), np.uint32(1), direction="RIGHT"),
    node("BitwiseNot", whole("N", dtype=np.int16)),
    node("Cast", X, to=TensorProto.INT32),
    node("Cast", X, to=TensorProto.FLOAT16),
    node("Cast", whole("N"), to=TensorProto.BOOL),
    node("CastLike", whole("N"), np.float64(0)),
    node("Clip", X, opset=9, min=-1.0),
    node("Clip", X, np.float32(-1), np.float32(0.5)),
    node("Clip", whole("N"), None, whole()),
    node("Gelu", EXTREME, approximate="tanh"),
    node("IsInf", NOT_FINITE, detect_positive=0),
    node("IsInf", NOT_FINITE, detect_positive=0, detect_negative=0),
    node("Mod", whole("M", "N"), whole("N", high=0)),
    node("Mod", X, real("N", low=0.5), fmod=1),
    node("Not", mask("N")),
    node("Pow", POSITIVE, X),
    node("Pow", X, np.int64(3)),
    node("Pow", whole("N"), whole("N", low=0, high=5)),
    node("Shrink", X, bias=0.25, lambd=1.0),
    node("Sign", whole("N", low=0, dtype=np.uint8)),
    node("Swish", X, opset=24, alpha=1.5),
    node("Tan", real("N", low=-1.4, high=1.4)),
    node("Where", mask("M", 1), real("N"), np.float32(7)),
]

GENERATORS = [
    node("Constant", value=numpy_helper.from_array(np.eye(2, dtype=np.float32))),
    node("Constant", value_int=-4),
    node("Constant", value_ints=[1, 2]),
    node("Constant", value_float=0.5),
    node("Constant", value_floats=[0.5, 2.0]),
    node("ConstantOfShape", ints(2, 3)),
    node("ConstantOfShape", ints(), value=numpy_helper.from_array(ints(5))),
    node("EyeLike", X, k=1, dtype=TensorProto.INT32),
    node("OneHot", whole("M", "N", low=-6, high=6), np.int64(4), np.float32([2, 5]), axis=1),
    node("Range", np.int64(10), np.int64(-3), np.int64(-4)),
    node("Range", np.float32(0.5), np.float32(3), np.float32(0.75)),
    node("Shape", CUBE),
    node("Shape", CUBE, start=-2, end=10),
    node("Size", CUBE),
    node("Trilu", CUBE),
    node("Trilu", CUBE, whole(low=-2, high=3), upper=0),
]

MOVEMENT = [
    node("CenterCropPad", CUBE, ints(4, 6), axes=[1, -1]),
    node("Concat", X, real("M", 2), real("M", "B"), axis=-1),
    node("DepthToSpace", IMAGES, blocksize=2),
    node("DepthToSpace", IMAGES, blocksize=2, mode="CRD"),
    node("Expand", real("M", 1), ints(2, 1, 4)),
    *(node("Flatten", CUBE, axis=axis) for axis in (0, -1, 3)),
    node("Gather", real(9, "N"), whole("B", "M", high=9)),
    node("Gather", real("B", 9, "N"), whole("M", 2, high=9, dtype=np.int32), axis=1),
    node("Gather", CUBE, np.int64(-1), axis=1),
    node("GatherElements", real("M", 9), whole("M", "N", high=9), axis=1),
    node("GatherND", real(9, 9, "N"), whole("B", "M", 2, high=9)),
    node("GatherND", real("B", 9, "N"), whole("B", "M", 1, high=9), batch_dims=1),
    node("ScatterND", real(9, "N"), ints(4, -1, 0).reshape(3, 1), real(3, "N")),
    node(
        "ScatterND", real(9, 9, "N"), whole("M", 2, low=0, high=9), real("M", "N"), reduction="add"
    ),
    node("ScatterElements", real("M", 9), whole("M", "N", high=9), X, axis=1, reduction="max"),
    node("ScatterElements", real(9, "N"), whole("M", "N", high=9), X, reduction="mul"),
    node("Scatter", real("M", 9), ints(4, 0).reshape(1, 2), real(1, 2), opset=10, axis=1),
    node(
        "TensorScatter", real("B", 9, "N"), real("B", 2, "N"), whole("B", low=0, high=8), opset=24
    ),
    node("ReverseSequence", real(9, "M", "N"), whole("M", low=1)),
    node("ReverseSequence", real("M", 9), whole("M", low=1), batch_axis=0, time_axis=1),
    node("CumSum", CUBE, np.int64(1)),
    node("CumSum", X, np.int32(-1), exclusive=1, reverse=1),
    node("CumProd", real("M", 5), np.int64(1), opset=26, exclusive=1),
    node("Pad", X, opset=9, pads=[1, 0, 0, 2], value=1.5),
    node("Pad", real("M", 6), ints(0, -2, 3, 1)),
    node("Pad", CUBE, ints(2, 1), real(), ints(-1)),
    *(node("Pad", real("M", 5), ints(0, 3, 0, 2), mode=m) for m in ("edge", "reflect", "wrap")),
    node("Reshape", CUBE, ints(0, -1)),
    node("Reshape", IMAGES, ints(-1, 4), allowzero=1),
    node("Slice", X, opset=9, starts=[1], ends=[-1], axes=[1]),
    node("Slice", X, ints(0, -3), ints(2, END)),
    node("Slice", X, ints(-1), ints(-END), ints(-1), ints(-2)),
    node("SpaceToDepth", real("B", "M", 4, 6), blocksize=2),
    node("SpaceToDepth", real("B", "M", 4, 6), opset=28, blocksize=2, mode="CRD"),
    node("Split", IMAGES, opset=11, outputs=2, axis=1, split=[3, 5]),
    node("Split", IMAGES, opset=13, outputs=4, axis=1),
    node("Split", IMAGES, ints(1, 7), outputs=2, axis=-3),
    node("Split", IMAGES, outputs=3, axis=1, num_outputs=3),
    node("Squeeze", real("M", 1, "N"), opset=11, axes=[-2]),
    node("Squeeze", real(1, "N", 1), ints(0)),
    node("Squeeze", real(1, 4, 1)),
    node("Tile", X, ints(2, 3)),
    node("Transpose", CUBE),
    node("Transpose", CUBE, perm=[1, 2, 0]),
    node("Unsqueeze", X, opset=11, axes=[3, 0]),
    node("Unsqueeze", X, ints(-1, 1)),
]

REDUCE = "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd"
REDUCTIONS = [
    *each(f"{REDUCE} ReduceSum ReduceSumSquare", POSITIVE, ints(-1), keepdims=0),
    *each("ReduceMean ReduceSum", CUBE, opset=11, axes=[0, 2]),
    *each("ReduceMax ReduceMean", CUBE),
    *each("ArgMax ArgMin", real("M", "N", specials=(3, -3, 3, -3)), axis=1, keepdims=0),
    *each("ArgMax ArgMin", whole("M", "N", dtype=np.int32), select_last_index=1),
    *each("GlobalAveragePool GlobalMaxPool", IMAGES),
    *each("Hardmax LogSoftmax Softmax", CUBE, opset=11),
    *each("Hardmax LogSoftmax Softmax", CUBE, axis=1),
    *each("LogSoftmax Softmax", EXTREME),
    node("TopK", real("M", 9, "N"), opset=9, outputs=2, k=3, axis=1),
    node("TopK", whole("M", 40), ints(7), outputs=2, largest=0),
    node("TopK", X, ints(1), outputs=2),
    node("LpNormalization", X),
    node("LpNormalization", X, p=1, axis=0),
    node("ReduceSum", X, opset=13, noop_with_empty_axes=1),
    node("Softmax", real("M", "N", dtype=np.float16)),
]

LAYERS = [
    node("BatchNormalization", IMAGES, *[CHANNELS] * 4, epsilon=0.01),
    node("BatchNormalization", IMAGES, *np.linspace(0.5, 3, 32, dtype=np.float32).reshape(4, 8)),
    node("BatchNormalization", IMAGES, *[CHANNELS] * 4, opset=22, outputs=3, training_mode=1),
    node("Dropout", X, opset=10, ratio=0.3),
    node("Dropout", X, np.float32(0.3), np.False_, outputs=2),
    node("Gemm", X, real("N", 7)),
    node("Gemm", X, real(7, "M"), real(7), transA=1, transB=1, alpha=0.5, beta=2.0),
    node("Gemm", CUBE, real("M", 7), real(7), opset=29, transA=1),
    node("GroupNormalization", IMAGES, CHANNELS, CHANNELS, num_groups=2),
    node("InstanceNormalization", IMAGES, CHANNELS, CHANNELS),
    node("LayerNormalization", real("M", 8), CHANNELS),
    node("LayerNormalization", real("B", 3, 8), real(3, 8), real(3, 8), outputs=3, axis=1),
    node("MatMul", CUBE, real("N", 7)),
    node("MatMul", real("B", 1, "M", "N"), real(2, "N", "M")),
    node("MatMul", real("M"), CUBE),
    node("MatMul", CUBE, real("N")),
    node("MatMul", real("N"), real("N")),
    node("MatMul", whole("M", "N", dtype=np.int32), whole("N", 3, dtype=np.int32)),
    node("GroupedMatMul", X, real(4, "N", 3), whole("M", 2, low=0, high=4), real(4, 3), opset=29),
    node("MeanVarianceNormalization", real("B", "M", 8, 3)),
    node("NegativeLogLikelihoodLoss", IMAGES, whole("B", 2, "N", low=0, high=8), CHANNELS),
    node("SoftmaxCrossEntropyLoss", real("M", 8), whole("M", low=0, high=8), outputs=2),
    node("Einsum", CUBE, real("B", "N", 4), equation="bij,bjk->kbi"),
    node("Einsum", CUBE, real("N", 4), real(4, "M"), equation="...ij,jk,ki->..."),
    node("Einsum", real("N", "M", "N"), equation="iji->ij"),
    node("Einsum", real("M"), real("N"), equation="b, a"),
    node("Einsum", real(1, "M", "N"), CUBE, equation="...ij,...kl->...il"),
    node("RMSNormalization", CUBE, real("N"), opset=23),
]

PAST = real("B", 2, 3, 8), real("B", 2, 3, 6)
ANGLES = real("B", "M", 4), real("B", "M", 4)
ATTENTION = [
    attention(),
    attention(mask("B", 1, "M", "N"), scale=0.3),
    attention(real("M", "N"), softcap=2.0, outputs=4, qk_matmul_output_mode=2),
    attention(None, *PAST, is_causal=1, outputs=3),
    attention(mask("M", 1), opset=24),
    attention(None, None, None, whole("B", low=0, high=2), opset=24, is_causal=1),
    attention(opset=25, left_window_size=1, right_window_size=2),
    node("Attention", *[real("B", "M", 8)] * 3, opset=23, q_num_heads=2, kv_num_heads=2),
    node("RotaryEmbedding", real("B", 3, "M", 8), *ANGLES, opset=23),
    node("RotaryEmbedding", real("B", "M", 24), *ANGLES, opset=23, num_heads=3, interleaved=1),
    node(
        "RotaryEmbedding",
        *(real("B", 3, "M", 8), real(10, 2), real(10, 2), whole("B", "M", low=0)),
        opset=23,
        rotary_embedding_dim=4,
    ),
]


def weights(*shape, dtype=np.float32):
    return real(*shape, low=-0.5, high=0.5, dtype=dtype).sample({}, np.random.default_rng(1))


def pools(x, **options):
    return [
        node("MaxPool", x, **options),
        *(node("AveragePool", x, count_include_pad=counted, **options) for counted in (0, 1)),
    ]


LINES, PLANES, VOLUMES = real("B", 4, "N"), real("B", 4, "M", "N"), real("B", 2, 5, "M", "N")
WINDOWS = [
    node("Conv", LINES, weights(6, 4, 3), weights(6), pads=[1, 1], strides=[2]),
    node("Conv", LINES, real(5, 4, 2), real(5), pads=[3, 0], dilations=[3]),
    node("Conv", PLANES, weights(19, 4, 3, 3), weights(19), pads=[1] * 4, kernel_shape=[3, 3]),
    node("Conv", PLANES, weights(7, 4, 1, 1), strides=[2, 3]),
    node("Conv", PLANES, weights(6, 2, 2, 3), group=2, pads=[0, 4, 1, 2], dilations=[1, 2]),
    node("Conv", PLANES, weights(4, 1, 3, 3), weights(4), group=4, pads=[1] * 4, strides=[2, 2]),
    node("Conv", PLANES, weights(8, 1, 3, 1), group=4, pads=[2, 0, 0, 0]),
    node("Conv", PLANES, weights(3, 4, 3, 2), auto_pad="SAME_UPPER", strides=[2, 1]),
    node("Conv", PLANES, weights(3, 4, 4, 1), auto_pad="SAME_LOWER", strides=[3, 2]),
    node("Conv", real("B", 3, 8, 13), weights(5, 3, 4, 4), auto_pad="VALID", strides=[4, 4]),
    node("Conv", VOLUMES, weights(3, 2, 2, 3, 3), pads=[0, 1, 1] * 2, strides=[2, 1, 2]),
    node("Conv", real("B", 4, "N", dtype=np.float16), weights(3, 4, 1, dtype=np.float16)),
    node("ConvTranspose", LINES, weights(4, 3, 3), weights(3), strides=[2], output_padding=[1]),
    node(
        "ConvTranspose", PLANES, weights(4, 3, 3, 4), group=2, pads=[1, 0, 1, 2], dilations=[2, 1]
    ),
    node("ConvTranspose", PLANES, weights(4, 2, 3, 3), strides=[2, 2], auto_pad="SAME_LOWER"),
    node("CausalConvWithState", LINES, weights(4, 1, 3), opset=29, outputs=2, dilation=2),
    node("Col2Im", real("B", 8, 6), ints(3, 4), ints(2, 2)),
    node("GlobalLpPool", PLANES, p=3),
    node("LpPool", PLANES, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 1]),
    node("LRN", PLANES, size=3, alpha=0.5),
    *pools(LINES, kernel_shape=[3], pads=[2, 1], strides=[2]),
    *pools(PLANES, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2]),
    *pools(PLANES, kernel_shape=[2, 3], pads=[1] * 4, strides=[2, 3], ceil_mode=1),
    *pools(PLANES, kernel_shape=[3, 2], strides=[2, 1], auto_pad="SAME_UPPER"),
    *pools(PLANES, kernel_shape=[2, 4], strides=[1, 3], auto_pad="SAME_LOWER"),
    *pools(real("B", "M", 7, 10), kernel_shape=[2, 3], strides=[2, 2], ceil_mode=1),
    *pools(real("B", "M", 9, 8), kernel_shape=[3, 2], pads=[1] * 4, dilations=[2, 3]),
    *pools(VOLUMES, kernel_shape=[2, 1, 3], pads=[0, 0, 1] * 2, strides=[2, 2, 1]),
    node("MaxPool", PLANES, outputs=2, kernel_shape=[3, 2], pads=[1] * 4, strides=[2, 2]),
    node("MaxPool", whole("B", 2, "N", dtype=np.int8), outputs=2, kernel_shape=[3], pads=[1, 1]),
]

BYTES = whole("M", 6, "N", low=-128, high=128, dtype=np.int8)
UNSIGNED = whole("B", 4, "N", low=0, high=100, dtype=np.uint8)
QUANTIZATION = [
    node("DequantizeLinear", BYTES, np.float32(0.1)),
    node("DequantizeLinear", BYTES, weights(6), whole(6, dtype=np.int8)),
    node("DequantizeLinear", BYTES, real("N"), axis=-1),
    node("DequantizeLinear", whole("N", low=0, dtype=np.uint8), weights(1), np.uint8([128])),
    node("DequantizeLinear", whole("N", dtype=np.int32), real()),
    node("DequantizeLinear", BYTES, np.float16(0.1), np.int8(-3)),
    node("DequantizeLinear", BYTES, real("M", 2, "N"), block_size=3),
    node(
        "DequantizeLinear",
        *(BYTES, real("M", 2, "N"), whole("M", 2, "N", dtype=np.int8)),
        block_size=4,
    ),
    node("DequantizeLinear", BYTES, weights(6), opset=23, output_dtype=TensorProto.FLOAT16),
    node("QuantizeLinear", X, np.float32(0.01)),
    node("QuantizeLinear", IMAGES, CHANNELS, whole(8, dtype=np.int8)),
    node("DynamicQuantizeLinear", X, outputs=3),
    node("DynamicQuantizeLinear", real("N", low=0, high=0), outputs=3),
    node("MatMulInteger", UNSIGNED, whole("N", 5, dtype=np.int8), np.uint8(3), np.int8(range(5))),
    node("ConvInteger", UNSIGNED, whole(2, 4, 3, low=0, dtype=np.uint8), np.uint8(3), pads=[1, 1]),
    node(
        "QLinearMatMul",
        *(UNSIGNED, np.float32(0.25), np.uint8(20)),
        *(whole("N", 5, dtype=np.int8), np.float32(0.5), np.int8(0)),
        *(np.float32(2), np.uint8(100)),
    ),
    node(
        "QLinearConv",
        *(UNSIGNED, np.float32(0.25), np.uint8(20)),
        *(whole(2, 4, 1, dtype=np.int8), np.float32([0.5, 0.125]), np.int8([0, 0])),
        *(np.float32(2), np.uint8(100), np.int32([50, -70])),
    ),
]


def resize(*scales, **options):
    return node("Resize", PLANES, None, np.float32([1, 1, *scales]), **options)


GRID = real("B", 3, "N", 2, low=-1.7, high=1.7)
RESAMPLING = [
    resize(2, 3),
    node("Resize", real("B", 2, 7, 10), None, np.float32([1, 1, 0.7, 1.75])),
    resize(2, 1.5, coordinate_transformation_mode="asymmetric", nearest_mode="floor"),
    resize(2, 2.5, mode="linear"),
    resize(2, 4, mode="linear", coordinate_transformation_mode="align_corners"),
    resize(1.5, 2, mode="cubic", exclude_outside=1),
    node("Resize", PLANES, None, None, ints(4, 7), mode="linear", axes=[2, 3]),
    node("Resize", PLANES, None, None, ints(5, 8), mode="cubic", axes=[2, 3]),
    node("Resize", real("B", 2, 8, 10), np.float32([1, 1, 0.6, 0.7]), opset=10),
    node("Upsample", PLANES, opset=7, scales=[1.0, 1.0, 2.0, 3.0]),
    node("Upsample", PLANES, np.float32([1, 1, 2, 2]), opset=9, mode="linear"),
    node("GridSample", PLANES, GRID, opset=16, mode="bilinear"),
    node("GridSample", PLANES, GRID, mode="nearest", padding_mode="border"),
    node("GridSample", PLANES, GRID, mode="cubic", padding_mode="reflection"),
]


def recurrent(op, gates, directions, *extra, **options):
    shapes = (5 * gates, 3), (5 * gates, 5), (10 * gates,)
    parameters = [weights(directions, *shape) for shape in shapes]
    return node(op, real(4, "B", 3), *parameters, *extra, hidden_size=5, **{"outputs": 2} | options)


LENGTHS, STATES = whole("B", low=1, high=5, dtype=np.int32), real(2, "B", 5)
RECURRENT = [
    recurrent("RNN", 1, 1, direction="reverse"),
    recurrent("GRU", 3, 1),
    recurrent("GRU", 3, 2, LENGTHS, STATES, direction="bidirectional", linear_before_reset=1),
    recurrent(
        "LSTM", 4, 2, LENGTHS, STATES, STATES, weights(2, 15), direction="bidirectional", outputs=3
    ),
]

FUSED = {"domain": "com.microsoft"}
TOKENS = real("B", "M", 8)
MICROSOFT = [
    *each("FastGelu Gelu", EXTREME, **FUSED),
    *each("BiasGelu FastGelu", CUBE, real("N"), **FUSED),
    node("SkipLayerNormalization", TOKENS, TOKENS, CHANNELS, **FUSED),
    node("SkipLayerNormalization", TOKENS, real("M", 8), *[CHANNELS] * 3, epsilon=0.1, **FUSED),
    node("FusedMatMul", CUBE, real("B", 4, "M"), transA=1, transB=1, alpha=0.5, **FUSED),
    node("FusedMatMul", CUBE, real("N", "M", 4), transBatchA=1, transBatchB=1, **FUSED),
]

CASES = [*ELEMENTWISE, *GENERATORS, *MOVEMENT, *REDUCTIONS, *LAYERS, *ATTENTION]
CASES += [*WINDOWS, *QUANTIZATION, *RESAMPLING, *RECURRENT, *MICROSOFT]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.model.graph.name)
def test_operator_matches_the_oracle(case):
    compare(case.model, case.inputs)


def test_the_documented_operators_are_the_tested_ones():
    page = (Path(__file__).parents[2] / "docs/onnx.md").read_text()
    table = page.split("## Operators")[1].split("\n## ")[0]
    rows = re.findall(r"^\|[^|]*\|(.*)\|$", table, re.MULTILINE)[2:]
    assert set(re.findall(r"\w+", " ".join(rows))) == {case.model.graph.name for case in CASES}


SHAPE_ARITHMETIC = {
    "reshape to a computed shape": """
        shape = Shape(x)
        one = Constant<value_int = 1>()
        zero = Constant<value_ints = [0]>()
        rest = Constant<value_ints = [-1]>()
        columns = Gather(shape, one)
        first = Unsqueeze(columns, zero)
        target = Concat<axis = 0>(first, rest)
        y = Reshape(x, target)""",
    "expand that replaces -1 by 1": """
        columns = Shape<start = 1>(x)
        keep = Constant<value_ints = [-1]>()
        asked = Concat<axis = 0>(columns, keep, keep)
        rank = Shape(asked)
        ones = ConstantOfShape<value = int64[1] {1}>(rank)
        is_kept = Equal(asked, keep)
        target = Where(is_kept, ones, asked)
        y = Expand(x, target)""",
    "range of floats up to a size": """
        size = Size(x)
        limit = Cast<to = 1>(size)
        start = Constant<value_float = 2.0>()
        step = Constant<value_float = 3.0>()
        y = Range(start, limit, step)""",
    "pad to a multiple of eight": """
        columns = Shape<start = 1>(x)
        eight = Constant<value_ints = [8]>()
        zeros = Constant<value_ints = [0, 0, 0]>()
        negated = Neg(columns)
        missing = Mod(negated, eight)
        pads = Concat<axis = 0>(zeros, missing)
        y = Pad(x, pads)""",
    "roll by a remainder of sizes": """
        columns = Shape<start = 1>(x)
        last = Constant<value_ints = [-1]>()
        start = Mod(last, columns)
        y = Slice(x, start, columns, last)""",
    "slice from a bound of either sign": """
        rows = Shape<end = 1>(x)
        four = Constant<value_ints = [4]>()
        last = Constant<value_ints = [-1]>()
        start = Sub(rows, four)
        y = Slice(x, start, last, last)""",
}


@pytest.mark.parametrize("name", SHAPE_ARITHMETIC)
def test_shapes_are_computed_from_symbolic_sizes(name):
    model = from_text("(float[M, N] x) => (float y)", SHAPE_ARITHMETIC[name])
    model.graph.output[0].ClearField("type")
    compare(model, {"x": X})


def test_a_window_that_does_not_fit_is_refused_at_run_time():
    executable = braze.compile(node("Conv", LINES, weights(2, 4, 3), dilations=[2]).model)
    assert executable.run({"x0": np.zeros((1, 4, 5), np.float32)})["y0"].shape == (1, 2, 1)
    with pytest.raises(braze.Error, match="'node' needs a window of 5 to fit"):
        executable.run({"x0": np.zeros((1, 4, 4), np.float32)})


def test_split_takes_a_long_list_of_sizes():
    names = ", ".join(f"p{i}" for i in range(70))
    ones = ", ".join("1" * 70)
    body = f"sizes = Constant<value_ints = [{ones}]>() {names} = Split(x, sizes) y = Sub(p69, p1)"
    compare(from_text("(float[70, N] x) => (float[1, N] y)", body), {"x": real(70, "N")})


def test_skip_layer_normalization_also_gives_the_sum():
    case = node("SkipLayerNormalization", TOKENS, TOKENS, *[CHANNELS] * 3, outputs=4, **FUSED)
    case.model.graph.node[0].output[1:3] = ["", ""]
    del case.model.graph.output[1:3]
    compare(case.model, case.inputs)


@pytest.mark.parametrize("op", ["Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh"])
def test_inverse_functions_keep_the_digits_of_a_double(op):
    x = np.concatenate([np.geomspace(1e-200, 1e200, 401), np.linspace(0, 2, 1001)])
    x = np.concatenate([x, -x])
    got = braze.compile(node(op, real("N", dtype=np.float64)).model).run({"x0": x})["y0"]
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(got, getattr(np, "arc" + op[1:])(x), rtol=1e-14)


def test_top_k_takes_nan_as_the_largest():
    executable = braze.compile(node("TopK", real("N"), ints(4), outputs=2).model)
    x = np.float32([1, np.nan, np.inf, np.nan, 2])
    assert executable.run({"x0": x})["y1"].tolist() == [1, 3, 2, 4]


def test_an_output_that_is_listed_twice_comes_once():
    model = from_text("(float[N] x) => (float[N] y, float[N] y)", "y = Neg(x)")
    assert braze.compile(model).run({"x": np.ones(1, np.float32)}) == {"y": [-1]}


def test_group_normalization_of_opset_18_scales_whole_groups():
    scale, bias = np.float32([2, 3]), np.float32([5, 7])
    by_group = node("GroupNormalization", IMAGES, scale, bias, opset=18, num_groups=2)
    by_channel = node("GroupNormalization", IMAGES, scale.repeat(4), bias.repeat(4), num_groups=2)
    feed = {"x0": IMAGES.sample(SIZES[0], np.random.default_rng(0))}
    got = braze.compile(by_group.model).run(feed)["y0"]
    assert_same(got, oracle(by_channel.model).run(None, feed)[0])


REFUSALS = [
    (
        node("MatMul", real("M", 4), real(5, 3)),
        r"inner dimensions differ: .*\[M, 4\] and .*\[5, 3\]",
    ),
    (node("Add", real(3), real(4)), r"shapes \[3\] and \[4\] do not broadcast"),
    (node("Add", X), "input 1 is missing"),
    (node("Relu", X, X), r"input 1 \('x1'\) is not supported"),
    (node("Relu", X, outputs=2), r"output 1 \('y1'\) is not supported"),
    (node("Add", X, X, opset=6, broadcast=1), "attribute 'broadcast' is not supported"),
    (node("Concat", X, X), "attribute 'axis' is missing"),
    (node("Softmax", X, axis=1.0), "attribute 'axis' has the wrong type"),
    (node("Softmax", X, axis=2), "axis 2 is out of range for rank 2"),
    (node("Gelu", X, approximate="fast"), "attribute 'approximate' must be .* not 'fast'"),
    (node("BitShift", whole("N"), whole("N")), "attribute 'direction' is missing"),
    (node("Cast", X, to=TensorProto.STRING), "element type string is not supported"),
    (node("Reshape", X, whole(2)), "input 'x1' decides a shape, .* not from tensor data"),
    (node("Gather", real(5), np.int64(5)), "index 5 is out of range for a size of 5"),
    (node("Reshape", X, ints(-1, -1)), r"the shape \[-1, -1\] has more than one -1"),
    (node("Reshape", real(7), ints(2, -1)), "7 is not a multiple of 2"),
    (node("Slice", X, ints(0), ints(1), ints(0), ints(0)), "a slice's step cannot be 0"),
    (node("Split", real(7), ints(3, 3), outputs=2), r"cannot split a size of 7 into \[3, 3\]"),
    (node("Squeeze", real(2, 3), ints(0)), r"cannot squeeze axis 0 of \[2, 3\]"),
    (node("Dropout", X, None, np.True_), "training_mode must be constant false"),
    (node("Conv", X, X), "input 0 must have a batch, channels and at least one more axis"),
    (node("Conv", LINES, real(6, 3, 1)), r"the weight \[6, 3, 1\] does not fit the input"),
    (node("Conv", LINES, real(5, 2, 1), group=2), "5 is not a multiple of 2"),
    (node("Conv", LINES, real(6, 4, 1), group=0), "attribute 'group' must be at least 1, not 0"),
    (node("Conv", LINES, real(6, 4, 1), real(5)), r"the bias \[5\] does not give one value"),
    (node("Conv", LINES, real(6, 4, 1), kernel_shape=[3]), r"kernel_shape \[3\] is not that of"),
    (node("Conv", LINES, real(6, 4, 1), pads=[1]), "attribute 'pads' must hold 2 numbers, not 1"),
    (node("Conv", LINES, real(6, 4, 1), strides=[0]), "attribute 'strides' .* at least 1, not 0"),
    (node("Conv", real(1, 4, 2), real(6, 4, 3)), "it needs a window of 3 to fit in .* size of 2"),
    (
        node("Conv", LINES, real(6, 4, 1), pads=[1, 1], auto_pad="VALID"),
        "attribute 'pads' cannot be used with auto_pad 'VALID'",
    ),
    (node("AveragePool", LINES), "attribute 'kernel_shape' is missing"),
    (node("MaxPool", LINES, kernel_shape=[2], pads=[2, 0]), "padding of 2 would fill a whole"),
    (
        node("MaxPool", LINES, outputs=2, kernel_shape=[2], storage_order=1),
        "storage_order=1 is not supported",
    ),
    (node("Einsum", X, X, equation="ij->i"), "the equation 'ij->i' must have a term for each of 2"),
    (node("Einsum", X, equation="ij->k"), "the result's label 'k' must be an input's"),
    (node("Einsum", X, equation="i->i"), r"a term of 1 labels does not fit \[M, N\]"),
    (node("Resize", X, None, real(2)), "input 'x2' decides a shape, so it must be a constant"),
    (node("Resize", X), "it needs either scales or sizes"),
    (resize(2, -1), "a scale of -1 is out of range"),
    (node("RNN", CUBE, real(1, 5, "N"), real(1, 5, 5)), "the sequence must have a fixed length"),
    (recurrent("GRU", 3, 1, activations=["Relu", "Tanh"]), "attribute 'activations' is not"),
    (node("QuantizeLinear", X, real(), np.int32(0)), "it quantises to integers of 8 or 16 bits"),
    (node("DequantizeLinear", X, real()), "it turns integers into floats"),
    (node("DequantizeLinear", BYTES, real(5)), r"a scale .* must have the shape \[6\], not \[5\]"),
]


@pytest.mark.parametrize(("case", "cause"), REFUSALS, ids=[cause for _, cause in REFUSALS])
def test_a_refusal_names_the_node_and_the_cause(case, cause):
    with pytest.raises(braze.Error, match=f"{case.model.graph.name} 'node': {cause}"):
        braze.compile(case.model)


@pytest.mark.parametrize(
    ("case", "good", "bad", "need"),
    [
        (node("Reshape", real("N"), ints(-1, 4)), 8, 9, "N to be a multiple of 4"),
        (node("Gather", real("N"), np.int64(-3)), 3, 2, "index -3 to be within a size of N"),
        (node("Squeeze", real("N")), 2, 1, "N != 1"),
        (node("ArgMax", real("N")), 1, 0, "an axis that is not empty"),
    ],
)
def test_what_an_operator_assumes_of_a_size_is_checked_at_run_time(case, good, bad, need):
    executable = braze.compile(case.model)
    executable.run({"x0": np.zeros(good, np.float32)})
    with pytest.raises(braze.Error, match=f"'node' needs {need}"):
        executable.run({"x0": np.zeros(bad, np.float32)})
