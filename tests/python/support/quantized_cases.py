"""Nodes of the operators that onnxruntime's quantisers and optimiser write."""

import ml_dtypes
import numpy as np
from graphs import normal
from onnx import helper
from onnx_nodes import mask, node, real, whole

RNG = np.random.default_rng(0)
F32, U8, I8, I32 = np.float32, np.uint8, np.int8, np.int32


def ms(op, *operands, **attributes):
    return node(op, *operands, domain="com.microsoft", **attributes)


def weights(*shape, dtype=F32):
    return (RNG.standard_normal(shape) * 0.3).astype(dtype)


def scales(*shape, dtype=F32):
    return RNG.uniform(0.005, 0.02, shape).astype(dtype)


def steps(*shape, dtype=I8):
    """Small enough that onnxruntime's 16-bit sums do not saturate."""
    return RNG.integers(-64 if dtype == I8 else 0, 64, shape).astype(dtype)


def packed(*shape):
    return RNG.integers(0, 256, shape, U8)


def u8(*shape):
    return whole(*shape, low=0, high=256, dtype=U8)


def i8(*shape):
    return whole(*shape, low=-128, high=128, dtype=I8)


UQ, IQ = (F32(0.04), U8(120)), (F32(0.03), I8(-5))
IMAGE = ("B", 6, 9, 8)
LSTM_WEIGHTS = steps(2, 5, 24), steps(2, 6, 24), weights(2, 48), *[None] * 4


def softmax():
    case = ms("QLinearSoftmax", u8("M", 7), *UQ, F32(1 / 256), U8(0), axis=1)
    case.model.graph.node[0].attribute.append(helper.make_attribute("opset", 13))
    return case


ON_8_BITS = [
    ms("QLinearAdd", u8("M", "N"), *UQ, u8("N"), F32(0.017), U8(3), F32(0.071), U8(100)),
    ms("QLinearMul", i8("M", "N"), *IQ, i8("M", 1), F32(0.02), I8(4), F32(0.11), I8(1)),
    ms("QLinearSigmoid", u8("M", "N"), *UQ, F32(1 / 256), U8(0)),
    ms("QLinearLeakyRelu", i8("M", "N"), *IQ, F32(0.021), I8(-90), alpha=0.13),
    softmax(),
    ms("QLinearWhere", mask("M", "N"), u8("M", "N"), *UQ, u8("M", "N"), *UQ, F32(0.031), U8(9)),
    ms("QLinearConcat", F32(0.051), U8(99), u8("M", 3), *UQ, u8("M", "N"), *UQ, axis=1),
    *(
        ms(op, u8(*IMAGE), *UQ, F32(0.031), U8(111), channels_last=last, **window)
        for op, window in [
            ("QLinearGlobalAveragePool", {}),
            ("QLinearAveragePool", {"kernel_shape": [3, 2], "strides": [2, 1]}),
        ]
        for last in (0, 1)
    ),
    ms("QGemm", u8("M", 70), *UQ, steps(70, 33), scales(33), np.zeros(33, I8)),
    ms(
        "QLinearConv",
        *(u8(*IMAGE), *UQ, steps(5, 8, 3, 3), scales(5), np.zeros(5, I8), F32(0.2), U8(100)),
        channels_last=1,
    ),
    ms(
        "QGemm",
        *(u8(70, "M"), *UQ, steps(33, 70, dtype=U8), F32(0.01), U8(30)),
        *(RNG.integers(-999, 999, 33, I32), F32(0.3), U8(128)),
        transA=1,
        transB=1,
        alpha=0.5,
    ),
    ms("MatMulIntegerToFloat", u8("B", "M", 64), steps(64, 80), F32(0.1), scales(80), U8(7)),
    ms("MatMulIntegerToFloat", u8("M", 9), steps(9, 5), *scales(2), None, I8(2), weights(5)),
    ms("DynamicQuantizeMatMul", real("B", "M", 96), steps(96, 50), scales(50), steps(50)),
    ms("DynamicQuantizeMatMul", real("M", 7), steps(7, 5), F32(0.1), None, weights(5)),
    ms("QuickGelu", real("M", "N"), alpha=1.3),
    ms("QuantizeLinear", real("M", "N"), *UQ),
    ms("DequantizeLinear", i8("M", "N"), *IQ),
]

