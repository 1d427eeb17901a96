"""Whole networks that Paddle saved, compiled once and compared with eager Paddle at two sizes."""

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import nn
from paddle.vision import models
from paddle_cases import randomize, real, whole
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


class LanguageModel(nn.Layer):
    """An LSTM that is written out step by step, as in the Penn Treebank examples."""

    def __init__(self, words=50, size=16, steps=3):
        super().__init__()
        self.steps = steps
        self.embedding = nn.Embedding(words, size)
        self.gates = nn.Linear(2 * size, 4 * size)
        self.scores = nn.Linear(size, words)

    def forward(self, tokens, labels, hidden, cell):
        embedded = self.embedding(tokens)
        outputs = []
        for step in range(self.steps):
            joined = paddle.concat([embedded[:, step], hidden], 1)
            i, j, f, o = paddle.split(self.gates(joined), 4, -1)
            cell = cell * F.sigmoid(f) + F.sigmoid(i) * paddle.tanh(j)
            hidden = paddle.tanh(cell) * F.sigmoid(o)
            outputs.append(hidden)
        loss = F.softmax_with_cross_entropy(self.scores(paddle.stack(outputs, 1)), labels)
        return loss.reshape([-1, self.steps]).mean(0).sum(), hidden, cell


def test_language_model(tmp_path):
    inputs = [whole("n", 3, high=50), whole("n", 3, 1, high=50), real("n", 16), real("n", 16)]
    check(LanguageModel(), inputs, [{"n": 2}, {"n": 9}], tmp_path)
