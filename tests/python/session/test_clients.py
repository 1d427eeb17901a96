"""Published programs, unchanged but for the class of their sessions."""

import shutil

import numpy as np
import onnxruntime
import pytest
import torch
from comparison import assert_close
from huggingface_hub import hf_hub_download

import braze


def with_each_runtime(program):
    """The results of `program` with braze's class, which it must use, and then onnxruntime's."""
    sessions = []

    class Recorded(braze.InferenceSession):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            sessions.append(self)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(onnxruntime, "InferenceSession", Recorded)
        ours = program()
    assert sessions
    return ours, program()


def syllables(rate):
    """Two seconds of vowels, with silence before and after them."""
    time = np.arange(2 * rate) / rate
    phase = 2 * np.pi * np.cumsum(120 + 30 * np.sin(2 * np.pi * 1.5 * time)) / rate
    formants = (500 + 200 * np.sin(9 * time), 1500 + 500 * np.cos(7 * time), 2600)
    voice = sum(
        np.sin(k * phase) * sum(np.exp(-(((k * 120 - f) / 150) ** 2)) for f in formants) / k
        for k in range(1, 30)
    )
    loud = voice * np.abs(np.sin(2 * np.pi * 2 * time))
    return torch.from_numpy(np.pad(loud, rate).astype(np.float32))


@pytest.mark.parametrize("rate", [16000, 8000])
def test_silero_vad(rate, cache):
    threads = torch.get_num_threads()
    import silero_vad  # Here, because it sets PyTorch's thread count.

    torch.set_num_threads(threads)

    def detect():
        detector, audio = silero_vad.load_silero_vad(onnx=True), syllables(rate)
        spans = silero_vad.get_speech_timestamps(audio, detector, sampling_rate=rate)
        return spans, detector.audio_forward(torch.stack([audio, audio.flip(0)]), rate)

    (our_spans, ours), (their_spans, theirs) = with_each_runtime(detect)
    assert our_spans == their_spans != []
    assert_close(ours, theirs, absolute=1e-4)


def test_fastembed(minilm_file, tmp_path):
    from fastembed import TextEmbedding  # Here, because it is slow to import.

    shutil.copy(minilm_file, tmp_path / "model.onnx")
    for name in ("config", "special_tokens_map", "tokenizer", "tokenizer_config"):
        shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"{name}.json"), tmp_path)
    texts = ["A cat sleeps.", "", "Kernels that share their loops share their caches. " * 9, "猫"]

    def embed():
        model = TextEmbedding(
            "sentence-transformers/all-MiniLM-L6-v2",
            cache_dir=str(tmp_path / "unused"),
            threads=2,
            specific_model_path=str(tmp_path),
        )
        return [*model.embed(texts, batch_size=3), *model.query_embed("What sleeps?")]

    ours, theirs = with_each_runtime(embed)
    assert_close(ours, theirs, absolute=1e-5)
