"""The cases of every ONNX operator, by family."""

import numpy as np
from formula_cases import FORMULAS
from onnx import TensorProto, helper, numpy_helper, parser
from onnx_nodes import END, each, ints, mask, node, real, whole

X = real("M", "N")
CUBE = real("B", "M", "N")
POSITIVE = real("M", "N", low=0.1)
EXTREME = real("M", "N", specials=(0, 1e-6, -1e-6, 30, -30, 100, -100))
NOT_FINITE = real("M", "N", specials=(np.nan, np.inf, -np.inf))
IMAGES = real("B", 8, 2, "N")
CHANNELS = real(8, low=0.5)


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
    return node(
        op, real("N", "B", 3), *parameters, *extra, hidden_size=5, **{"outputs": 2} | options
    )


LENGTHS, STATES = whole("B", low=1, high=2, dtype=np.int32), real(2, "B", 5)
RECURRENT = [
    recurrent("RNN", 1, 1, direction="reverse"),
    recurrent("RNN", 1, 2, direction="bidirectional", activations=["Softsign", "Tanh"], clip=2.0),
    recurrent("GRU", 3, 1),
    recurrent(
        "GRU",
        3,
        1,
        activations=["HardSigmoid", "ScaledTanh"],
        activation_alpha=[0.3, 0.9],
        activation_beta=[0.4, 0.7],
    ),
    recurrent("LSTM", 4, 1, outputs=3, input_forget=1, clip=1.5),
    recurrent("LSTM", 4, 1, activations=["Sigmoid", "Softsign", "Elu"], activation_alpha=[0.5]),
    recurrent("GRU", 3, 2, LENGTHS, STATES, direction="bidirectional", linear_before_reset=1),
    recurrent(
        "LSTM", 4, 2, LENGTHS, STATES, STATES, weights(2, 15), direction="bidirectional", outputs=3
    ),
]


def constant_branch(*values):
    given = helper.make_node("Constant", [], ["given"], value_floats=values)
    result = helper.make_tensor_value_info("given", TensorProto.FLOAT, [len(values)])
    return helper.make_graph([given], "branch", [], [result])


DOUBLING = parser.parse_graph(
    """step (int64 i, bool go, float[M, N] a) => (bool on, float[M, N] next, float[M, N] row) {
        on = Identity(go) next = Add(a, a) row = Neg(a) }"""
)
SUMMING = parser.parse_graph(
    """step (float[M, N] sum, float[M, N] x) => (float[M, N] next, float[M, N] row) {
        next = Add(sum, x) row = Abs(next) }"""
)
CONTROL = [
    node(
        "If", mask(), then_branch=constant_branch(1.0, 2.0), else_branch=constant_branch(3.0, 4.0)
    ),
    node("Loop", whole(low=1), np.True_, X, outputs=2, body=DOUBLING),
    node("Scan", real("M", "N"), real("B", "M", "N"), outputs=2, body=SUMMING, num_scan_inputs=1),
    node(
        "LinearAttention",
        *[real("B", "N", 8, low=-0.5, high=0.5)] * 3,
        real("B", 2, 4, 4),
        real("B", "N", 2, high=0),
        real("B", "N", 2, low=0, high=1),
        q_num_heads=2,
        kv_num_heads=2,
        outputs=2,
        opset=29,
    ),
    node("NonZero", mask("M", "N")),
    node("Compress", X, mask("N"), axis=1),
    node("Unique", whole("M", "N"), outputs=4),
    node("Tile", X, whole(2, low=0, high=4)),
    node("Range", whole(), whole(), whole(low=1)),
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

CASES = [*ELEMENTWISE, *GENERATORS, *MOVEMENT, *REDUCTIONS, *LAYERS, *ATTENTION, *FORMULAS]
CASES += [*WINDOWS, *QUANTIZATION, *RESAMPLING, *RECURRENT, *CONTROL, *MICROSOFT]
