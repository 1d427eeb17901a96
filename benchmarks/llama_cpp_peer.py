"""llama.cpp's programs, which must be on the PATH, on a Llama model with Q4_0 weights.

Q4_0 is the builder's own scheme: 4 bits for each weight, and a scale for each 32.
conda-forge's build uses no AVX, so put one that was built on this machine first on the PATH.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from huggingface_hub import snapshot_download

THREADS = str(len(os.sched_getaffinity(0)))


def write_gguf(source: Path, file: Path) -> None:
    import gguf
    from safetensors.torch import load_file

    config = json.loads((source / "config.json").read_bytes())
    layers, heads = config["num_hidden_layers"], config["num_attention_heads"]
    writer = gguf.GGUFWriter(file, "llama")
    writer.add_block_count(layers)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    vocabulary = json.loads((source / "vocab.json").read_bytes())
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer, quiet=True)

    names, kind = (
        gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers),
        gguf.GGMLQuantizationType.Q4_0,
    )
    for name, tensor in load_file(source / "model.safetensors").items():
        values = tensor.float().numpy()
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp rotates neighbouring features, where the model pairs a head's two halves.
            halves = values.reshape(-1, 2, config["hidden_size"] // heads // 2, values.shape[1])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        own_name = names.get_name(name, try_suffixes=(".weight",))
        if values.ndim == 1:
            writer.add_tensor(own_name, values)
        else:
            writer.add_tensor(own_name, gguf.quantize(values, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


class LlamaCpp:
    def __init__(self, repository: str) -> None:
        self._folder = tempfile.TemporaryDirectory()
        self._file = Path(self._folder.name, "model.gguf")
        write_gguf(Path(snapshot_download(repository)), self._file)
        # Its benchmark shows no logits, so this checks that the file is the model.
        text = output_of("llama-simple", "-m", self._file, "-n", "6", "Monday, Tuesday, Wednesday,")
        if "Thursday, Friday" not in text:
            sys.exit(f"llama.cpp's model is wrong: it says {text!r}")

    def speeds(self, context: int, steps: int, rounds: int) -> Iterator[tuple[float, float]]:
        """Tokens per second for a prompt and the steps after it, with each of its attentions."""

        def best(*options: str) -> float:
            command = ["llama-bench", "-m", str(self._file), "-t", THREADS, "-r", str(rounds)]
            return float(
                max(json.loads(output_of(*command, "-o", "json", *options))[0]["samples_ts"])
            )

        for flash in "01":
            yield (
                best("-fa", flash, "-p", str(context), "-n", "0"),
                best("-fa", flash, "-p", "0", "-n", str(steps), "-d", str(context)),
            )
