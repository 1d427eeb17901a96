"""Turns phonemes into speech with a Piper voice, and writes it as a WAV file.

    python speak.py [speech.wav ["həlˈoʊ wˈɜːld"]]

`espeak-ng -q --ipa -v en-us "Any text"` prints the phonemes of a text. The first run downloads the
voice, 63 MB, from Hugging Face.
"""  # noqa: RUF002

import json
import sys
import wave
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

import braze

REPOSITORY = "rhasspy/piper-voices"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
PHONEMES = "wˈʌn kəmpˈaɪl sˈɜːvz ˈɛvɹi ʃˈeɪp."  # noqa: RUF001


def speak(phonemes: str) -> tuple[NDArray[np.float32], int]:
    """The samples, and how many of them make a second."""
    voice = json.loads(Path(hf_hub_download(REPOSITORY, f"{VOICE}.json")).read_bytes())
    numbers = voice["phoneme_id_map"]
    if unknown := set(phonemes) - numbers.keys():
        sys.exit(f"the voice has no phonemes {sorted(unknown)}")
    # Piper was trained with marks at both ends, and a pause between all symbols.
    ids = [number for symbol in "_".join(f"^{phonemes}$") for number in numbers[symbol]]
    scales = [voice["inference"][name] for name in ("noise_scale", "length_scale", "noise_w")]

    # The model predicts how long each phoneme lasts, so only a run can tell the output's length.
    executable = braze.compile(hf_hub_download(REPOSITORY, VOICE))
    inputs = {
        "input": np.array([ids]),
        "input_lengths": np.array([len(ids)]),
        "scales": np.array(scales, np.float32),
    }
    return executable.run(inputs)["output"].ravel(), voice["audio"]["sample_rate"]


def main() -> None:
    path = sys.argv[1] if len(sys.argv) > 1 else "speech.wav"
    samples, rate = speak(sys.argv[2] if len(sys.argv) > 2 else PHONEMES)
    with wave.open(path, "wb") as file:
        file.setparams((1, 2, rate, len(samples), "NONE", ""))
        file.writeframes((samples.clip(-1, 1) * 32767).astype("<i2").tobytes())
    print(f"{path}: {len(samples) / rate:.2f} s of speech")


if __name__ == "__main__":
    main()