TOKENS = real("B", "M", 16)
QKV = weights(16, 48), weights(48)


def kept(*shape):
    return whole(*shape, low=0.7, high=2, dtype=I32)


ENCODER_LAYERS = [
    ms(
        "QEmbedLayerNormalization",
        *(whole("B", "M", low=0, high=20, dtype=I32), kept("B", "M")),
        *(packed(20, 16), packed(12, 16), packed(2, 16), *packed(2, 16), kept("B", "M")),
        *(*scales(5), *packed(5)),
        outputs=2,
    ),
    ms("Attention", TOKENS, *QKV, num_heads=2),
    ms("Attention", TOKENS, *QKV, whole("B", low=1, high=2, dtype=I32), num_heads=4, scale=0.2),
    ms("Attention", TOKENS, *QKV, kept("B", "M"), num_heads=2, mask_filter_value=-9.0),
    ms("Attention", real(2, 5, 16), *QKV, I32([4, 5, 1, 2]), num_heads=2),
    ms("Attention", TOKENS, *QKV, whole("B", low=3, high=9, dtype=I32), num_heads=2),
    ms("MultiHeadAttention", real("B", 1, 16), TOKENS, TOKENS, num_heads=2, unidirectional=1),
    ms("RotaryEmbedding", TOKENS, whole("B", "M", low=0), *normal(2, 10, 4)),
    ms("RotaryEmbedding", TOKENS, np.int64([3]), *normal(2, 20, 4), interleaved=1),
    ms(
        "RotaryEmbedding",
        TOKENS,
        np.int64([0]),
        *normal(2, 9, 2),
        num_heads=2,
        rotary_embedding_dim=4,
    ),
    ms("RotaryEmbedding", real("B", 3, "M", 8), whole("B", "M", low=0), *normal(2, 10, 4)),
    ms(
        "GroupQueryAttention",
        real(2, 5, 32),
        *[None] * 4,
        I32([4, 4]),
        I32(5),
        num_heads=2,
        kv_num_heads=1,
        outputs=3,
    ),
    ms(
        "CausalConvWithState",
        real("B", 4, "M"),
        normal(4, 1, 3),
        None,
        real("B", 4, 2),
        ndim=1,
        activation="silu",
        outputs=2,
    ),
    ms(
        "LinearAttention",
        *[real("B", "M", 16, low=-0.3, high=0.3)] * 3,
        real("B", 2, 8, 8),
        real("B", "M", 2, high=0),
        real("B", "M", 2, low=0, high=1),
        q_num_heads=2,
        kv_num_heads=2,
        state_window=0,
        outputs=2,
    ),
    node("SimplifiedLayerNormalization", TOKENS, weights(16), epsilon=1e-3),
    ms("SkipSimplifiedLayerNormalization", TOKENS, TOKENS, *weights(2, 16), epsilon=1e-3),
    ms("Attention", TOKENS, *QKV, None, None, real(1, 2, "M", "M"), num_heads=2),
    ms("Attention", TOKENS, *QKV, num_heads=2, qkv_hidden_sizes=[12, 12, 24]),
    ms(
        "Attention",
        *(TOKENS, *QKV, None, real(2, "B", 2, "N", 8)),
        num_heads=2,
        unidirectional=1,
        outputs=2,
    ),
    ms(
        "QAttention",
        *(u8("B", "M", 16), steps(16, 48), weights(48), F32(0.01), scales(48)),
        *(None, U8(125), steps(48)),
        num_heads=2,
    ),
    ms("MultiHeadAttention", TOKENS, real("B", "N", 16), real("B", "N", 8), num_heads=2),
    ms("MultiHeadAttention", TOKENS, *[real("B", 2, "N", 8)] * 2, num_heads=2),
    ms(
        "MultiHeadAttention",
        *(*[TOKENS] * 3, weights(48), kept("B", "M"), real("B", 2, "M", "M")),
        num_heads=2,
        mask_filter_value=-9.0,
    ),
    ms(
        "MultiHeadAttention",
        *(*[TOKENS] * 3, None, None, None, *[real("B", 2, "N", 8)] * 2),
        num_heads=2,
        unidirectional=1,
        outputs=3,
    ),
    ms(
        "EmbedLayerNormalization",
        *(whole("B", "M", low=0, high=20, dtype=I32), kept("B", "M")),
        *(weights(20, 16), weights(12, 16), weights(2, 16), weights(16), weights(16)),
        kept("B", "M"),
        outputs=3,
    ),
    ms(
        "EmbedLayerNormalization",
        *(kept("B", "M"), None, weights(2, 16), weights(2, 16), None, *weights(2, 16)),
        *(None, kept(1, "M")),
        outputs=2,
    ),
]


