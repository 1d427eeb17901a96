"""Exports one of the measured models to ONNX, with its published weights."""

import argparse
import logging
import shutil
import subprocess
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import torch
import transformers
from huggingface_hub import hf_hub_download
from torch import Tensor, nn


class ByName(nn.Module):
    """Passes its arguments to `model` as `inputs`, and picks `output` from the result."""

    def __init__(self, model: nn.Module, inputs: list[str], output: str) -> None:
        super().__init__()
        self.model, self.inputs, self.output = model, inputs, output

    def forward(self, *tensors: Tensor) -> Tensor:
        result: Tensor = self.model(**dict(zip(self.inputs, tensors, strict=True)))[self.output]
        return result


@torch.no_grad()
def trace(
    file: Path, model: nn.Module, inputs: dict[str, Tensor], axes: dict[int, str], output: str
) -> None:
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            ByName(model, list(inputs), output).eval(),
            tuple(inputs.values()),
            file,
            input_names=list(inputs),
            output_names=[output],
            dynamic_axes=dict.fromkeys(inputs, axes),
            dynamo=False,
            opset_version=17,
        )


def minilm(file: Path) -> None:
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), file)


def bert(file: Path) -> None:
    model = transformers.BertModel.from_pretrained("google-bert/bert-base-uncased")
    # With padding, so that the trace keeps the mask.
    mask = torch.tensor([[1, 1, 1], [1, 1, 0]])
    inputs = {"input_ids": mask * 7, "attention_mask": mask, "token_type_ids": mask * 0}
    trace(file, model, inputs, {0: "batch", 1: "seq"}, "last_hidden_state")


def vit(file: Path) -> None:
    model = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    trace(file, model, {"pixel_values": torch.zeros(2, 3, 224, 224)}, {0: "batch"}, "logits")


def whisper(file: Path) -> None:
    model = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    inputs = {"input_features": torch.zeros(2, 80, 3000)}
    trace(file, model, inputs, {0: "batch"}, "last_hidden_state")


def gpt2(file: Path) -> None:
    script = Path(__file__).parents[1] / "examples/export_gpt2.py"
    subprocess.run([sys.executable, script, file], check=True)


def resnet(file: Path) -> None:
    model = transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50")
    trace(file, model, {"pixel_values": torch.zeros(2, 3, 224, 224)}, {0: "batch"}, "logits")


EXPORTERS: dict[str, Callable[[Path], None]] = {
    export.__name__: export for export in (minilm, bert, vit, whisper, gpt2, resnet)
}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=EXPORTERS)
    parser.add_argument("file", type=Path)
    args = parser.parse_args()
    transformers.logging.set_verbosity(logging.ERROR)
    EXPORTERS[args.name](args.file)
