"""A published 8-bit file, and what onnxruntime's optimiser and quantisers make of float models."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from model_cases import MODELS, Model, batches, converted, images
from published_models import PUBLISHED, from_hub
from runtimes import Feed

# In MiniLM, one rounding that falls the other way spreads through every later layer. onnxruntime's
# own results differ about this much with and without its graph optimisations.
SPREAD_ROUNDINGS = 0.25
SENTENCES = batches((1, 32), (1, 128), (8, 64))


def optimise(source: Path, result: Path) -> None:
    from onnxruntime.transformers.optimizer import optimize_model

    optimize_model(str(source), "bert", 12, 384).save_model_to_file(str(result))


def to_4_bits(source: Path, result: Path) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantiser = MatMulNBitsQuantizer(
        str(source), block_size=32, is_symmetric=True, accuracy_level=4
    )
    quantiser.process()
    quantiser.model.save_model_to_file(str(result))


def to_8_bits(form: str, source: Path, result: Path) -> None:
    from onnxruntime import quantization

    feeds = iter([images(4)])

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> Feed | None:
            return next(feeds, None)

    quantization.quantize_static(
        source,
        result,
        Reader(),
        quantization.QuantFormat[form],
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
    )


def minilm(
    name: str, title: str, convert: Callable[[Path, Path], None], tolerance: float
) -> dict[str, Model]:
    fetch = partial(converted, name, PUBLISHED["minilm"].fetch, convert)
    return {name: Model(f"MiniLM, {title}", fetch, SENTENCES, tolerance)}


def resnet(form: str) -> dict[str, Model]:
    name, source = f"resnet_{form.lower()}", MODELS["resnet"]
    fetch = partial(converted, name, source.fetch, partial(to_8_bits, form))
    return {name: Model(f"ResNet-50, {form}", fetch, source.cases, 0.08)}


QUANTISED = {
    "minilm_int8": Model(
        "MiniLM, dynamic int8",
        partial(from_hub, "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
        SENTENCES,
        SPREAD_ROUNDINGS,
    ),
    **minilm("minilm_optimised", "optimised float32", optimise, 1e-4),
    **minilm("minilm_int4", "4 bits", to_4_bits, SPREAD_ROUNDINGS),
    **resnet("QDQ"),
    **resnet("QOperator"),
}
