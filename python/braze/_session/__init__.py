"""onnxruntime's `InferenceSession`, and the classes around it."""
