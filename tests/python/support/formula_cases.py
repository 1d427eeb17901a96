"""A case or two of each ONNX operator that has its own file of tests."""

import numpy as np
from onnx import TensorProto
from onnx_nodes import each, node, real

SIGNALS = [
    node("DFT", real("B", "N", 2), opset=22),
    node("STFT", real("B", 9, 1), np.int64(2), real(4), opset=22),
    *each("BlackmanWindow HammingWindow HannWindow", np.int64(9)),
    *each("BlackmanWindow HannWindow", np.int32(8), periodic=0, output_datatype=TensorProto.DOUBLE),
    node("HammingWindow", np.int64(7), opset=29, alpha=0.6, beta=0.3),
    node("MelWeightMatrix", *np.int64([40, 512, 16000]), *np.float32([20, 7600])),
    node("MelWeightMatrix", *np.int32([12, 15, 8000]), real(low=0, high=99), np.float32(3900)),
]

FORMULAS = [*SIGNALS]
