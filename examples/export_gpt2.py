"""Exports GPT-2 to ONNX with its cache of keys and values, as one graph for every step.

    python export_gpt2.py gpt2.onnx [--model NAME_OR_FOLDER]

The graph takes `input_ids`, `attention_mask`, `position_ids` and each layer's `past.N.key` and
`past.N.value`. It gives `logits`, `present.N.key` and `present.N.value`. The past of a prompt is
empty, and the past of each later token is the present of the step before.
"""

import argparse
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache, GPT2LMHeadModel

REPOSITORY = "openai-community/gpt2"


class WithCache(torch.nn.Module):
    """Takes and gives the cache as plain tensors."""

    def __init__(self, model: GPT2LMHeadModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Tensor, mask: Tensor, positions: Tensor, *past: Tensor) -> list[Tensor]:
        cache: Any = DynamicCache()
        for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys, values, layer)
            # `update` appends to an empty tensor, which would be exported as a copy.
            cache.layers[layer].keys, cache.layers[layer].values = keys, values
        logits = self.model(
            ids, attention_mask=mask, position_ids=positions, past_key_values=cache, use_cache=True
        ).logits
        return [logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))]


@torch.no_grad()
def export(file: Path, source: str = REPOSITORY) -> None:
    model = GPT2LMHeadModel.from_pretrained(source)
    layers, heads, width = model.config.n_layer, model.config.n_head, model.config.n_embd
    slots = [f"{layer}.{kind}" for layer in range(layers) for kind in ("key", "value")]

    # Use sizes above 1 and some padding, so that the trace records the general case.
    batch, past, seq = 2, 5, 3
    mask = torch.ones(batch, past + seq, dtype=torch.int64)
    mask[0, 0] = 0
    inputs = {
        "input_ids": torch.ones(batch, seq, dtype=torch.int64),
        "attention_mask": mask,
        "position_ids": torch.arange(past, past + seq).repeat(batch, 1),
        **{f"past.{slot}": torch.zeros(batch, heads, past, width // heads) for slot in slots},
    }
    axes = {
        "input_ids": {0: "batch", 1: "seq"},
        "attention_mask": {0: "batch", 1: "past + seq"},
        "position_ids": {0: "batch", 1: "seq"},
        **{f"past.{slot}": {0: "batch", 2: "past"} for slot in slots},
    }
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            WithCache(model).eval(),
            tuple(inputs.values()),
            file,
            input_names=list(inputs),
            output_names=["logits", *(f"present.{slot}" for slot in slots)],
            dynamic_axes=axes,
            dynamo=False,
            opset_version=17,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--model", default=REPOSITORY)
    args = parser.parse_args()
    export(args.file, args.model)
