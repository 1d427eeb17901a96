"""MiniLM's export with 8-bit weights and dynamically quantised activations."""

import os

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download

import braze


@pytest.fixture
def quantized_file():
    """Only outside CI may a failed download skip the test."""
    try:
        return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
    except OSError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"cannot download MiniLM: {error}")


def test_every_token_points_where_onnxruntime_puts_it(quantized_file):
    ids = np.random.default_rng(0).integers(1000, 9000, (2, 24))
    feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}
    (got,) = braze.compile(quantized_file).run(feed).values()
    (want,) = onnxruntime.InferenceSession(quantized_file).run(None, feed)
    # A last bit can move an activation by a whole step, and later layers spread that. So
    # onnxruntime's own results, with and without its optimiser, have a cosine of only 0.995.
    cosines = (got * want).sum(-1) / np.linalg.norm(got, axis=-1) / np.linalg.norm(want, axis=-1)
    assert cosines.min() > 0.98
