"""A case or two of each ONNX operator that has its own file of tests."""

from typing import Any

import numpy as np
from onnx import TensorProto
from onnx_nodes import Case, Input, each, ints, node, real, whole

SIGNALS = [
    node("DFT", real("B", "N", 2), opset=22),
    node("STFT", real("B", 9, 1), np.int64(2), real(4), opset=22),
    *each("BlackmanWindow HammingWindow HannWindow", np.int64(9)),
    *each("BlackmanWindow HannWindow", np.int32(8), periodic=0, output_datatype=TensorProto.DOUBLE),
    node("HammingWindow", np.int64(7), opset=29, alpha=0.6, beta=0.3),
    node("MelWeightMatrix", *np.int64([40, 512, 16000]), *np.float32([20, 7600])),
    node("MelWeightMatrix", *np.int32([12, 15, 8000]), real(low=0, high=99), np.float32(3900)),
]

BITS = [
    node("BitCast", real("M", "N"), opset=26, to=TensorProto.UINT32),
    node("Pack", whole("M", "N", low=0, high=32, dtype=np.uint8), opset=29, bits=5),
    node(
        "Unpack",
        whole(3, "N", low=0, high=256, dtype=np.uint8),
        np.int64(7),
        opset=29,
        bits=3,
        axis=0,
    ),
    node(
        "DequantizePacked",
        whole(36, low=0, high=64, dtype=np.uint8),
        opset=29,
        format="gguf:q4_0",
        shape=[2, 32],
        output_dtype=TensorProto.DOUBLE,
    ),
]

TRAINING = "ai.onnx.preview.training"
HEADS = real("B", 4, "M", 8), real("B", 2, "N", 8), real("B", 2, "N", 6)


def flex(*operands: Input, **attributes: Any) -> Case:
    return node("FlexAttention", *operands, opset=26, domain="ai.onnx.preview", **attributes)


def step(op: str, *lists: Input, steps: int = 3, **attributes: Any) -> Case:
    """One step of an optimiser, after `steps` others."""
    rate, count = real(low=0.1, high=1), whole(low=steps, high=steps + 1)
    return node(op, rate, count, *lists, opset=22, domain=TRAINING, **attributes)


# Two tensors of weights, and the states that are sums of squares.
PAIR = real("M", "N"), real("B")
SQUARES = real("M", "N", low=0.1), real("B", low=0.1)
MOMENTUM = {"alpha": 0.9, "beta": 0.7, "norm_coefficient": 0.1, "outputs": 4}
OTHERS = [
    node("Det", real("B", "M", 5, 5, low=-1, high=1)),
    node("LogCumSumExp", real("B", 9, "N"), opset=29, axis=-2),
    node(
        "ScatterElements",
        *(real("M", 9), whole("M", "N", high=9), real("M", "N")),
        opset=29,
        axis=1,
        reduction="mean",
    ),
    flex(*HEADS),
    step("Adagrad", *PAIR, *PAIR, *SQUARES, outputs=4, decay_factor=0.2, norm_coefficient=0.1),
    step("Adam", *PAIR * 3, *SQUARES, outputs=6, beta=0.9, norm_coefficient_post=0.1),
    step("Adam", *PAIR * 3, *SQUARES, outputs=6, steps=0, norm_coefficient=0.1),
    step("Momentum", *PAIR * 3, mode="nesterov", **MOMENTUM),
    step("Momentum", *PAIR * 3, mode="standard", steps=0, **MOMENTUM),
]

# Some boxes reach beyond the images, and some have their corners in the wrong order.
BOXES = real(2, 3, "M", "N"), real("B", 4, low=-4, high=20), whole("B", low=0, high=2)
REGIONS = [
    node("RoiAlign", *BOXES, output_height=2, output_width=3, sampling_ratio=2, spatial_scale=0.5),
    node("RoiAlign", *BOXES, opset=10, output_height=3, output_width=2),
    node("AffineGrid", real(2, 2, 3), ints(2, 3, 5, 6)),
    node("AffineGrid", real(2, 3, 4), ints(2, 1, 4, 5, 6), align_corners=1),
    node("DeformConv", real("B", 2, 3, 4), real(3, 2, 2, 2), real("B", 8, 2, 3), opset=22),
    node("MaxUnpool", real(1, 1, 3), ints(1, 2, 6).reshape(1, 1, 3), kernel_shape=[3], strides=[2]),
]


def tabular(op: str, *operands: Any, **attributes: Any) -> Case:
    case = node(op, *operands, domain="ai.onnx.ml", **attributes)
    case.model.opset_import[1].version = 4
    return case


TABLE = real("M", 3)
LINEAR = {"coefficients": [0.5, -1, 2, 1, 0.25, -3], "intercepts": [0.5, -0.5]}
TABLES = [
    tabular("ArrayFeatureExtractor", real("B", "M", 9), whole(2, "N", low=0, high=9)),
    tabular("ArrayFeatureExtractor", whole(9), ints(4)),
    tabular("Binarizer", TABLE, threshold=0.5),
    tabular(
        "Imputer",
        real("M", 3, specials=(np.nan, 0, np.nan)),
        replaced_value_float=np.nan,
        imputed_value_floats=[7.0, 8.0, 9.0],
    ),
    tabular("Imputer", whole("M", "N"), replaced_value_int64=2, imputed_value_int64s=[50]),
    tabular("LabelEncoder", whole("M", "N"), keys_int64s=[4, -2, 0], values_floats=[0.5, 1.5, 2.5]),
    *(
        tabular(
            "LinearClassifier",
            TABLE,
            outputs=2,
            classlabels_ints=[7, 3],
            post_transform=transform,
            **LINEAR,
        )
        for transform in ("NONE", "SOFTMAX", "LOGISTIC")
    ),
    tabular("LinearRegressor", TABLE, targets=2, **LINEAR),
    tabular("LinearRegressor", real(3), coefficients=[1.0, 2.0, 3.0]),
    *(tabular("Normalizer", real("M", "N"), norm=norm) for norm in ("MAX", "L1", "L2")),
    tabular("Scaler", TABLE, offset=[1.0, 2.0, 3.0], scale=[0.5, 2.0, -1.0]),
    tabular("Scaler", whole("M", "N"), offset=[1.5], scale=[0.5]),
]

FORMULAS = [*SIGNALS, *BITS, *OTHERS, *REGIONS, *TABLES]
