"""Published files whose shapes or branches depend on data."""

from functools import partial
from pathlib import Path

import numpy as np
from model_cases import Model, converted, noise
from published_models import from_hub
from runtimes import Feed


def decoding_step(tokens: int, past: int) -> Feed:
    feed = noise("encoder_hidden_states", 1, 1500, 384)
    for layer in range(4):
        for side, length in [("decoder", past), ("encoder", 1500 if past else 0)]:
            for part in ("key", "value"):
                feed |= noise(f"past_key_values.{layer}.{side}.{part}", 1, 6, length, 64)
    ids = np.random.default_rng(0).integers(100, 5000, (1, tokens))
    return feed | {"input_ids": ids, "use_cache_branch": np.array([past > 0])}


def piper_phonemes(count: int) -> Feed:
    """Both scales of noise are 0, so that the runtimes' results can be compared."""
    ids = np.random.default_rng(0).integers(4, 60, (1, count))
    return {"input": ids, "input_lengths": np.array([count]), "scales": np.array([0, 1, 0], "f")}


def kokoro_phonemes(count: int) -> Feed:
    ids = np.random.default_rng(0).integers(43, 68, (1, count))
    style = noise("style", 1, 256)["style"] / 6
    return {"input_ids": ids, "style": style, "speed": np.ones(1, "f")}


def add_vocoder_features(source: Path, result: Path) -> None:
    """The vocoder magnifies rounding errors without bound, so its input becomes an output too."""
    import onnx

    model = onnx.load(source)
    first = next(n for n in model.graph.node if n.op_type == "LeakyRelu" and "generator" in n.name)
    port = onnx.helper.make_tensor_value_info(first.input[0], onnx.TensorProto.FLOAT, None)
    model.graph.output.append(port)
    onnx.save(model, result, format="protobuf")


KOKORO = partial(from_hub, "onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")

DYNAMIC = {
    "whisper_decoder": Model(
        "Whisper-tiny's merged decoder",
        partial(from_hub, "Xenova/whisper-tiny", "onnx/decoder_model_merged.onnx"),
        {
            "4 tokens": partial(decoding_step, 4, 0),
            "1 token after 40": partial(decoding_step, 1, 40),
        },
    ),
    "piper": Model(
        "Piper",
        partial(
            from_hub, "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
        ),
        {f"{count} phonemes": partial(piper_phonemes, count) for count in (21, 90)},
        2e-3,
    ),
    "kokoro": Model(
        "Kokoro",
        partial(converted, "kokoro", KOKORO, add_vocoder_features),
        {f"{count} phonemes": partial(kokoro_phonemes, count) for count in (9, 20)},
        1e-3,
        chaotic_outputs=1,
    ),
}
