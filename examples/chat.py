"""Talks with SmolLM2-135M-Instruct, whose weights have 4 bits, and streams its answers.

    python chat.py ["A question"]

With no question, it reads one from each line until the input ends. The first run downloads the
model, 270 MB, from Hugging Face, and quantises it with onnxruntime-genai's builder, which needs
`pip install onnxruntime-genai onnx-ir torch transformers`.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import braze

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODELS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "braze", "models")
CONTEXT = 4096
LONGEST_ANSWER = 256
# A prompt goes in pieces, since the model gives logits for each of their tokens.
PIECE = 256


def four_bit_model() -> Path:
    """The folder that the builder wrote."""
    folder = MODELS / "smollm2-int4"
    if not folder.exists():
        MODELS.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=MODELS) as scratch:
            command = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-p", "int4"]
            command += ["-e", "cpu", "-i", snapshot_download(REPOSITORY)]
            command += ["-o", f"{scratch}/model", "-c", f"{scratch}/cache"]
            quiet = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
            result = subprocess.run(command, capture_output=True, text=True, env=quiet, check=False)
            if result.returncode != 0:
                sys.exit(f"{result.stderr}\nthe builder failed: see the top of {__file__}")
            Path(scratch, "model").rename(folder)
    return folder


class Chat:
    def __init__(self, folder: Path) -> None:
        config = json.loads((folder / "genai_config.json").read_bytes())["model"]
        self.end_of_turn = config["eos_token_id"]
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        # What a user types is only text, even if it spells a marker.
        self.tokenizer.encode_special_tokens = True
        self.session = braze.InferenceSession(folder / "model.onnx")
        self.binding = self.session.io_binding()
        self.length = 0
        self.pending = [*self.turn("system", "You are a helpful assistant."), *self.ending()]

        # Each cache is both an input and an output, so a step writes only its new rows.
        decoder = config["decoder"]
        shape = (1, decoder["num_key_value_heads"], CONTEXT, decoder["head_size"])
        for port in self.session.get_inputs():
            if port.name.startswith("past_key_values"):
                cache = braze.OrtValue.ortvalue_from_shape_and_type(shape, np.float32)
                present = port.name.replace("past_key_values", "present")
                self.binding.bind_ortvalue_input(port.name, cache)
                self.binding.bind_ortvalue_output(present, cache)

    def turn(self, role: str, text: str = "") -> list[int]:
        start = self.tokenizer.token_to_id("<|im_start|>")
        return [start, *self.tokenizer.encode(f"{role}\n{text}").ids]

    def ending(self) -> list[int]:
        return [self.end_of_turn, *self.tokenizer.encode("\n").ids]

    def most_likely_after(self, tokens: list[int]) -> int:
        for start in range(0, len(tokens), PIECE):
            ids = np.array([tokens[start : start + PIECE]], np.int64)
            self.length += ids.size
            self.binding.bind_cpu_input("input_ids", ids)
            self.binding.bind_cpu_input("attention_mask", np.ones((1, self.length), np.int64))
            self.binding.bind_output("logits")
            self.session.run_with_iobinding(self.binding)
        return int(self.binding.get_outputs()[-1].numpy()[0, -1].argmax())

    def answer(self, question: str) -> Iterator[str]:
        """Yields the text of each token as it is chosen."""
        tokens = [*self.pending, *self.turn("user", question), *self.ending()]
        tokens += self.turn("assistant")
        if self.length + len(tokens) + LONGEST_ANSWER > CONTEXT:
            sys.exit(f"the conversation would outgrow its {CONTEXT} tokens")
        stream = DecodeStream(skip_special_tokens=True)
        for _ in range(LONGEST_ANSWER):
            tokens = [self.most_likely_after(tokens)]
            if tokens == [self.end_of_turn]:
                tokens = []
                break
            yield stream.step(self.tokenizer, tokens[0]) or ""
        self.pending = [*tokens, *self.ending()]


def typed_questions() -> Iterator[str]:
    while True:
        try:
            yield input("> " if sys.stdin.isatty() else "")
        except (EOFError, KeyboardInterrupt):
            return


def main() -> None:
    chat = Chat(four_bit_model())
    for question in [" ".join(sys.argv[1:])] if sys.argv[1:] else typed_questions():
        times = []
        for text in chat.answer(question):
            # The model's text must not control the terminal.
            print("".join(c for c in text if c.isprintable() or c in "\n\t"), end="", flush=True)
            times.append(time.perf_counter())
        print(flush=True)
        if len(times) > 1:
            print(f"[{(len(times) - 1) / (times[-1] - times[0]):.0f} tokens/s]", file=sys.stderr)


if __name__ == "__main__":
    main()
