"""Compiles a softmax with a bias, and writes each IR on its way to a folder.

docs/architecture.md walks through these dumps.
"""

import os
import sys

import onnx

import braze

MODEL = """
<ir_version: 10, opset_import: ["": 21]>
example (float[M, N] x, float[N] bias) => (float[M, N] y) {
  [shift] scores = Add(x, bias)
  [probs] y = Softmax(scores)
}
"""

os.environ["BRAZE_DUMP"] = sys.argv[1] if len(sys.argv) > 1 else "dumps"
braze.compile(onnx.parser.parse_model(MODEL), target="x86-64-v3", dims={"N": (2, 1024)}, records="")
