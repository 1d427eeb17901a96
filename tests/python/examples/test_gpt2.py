"""The GPT-2 examples, on a tiny model with random weights."""

import runpy
from pathlib import Path

import torch
from folders import ROOT
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import GPT2Config, GPT2LMHeadModel

EXPORTER = ROOT / "examples/export_gpt2.py"
WORDS = 97


def test_the_example_generates_what_pytorch_does_with_no_cache(run_program):
    torch.manual_seed(0)
    # Large weights, or else the model would only repeat its last token.
    config = GPT2Config(vocab_size=WORDS, n_embd=32, n_layer=2, n_head=2, initializer_range=0.3)
    model = GPT2LMHeadModel(config).eval()
    model.save_pretrained("tiny")
    tokenizer = Tokenizer(models.WordLevel({str(word): word for word in range(WORDS)}, "0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save("tokenizer.json")

    expected = [5, 81, 17, 40, 3]
    prompt = " ".join(map(str, expected))
    for _ in range(70):
        expected.append(int(model(torch.tensor([expected])).logits[0, -1].argmax()))
    assert len(set(expected)) > 10

    # In this process, which has already paid for importing transformers.
    runpy.run_path(str(EXPORTER))["export"](Path("tiny.onnx"), "tiny")
    options = ["--tokens=70", "--tokenizer=tokenizer.json"]
    text = run_program("examples/generate_gpt2.py", "tiny.onnx", prompt, *options).stdout
    assert list(map(int, text.split())) == expected
