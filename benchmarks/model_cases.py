"""The measured models: their ONNX files, and their inputs at each measured size."""

import logging
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from runtimes import Feed

FOLDER = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "braze/models"


def model_file(name: str) -> Path:
    """Exports the model the first time, in another process so that this one has no PyTorch."""
    file = FOLDER / f"{name}.onnx"
    if not file.exists():
        print(f"exporting {file}", flush=True)
        FOLDER.mkdir(parents=True, exist_ok=True)
        script, unfinished = Path(__file__).with_name("export_model.py"), file.with_suffix(".part")
        subprocess.run([sys.executable, script, name, unfinished], check=True)
        unfinished.replace(file)
    return file


def converted(name: str, fetch: Callable[[], Path], convert: Callable[[Path, Path], None]) -> Path:
    file = FOLDER / f"{name}.onnx"
    if not file.exists():
        logging.disable(logging.WARNING)  # The quantisers report on every channel.
        FOLDER.mkdir(parents=True, exist_ok=True)
        convert(fetch(), file.with_suffix(".part"))
        file.with_suffix(".part").replace(file)
    return file


def sentences(batch: int, sequence: int) -> Feed:
    """A batch whose rows end in more and more padding."""
    lengths = sequence - (1 + np.arange(batch)) * sequence // (4 * batch)
    mask = (np.arange(sequence) < lengths[:, None]).astype(np.int64)
    return {
        "input_ids": np.random.default_rng(0).integers(30522, size=mask.shape) * mask,
        "attention_mask": mask,
        "token_type_ids": np.zeros_like(mask),
    }


def noise(name: str, *shape: int) -> Feed:
    return {name: np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)}


def images(batch: int) -> Feed:
    return noise("pixel_values", batch, 3, 224, 224)


def gpt2_step(past: int, sequence: int) -> Feed:
    random = np.random.default_rng(0)
    return {
        "input_ids": random.integers(50257, size=(1, sequence)),
        "attention_mask": np.ones((1, past + sequence), np.int64),
        "position_ids": np.arange(past, past + sequence)[None],
        **{
            f"past.{layer}.{kind}": random.standard_normal((1, 12, past, 64), np.float32)
            for layer in range(12)
            for kind in ("key", "value")
        },
    }


class Model(NamedTuple):
    title: str
    fetch: Callable[[], Path]
    cases: dict[str, Callable[[], Feed]]
    # The error that is allowed, as a share of an output's largest value.
    tolerance: float = 1e-4
    # How many of the first outputs are judged only by their shapes.
    chaotic_outputs: int = 0


def batches(*sizes: tuple[int, int]) -> dict[str, Callable[[], Feed]]:
    return {f"{batch} x {length}": partial(sentences, batch, length) for batch, length in sizes}


def exported(name: str, title: str, cases: dict[str, Callable[[], Feed]]) -> dict[str, Model]:
    return {name: Model(title, partial(model_file, name), cases)}


MODELS = {
    **exported("minilm", "MiniLM", batches((1, 13), (1, 128), (7, 61), (2, 500))),
    **exported("bert", "BERT-base", batches((1, 128), (4, 77))),
    **exported("vit", "ViT-base", {"1 image": partial(images, 1)}),
    **exported(
        "whisper", "Whisper-tiny encoder", {"30 s": partial(noise, "input_features", 1, 80, 3000)}
    ),
    **exported(
        "gpt2",
        "GPT-2",
        {
            "prefill of 128": partial(gpt2_step, 0, 128),
            "1 token after 128": partial(gpt2_step, 128, 1),
            "1 token after 512": partial(gpt2_step, 512, 1),
        },
    ),
    **exported(
        "resnet", "ResNet-50", {"1 image": partial(images, 1), "4 images": partial(images, 4)}
    ),
}
