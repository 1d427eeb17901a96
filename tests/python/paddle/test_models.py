"""Whole networks that Paddle saved, compiled once and compared with eager Paddle at two sizes."""

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.vision import models
from paddle_inputs import randomize, real, whole
from paddle_language_model import LanguageModel
from paddle_saved import assert_matches, save

import braze


def check(layer, inputs, all_sizes, folder):
    randomize(layer).eval()
    specs = [x.spec(f"x{i}") for i, x in enumerate(inputs)]
    executable = braze.compile(save(layer, specs, folder))
    for sizes in all_sizes:
        random = np.random.default_rng(0)
        assert_matches(executable, layer, [x.sample(sizes, random) for x in inputs], 1e-4)
    return executable


@pytest.fixture(autouse=True)
def same_weights():
    paddle.seed(0)


def test_resnet_at_any_batch_size(tmp_path):
    check(models.resnet18(), [real("n", 3, 64, 64)], [{"n": 1}, {"n": 3}], tmp_path)


def test_mobilenet_at_any_image_size(tmp_path):
    sizes = [{"n": 1, "h": 64, "w": 64}, {"n": 2, "h": 45, "w": 70}]
    check(models.mobilenet_v3_small(), [real("n", 3, "h", "w")], sizes, tmp_path)


def test_transformer_encoder_with_a_mask(tmp_path):
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(32, 4, 64, activation="gelu"), 2)
    inputs = [real("n", "t", 32), real("n", 1, 1, "t", low=-9, high=0)]
    check(encoder, inputs, [{"n": 1, "t": 7}, {"n": 3, "t": 70}], tmp_path)


def test_language_model(tmp_path):
    words, state = whole("n", 3, high=50), real(2, "n", 16)
    model = LanguageModel(words=50, size=16, layers=2, steps=3)
    check(model, [words, words, state, state], [{"n": 2}, {"n": 9}], tmp_path)
