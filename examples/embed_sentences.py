"""Embeds sentences with all-MiniLM-L6-v2, and prints the cosine similarity of each pair.

    python embed_sentences.py ["A sentence." "Another."...]

The first run downloads the model, 90 MB, from Hugging Face.
"""

import itertools
import sys

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

import braze

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "A cat is asleep on the sofa.",
    "The kitten naps on the couch.",
    "The central bank raised interest rates again.",
    "Borrowing costs went up after the Fed's meeting.",
]


def embed(sentences: list[str]) -> NDArray[np.float64]:
    """One unit vector for each sentence."""
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    executable = braze.compile(hf_hub_download(REPOSITORY, "onnx/model.onnx"))

    # The compiled model takes any length, so padding to the longest sentence is enough.
    tokenizer.enable_padding()
    encodings = tokenizer.encode_batch(sentences)
    ids = np.array([encoding.ids for encoding in encodings])
    mask = np.array([encoding.attention_mask for encoding in encodings])
    outputs = executable.run(
        {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    )

    pooled = (outputs["last_hidden_state"] * mask[..., None]).sum(axis=1)
    return pooled / np.linalg.norm(pooled, axis=1, keepdims=True)


def main() -> None:
    sentences = sys.argv[1:] or SENTENCES
    if len(sentences) < 2:
        sys.exit("give at least two sentences")
    vectors = embed(sentences)
    pairs = itertools.combinations(range(len(sentences)), 2)
    for similarity, i, j in sorted(
        ((vectors[i] @ vectors[j], i, j) for i, j in pairs), reverse=True
    ):
        print(f"{similarity:5.2f}  {sentences[i]} | {sentences[j]}")


if __name__ == "__main__":
    main()
