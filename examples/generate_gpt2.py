"""Continues a text with GPT-2, always choosing the likeliest token.

    python export_gpt2.py gpt2.onnx
    python generate_gpt2.py gpt2.onnx "The best way to learn is" [--tokens 40]

The model is compiled once. The same code reads the whole prompt with an empty cache, and then one
token at a time as the cache grows.
"""

import argparse
import itertools
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import braze

REPOSITORY = "openai-community/gpt2"


def generate(executable: braze.Executable, prompt: list[int]) -> Iterator[int]:
    # Each cached tensor is [batch, heads, past, head size].
    cache = {
        spec.name: np.empty((1, int(spec.shape[1]), 0, int(spec.shape[3])), np.float32)
        for spec in executable.inputs
        if spec.name.startswith("past.")
    }
    past, tokens = 0, prompt
    while True:
        total = past + len(tokens)
        outputs = executable.run(
            {
                "input_ids": np.array([tokens]),
                "attention_mask": np.ones((1, total), np.int64),
                "position_ids": np.arange(past, total)[None],
                **cache,
            }
        )
        cache = {name: outputs[name.replace("past", "present")] for name in cache}
        past, tokens = total, [int(outputs["logits"][0, -1].argmax())]
        yield tokens[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a file from export_gpt2.py")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=40, help="the most to add")
    parser.add_argument("--tokenizer", help="a tokenizer.json, if not GPT-2's own")
    args = parser.parse_args()

    tokenizer = Tokenizer.from_file(args.tokenizer or hf_hub_download(REPOSITORY, "tokenizer.json"))
    prompt, end = tokenizer.encode(args.prompt).ids, tokenizer.token_to_id("<|endoftext|>")
    if not prompt or args.tokens < 1:
        parser.error("give a prompt, and at least one token to add")

    try:
        stream = itertools.islice(generate(braze.compile(args.model), prompt), args.tokens)
        start = time.perf_counter()
        added = list(itertools.takewhile(lambda token: token != end, stream))
    except braze.Error as error:
        sys.exit(str(error))
    print(f"{len(added)} tokens in {time.perf_counter() - start:.2f} s", file=sys.stderr)
    print(tokenizer.decode(prompt + added))


if __name__ == "__main__":
    main()
