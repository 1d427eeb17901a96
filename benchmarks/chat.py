"""Races a 4-bit chat model against onnxruntime and llama.cpp, in tokens per second.

One program, written for onnxruntime, drives both it and braze, with each cache bound as an input
and as an output. Both give logits for every token of a prompt, and llama.cpp only for the last.
"""

import argparse
import importlib
import json
import os
import runpy
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import llama_cpp_peer
import numpy as np
from memory import in_fresh_process, peak_resident_mib
from numpy.typing import NDArray
from timing import wait_until_idle

EXAMPLE = runpy.run_path(str(Path(__file__).resolve().parents[1] / "examples/chat.py"))
CONTEXTS = (128, 1500)
CAPACITY = 2048
STEPS = 32
ROUNDS = 3
# Both round activations to 8 bits, and a rounding that falls the other way spreads.
TOLERANCE = 0.05


class Speeds(NamedTuple):
    prefill: float
    decode: float


class Decoder:
    def __init__(self, runtime: str, folder: Path, capacity: int = CAPACITY) -> None:
        config = json.loads((folder / "genai_config.json").read_bytes())["model"]
        self.vocabulary = config["vocab_size"]
        self.session = importlib.import_module(runtime).InferenceSession(folder / "model.onnx")
        self.binding = self.session.io_binding()
        self.caches = []
        for port in self.session.get_inputs():
            if port.name.startswith("past_key_values"):
                cache = np.zeros((1, port.shape[1], capacity, config["decoder"]["head_size"]), "f")
                place = ("cpu", 0, np.float32, cache.shape, cache.ctypes.data)
                self.binding.bind_input(port.name, *place)
                self.binding.bind_output(port.name.replace("past_key_values", "present"), *place)
                self.caches.append(cache)

    def seconds_for(
        self, tokens: NDArray[np.int64], past: int, logits: NDArray[np.float32]
    ) -> float:
        self.binding.bind_cpu_input("input_ids", tokens)
        self.binding.bind_cpu_input("attention_mask", np.ones((1, past + tokens.size), np.int64))
        self.binding.bind_output("logits", "cpu", 0, np.float32, logits.shape, logits.ctypes.data)
        start = time.perf_counter()
        self.session.run_with_iobinding(self.binding)
        return time.perf_counter() - start

    def talk(self, context: int) -> tuple[Speeds, NDArray[np.float32]]:
        """Takes a prompt, and then single tokens. Returns those tokens' logits too."""
        tokens = np.random.default_rng(0).integers(200, 3000, (1, context + STEPS))
        wait_until_idle()
        prefill = self.seconds_for(
            tokens[:, :context], 0, np.ones((1, context, self.vocabulary), "f")
        )
        logits = np.ones((STEPS, 1, 1, self.vocabulary), "f")
        steps = [
            self.seconds_for(tokens[:, i : i + 1], i, row) for i, row in enumerate(logits, context)
        ]
        return Speeds(context / prefill, 1 / statistics.median(steps)), logits


def best(rounds: list[Speeds]) -> Speeds:
    return Speeds(*map(max, zip(*rounds, strict=True)))


def race(folder: Path, has_llama: bool) -> None:
    decoders = {runtime: Decoder(runtime, folder) for runtime in ("braze", "onnxruntime")}
    llama = llama_cpp_peer.LlamaCpp(EXAMPLE["REPOSITORY"]) if has_llama else None
    for context in CONTEXTS:
        rounds: dict[str, list[Speeds]] = {}
        for _ in range(ROUNDS):
            results = {who: decoder.talk(context) for who, decoder in decoders.items()}
            got, want = (logits for _, logits in results.values())
            if not (error := np.linalg.norm(got - want) / np.linalg.norm(want)) < TOLERANCE:
                sys.exit(f"the logits differ by {error:.1e} after {context} tokens")
            for who, (speeds, _) in results.items():
                rounds.setdefault(who, []).append(speeds)
        if llama:
            wait_until_idle()
            rounds["llama.cpp"] = [
                Speeds(*speeds) for speeds in llama.speeds(context, STEPS, ROUNDS)
            ]
        ours = best(rounds["braze"])
        for who, theirs in ((who, best(speeds)) for who, speeds in rounds.items()):
            print(
                f"context {context:4} {who:12} prefill {theirs.prefill:5.0f} "
                f"({ours.prefill / theirs.prefill:.2f}x)  decode {theirs.decode:4.0f} "
                f"({ours.decode / theirs.decode:.2f}x)"
            )


def footprint(runtime: str, folder: Path) -> str:
    importlib.import_module(runtime)
    start = time.perf_counter()
    decoder = Decoder(runtime, folder)
    text = f"ready in {time.perf_counter() - start:.2f} s"
    for context in CONTEXTS:
        decoder.talk(context)
        text += f", {peak_resident_mib():.0f} MiB by {context} tokens"
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-llama", action="store_true", help="leave out llama.cpp")
    has_llama = not parser.parse_args().no_llama
    folder = EXAMPLE["four_bit_model"]()
    race(folder, has_llama)
    for capacity in (256, 8192):
        decoder = Decoder("braze", folder, capacity)
        speed = best([decoder.talk(CONTEXTS[0])[0] for _ in range(ROUNDS)]).decode
        print(f"context {CONTEXTS[0]} in a cache of {capacity}: braze decodes {speed:.0f}")
    print("onnxruntime:", in_fresh_process(footprint, "onnxruntime", folder))
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(BRAZE_CACHE_DIR=cache, BRAZE_CACHE_BYTES="")
        for state in ("empty", "filled"):
            print(f"braze, cache {state}:", in_fresh_process(footprint, "braze", folder))


if __name__ == "__main__":
    main()
