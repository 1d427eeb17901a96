"""Compiles an ONNX model once, runs it at two shapes, and saves it. Run make_block.py first."""

import numpy as np

import braze

# The model leaves batch and seq open, and so does the compiled code.
executable = braze.compile("block.onnx")
for shape in [(1, 7, 256), (4, 100, 256)]:
    y = executable.run({"x": np.ones(shape, np.float32)})["y"]
    print(f"y has shape {y.shape} and mean {y.mean():.5f}")

# One file holds the code and the weights. C programs can load it too: see run_block.c.
executable.save("block.so")
executable = braze.load("block.so")

# Inputs are always checked.
try:
    executable.run({"x": np.ones((1, 7, 255), np.float32)})
except braze.Error as error:
    print("refused:", error)
