"""An LSTM language model that is written out step by step, as for the Penn Treebank."""

import paddle
import paddle.nn.functional as F
from paddle import nn


class LanguageModel(nn.Layer):
    def __init__(self, words, size, layers, steps):
        super().__init__()
        self.steps = steps
        self.embedding = nn.Embedding(words, size)
        self.gates = nn.LayerList(nn.Linear(2 * size, 4 * size) for _ in range(layers))
        self.scores = nn.Linear(size, words)

    def forward(self, tokens, labels, first_hidden, first_cell):
        """The states are `[layers, batch, size]`. Gives the loss, and the last states."""
        embedded = self.embedding(tokens)
        hidden, cell = paddle.unstack(first_hidden), paddle.unstack(first_cell)
        outputs = []
        for step in range(self.steps):
            x = embedded[:, step]
            for k, gates in enumerate(self.gates):
                i, j, f, o = paddle.split(gates(paddle.concat([x, hidden[k]], 1)), 4, -1)
                cell[k] = cell[k] * F.sigmoid(f) + F.sigmoid(i) * paddle.tanh(j)
                x = paddle.tanh(cell[k]) * F.sigmoid(o)
                hidden[k] = x
            outputs.append(x)
        scores = self.scores(paddle.stack(outputs, 1))
        loss = F.softmax_with_cross_entropy(scores, labels.unsqueeze(-1))
        return (
            loss.reshape([-1, self.steps]).mean(0).sum(),
            paddle.stack(hidden),
            paddle.stack(cell),
        )