FUSED_ACTIVATIONS = [
    *(
        ms("FusedConv", real(*IMAGE), weights(4, 6, 3, 3), weights(4), *residual, **activation)
        for residual, activation in [
            ([real("B", 4, 7, 6)], {"activation": "Relu"}),
            ([], {"activation": "Tanh"}),
            ([], {"activation": "Clip", "activation_params": [-0.2, 0.7]}),
            ([], {"activation": "HardSigmoid", "activation_params": [0.3, 0.4]}),
        ]
    ),
    *(
        ms("FusedGemm", real("M", 9), weights(5, 9), weights(5), transB=1, **activation)
        for activation in [
            {"activation": "Sigmoid"},
            {"activation": "LeakyRelu", "activation_alpha": 0.2},
            {"activation": "Elu", "activation_alpha": 0.6},
            {"activation": "Selu", "activation_alpha": 1.5, "activation_gamma": 1.1},
            {"activation": "ThresholdedRelu", "activation_alpha": 0.1},
        ]
    ),
]


def nbits(depth=200, columns=70, bits=4, block=32, zeros=None, dtype=F32, extra=(), **attributes):
    blocks = -(-depth // block)
    zero_points = {
        None: None,
        "packed": packed(columns * -(-blocks * bits // 8)),
        "float": RNG.uniform(0, 2**bits, columns * blocks).astype(dtype),
    }[zeros]
    return ms(
        "MatMulNBits",
        real("B", "M", depth, dtype=dtype),
        packed(columns, blocks, block * bits // 8),
        *(scales(columns * blocks, dtype=dtype), zero_points, *extra),
        **({"K": depth, "N": columns, "bits": bits, "block_size": block} | attributes),
    )


def lstm(*shape):
    """Its scales have this shape."""
    parameters = [scales(*shape), np.zeros(shape, I8)] * 2
    options = {"hidden_size": 6, "direction": "bidirectional", "outputs": 3}
    x = real("N", "B", 5, low=-1, high=1)
    return ms("DynamicQuantizeLSTM", x, *LSTM_WEIGHTS, *parameters, **options)


def gather(kind, has_zeros):
    """`kind` is a type of 4 bits, or the bits of each field of a uint8."""

    def codes(*shape):
        if isinstance(kind, int):
            return packed(shape[0], -(-shape[1] * kind // 8))
        return (RNG.integers(0, 16, shape) - 8 * (kind == "int4")).astype(getattr(ml_dtypes, kind))

    operands = codes(50, 96), whole("B", "M", low=-50, high=50), scales(50, 3)
    bits = {"bits": kind} if kind == 8 else {}
    zeros = [codes(50, 3)] * has_zeros
    return ms("GatherBlockQuantized", *operands, *zeros, block_size=32, **bits)


EVERY_QUANTIZED_CASE = [
    *ON_8_BITS,
    *ENCODER_LAYERS,
    *FUSED_ACTIVATIONS,
    nbits(),
    lstm(2),
    gather(4, False),
]
