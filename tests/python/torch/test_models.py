"""Whole architectures, tiny and randomly weighted, match eager in outputs and every gradient."""

import copy

import pytest
import torch
import transformers as tf

VOCABULARY, WIDTH, HEADS, INNER = 50, 32, 4, 48
TOKENS = {"vocab_size": VOCABULARY, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
ENCODER = {
    "hidden_size": WIDTH,
    "num_hidden_layers": 1,
    "num_attention_heads": HEADS,
    "intermediate_size": INNER,
}
# A batch and a length. Dynamo would specialise on a size that equals another by chance.
SIZES = [(5, 13), (2, 22)]


def text(batch, length, prefix=""):
    """One row is padded on the left, which fully masks some of a causal model's queries."""
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[-1, :2] = 0
    tokens = torch.randint(3, VOCABULARY, (batch, length))
    return {f"{prefix}input_ids": tokens, f"{prefix}attention_mask": mask}


def image(batch, length):
    return {"pixel_values": torch.randn(batch, 3, 3 * length + 2, 99 - 2 * length)}


def bert():
    config = tf.BertConfig(**ENCODER, **TOKENS)
    return tf.BertForSequenceClassification(config).eval(), text


def gpt2():
    config = tf.GPT2Config(n_embd=WIDTH, n_layer=1, n_head=HEADS, use_cache=False, **TOKENS)
    return tf.GPT2LMHeadModel(config).eval(), text


def llama():
    config = tf.LlamaConfig(num_key_value_heads=2, use_cache=False, **ENCODER, **TOKENS)
    return tf.LlamaForCausalLM(config).eval(), text


def t5():
    config = tf.T5Config(
        d_model=WIDTH, d_kv=8, d_ff=INNER, num_layers=1, num_heads=HEADS, use_cache=False, **TOKENS
    )

    def inputs(batch, length):
        return text(batch, length) | text(batch, length - 4, "decoder_")

    return tf.T5ForConditionalGeneration(config).eval(), inputs


def vit():
    def inputs(batch, length):
        return {"pixel_values": torch.randn(batch, 3, 24, 24)}

    config = tf.ViTConfig(image_size=24, patch_size=8, **ENCODER)
    return tf.ViTForImageClassification(config).eval(), inputs


def whisper():
    stack = {"layers": 1, "attention_heads": HEADS, "ffn_dim": INNER}
    config = tf.WhisperConfig(
        d_model=WIDTH,
        num_mel_bins=10,
        max_source_positions=12,
        decoder_start_token_id=1,
        begin_suppress_tokens=None,
        use_cache=False,
        **{f"{side}_{key}": n for side in ("encoder", "decoder") for key, n in stack.items()},
        **TOKENS,
    )

    def inputs(batch, length):
        return {"input_features": torch.randn(batch, 10, 24)} | text(batch, length, "decoder_")

    return tf.WhisperForConditionalGeneration(config).eval(), inputs


def resnet():
    config = tf.ResNetConfig(embedding_size=8, hidden_sizes=[16, WIDTH], depths=[1, 1])
    # In training, so that batch norm updates its statistics. The others have dropout to turn off.
    return tf.ResNetForImageClassification(config).train(), image


def convnext():
    config = tf.ConvNextConfig(
        num_stages=2, hidden_sizes=[16, WIDTH], depths=[1, 1], layer_scale_init_value=0.5
    )
    return tf.ConvNextForImageClassification(config).eval(), image


def mobilenet_v2():
    # With TensorFlow's padding, PyTorch itself spends minutes on the symbolic sizes.
    config = tf.MobileNetV2Config(depth_multiplier=0.25, finegrained_output=False, tf_padding=False)
    model = tf.MobileNetV2ForImageClassification(config)
    # Of each run of identical residual blocks, one is enough.
    for repeat in (14, 11, 8, 7, 4):
        del model.mobilenet_v2.layer[repeat]
    return model.eval(), image


@torch.no_grad()
def disturbed(model, make_inputs):
    """As if trained: no weight is 0 or 1, and the running statistics suit the inputs."""
    for parameter in model.parameters():
        parameter.add_(0.05 * torch.randn_like(parameter))
    norms = [layer for layer in model.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
    for norm in norms:
        torch.nn.init.normal_(norm.bias, 0.5, 0.05)
    torch.optim.swa_utils.update_bn([make_inputs(16, 20).get("pixel_values")], model)
    return model


@torch.no_grad()
def is_near_a_kink(model, inputs):
    """Whether rounding could flip a ReLU, which would move the gradients by far more."""
    arguments = []
    model = copy.deepcopy(model)
    for layer in model.modules():
        if isinstance(layer, torch.nn.ReLU | torch.nn.ReLU6):
            layer.register_forward_pre_hook(lambda _, given: arguments.extend(given))
    model(**inputs)
    return any((x - kink).abs().min() < 5e-6 for x in arguments for kink in (0, 6))


def observe(model, function, inputs):
    logits = function(**inputs).logits
    weights = torch.randn(logits.shape, generator=torch.Generator().manual_seed(1))
    trained = {name: x for name, x in model.named_parameters() if x.requires_grad}
    gradients = torch.autograd.grad(logits, trained, weights)
    return logits.detach(), gradients


def relative_error(got, expected, floor=0):
    return float((got - expected).abs().max() / (expected.abs().max() + floor))


# Tracing these takes PyTorch the longest.
SLOW = [
    pytest.param(x, marks=pytest.mark.exhaustive)
    for x in (gpt2, vit, t5, whisper, convnext, mobilenet_v2)
]


@pytest.mark.parametrize("build", [bert, llama, resnet, *SLOW])
def test_matches_eager(build, regions):
    model, make_inputs = build()
    twin = copy.deepcopy(disturbed(model, make_inputs))
    compiled = torch.compile(
        twin, backend="braze", dynamic=True, fullgraph=True, options={"strict": True}
    )
    for size in SIZES:
        draws = (make_inputs(*size) for _ in range(200))
        inputs = next(draw for draw in draws if not is_near_a_kink(model, draw))
        logits, gradients = observe(twin, compiled, inputs)
        expected_logits, expected = observe(model, model, inputs)
        assert relative_error(logits, expected_logits) < 1e-5
        # Some gradients are zero but for rounding, as that of a key's bias is.
        floor = max(x.abs().max() for x in expected.values()) / 100
        errors = {name: relative_error(gradients[name], x, floor) for name, x in expected.items()}
        assert not {name: error for name, error in errors.items() if not error < 1e-4}
        torch.testing.assert_close(dict(twin.named_buffers()), dict(model.named_buffers()))
    # A forward and a backward region serve both sizes.
    assert len(regions) == 2
    assert all(regions)


@pytest.mark.exhaustive
def test_a_model_whose_weights_have_symbolic_sizes_trains(regions):
    model, _ = llama()
    weights, tokens = dict(model.named_parameters()), torch.randint(10, (3, 17))

    def loss(weights, tokens):
        return torch.func.functional_call(model, weights, (tokens,), {"labels": tokens}).loss

    compiled = torch.compile(loss, backend="braze", dynamic=True, options={"strict": True})
    gradients = (
        torch.autograd.grad(f(weights, tokens), [*weights.values()]) for f in (compiled, loss)
    )
    torch.testing.assert_close(*gradients)
