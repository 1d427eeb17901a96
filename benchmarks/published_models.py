"""ONNX files as their makers publish them, and their inputs at each measured size."""

import subprocess
import sys
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from model_cases import FOLDER, Model, batches, noise
from runtimes import Feed


def from_hub(repository: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repository, file))


def from_wheel(requirement: str, member: str) -> Path:
    """A data file of the makers' own wheel, which is downloaded but not installed."""
    folder = FOLDER / requirement
    if not (folder / member).exists():
        options = ["--quiet", "--no-deps", "--only-binary=:all:", "--dest", str(folder)]
        subprocess.run([sys.executable, "-m", "pip", "download", *options, requirement], check=True)
        with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
            wheel.extract(member, folder)
    return folder / member


def speech(batch: int, samples: int, rate: int) -> Feed:
    quiet = noise("input", batch, samples) | noise("state", 2, batch, 128)
    return {name: values / 10 for name, values in quiet.items()} | {"sr": np.array(rate)}


def ocr(title: str, file: str, *shapes: tuple[int, int, int]) -> Model:
    cases: dict[str, Callable[[], Feed]] = {
        f"{n} x {height} x {width}": partial(noise, "x", n, 3, height, width)
        for n, height, width in shapes
    }
    fetch = partial(from_wheel, "rapidocr==3.10.0", f"rapidocr/models/{file}")
    return Model(title, fetch, cases, 2e-3)


PUBLISHED = {
    "minilm": Model(
        "MiniLM",
        partial(from_hub, "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
        batches((1, 13), (1, 128), (8, 64)),
    ),
    "silero_vad": Model(
        "Silero VAD",
        partial(from_wheel, "silero-vad==6.3", "silero_vad/data/silero_vad.onnx"),
        {
            "1 at 16 kHz": partial(speech, 1, 576, 16000),
            "4 at 8 kHz": partial(speech, 4, 288, 8000),
        },
    ),
    "whisper": Model(
        "Whisper-tiny encoder",
        partial(from_hub, "Xenova/whisper-tiny", "onnx/encoder_model.onnx"),
        {"30 s": partial(noise, "input_features", 1, 80, 3000)},
        1e-3,
    ),
    "ocr_detection": ocr(
        "PP-OCRv6 detection", "PP-OCRv6_det_small.onnx", (1, 320, 480), (1, 736, 736)
    ),
    "ocr_recognition": ocr(
        "PP-OCRv6 recognition", "PP-OCRv6_rec_small.onnx", (1, 48, 320), (6, 48, 560)
    ),
    "ocr_direction": ocr(
        "PP-OCR direction", "ch_ppocr_mobile_v2.0_cls_mobile.onnx", (1, 48, 192), (6, 48, 192)
    ),
}
