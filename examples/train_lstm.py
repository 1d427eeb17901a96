"""Trains a two-layer LSTM to predict the next character of a text, with braze compiling it all."""

import argparse

import torch
from torch import nn

TEXT = "the quick brown fox jumps over the lazy dog, and five boxing wizards jump quickly. " * 8
ALPHABET = sorted(set(TEXT))
BATCH, LENGTH, WIDTH, STEPS = 16, 8, 64, 50


class Cell(nn.Module):
    """Written out, because Dynamo does not trace nn.LSTM. The gates fuse with the state's update."""

    def __init__(self):
        super().__init__()
        self.from_input = nn.Linear(WIDTH, 4 * WIDTH)
        self.from_hidden = nn.Linear(WIDTH, 4 * WIDTH, bias=False)

    def forward(self, x, hidden, memory):
        admit, keep, news, show = (self.from_input(x) + self.from_hidden(hidden)).chunk(4, -1)
        memory = keep.sigmoid() * memory + admit.sigmoid() * news.tanh()
        return show.sigmoid() * memory.tanh(), memory


class LanguageModel(nn.Module):
    def __init__(self, dropout):
        super().__init__()
        self.embedding = nn.Embedding(len(ALPHABET), WIDTH)
        self.cells = nn.ModuleList([Cell(), Cell()])
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(WIDTH, len(ALPHABET))

    def forward(self, tokens, targets):
        """The loss, for tokens and targets of shape [length, batch]."""
        sequence = self.embedding(tokens)
        for cell in self.cells:
            hidden = memory = torch.zeros_like(sequence[0])
            outputs = []
            for x in sequence:
                hidden, memory = cell(x, hidden, memory)
                outputs.append(hidden)
            sequence = self.dropout(torch.stack(outputs))
        return nn.functional.cross_entropy(self.head(sequence).flatten(0, 1), targets.flatten())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dropout", type=float, default=0.2)
    parser.add_argument("--eager", action="store_true", help="do not compile")
    arguments = parser.parse_args()

    torch.manual_seed(0)
    model = LanguageModel(arguments.dropout)
    if not arguments.eager:
        # With these two settings, anything that braze does not compile is an error.
        model.compile(backend="braze", fullgraph=True, options={"strict": True})
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

    text = torch.tensor([ALPHABET.index(character) for character in TEXT])
    for step, starts in enumerate(torch.randint(len(text) - LENGTH, (STEPS, BATCH)), 1):
        places = starts + torch.arange(LENGTH)[:, None]
        loss = model(text[places], text[places + 1])
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        print(f"step {step}: loss {loss.item():.5f}")


if __name__ == "__main__":
    main()
