"""Fourier transforms, compared with NumPy's."""

from typing import Any

import numpy as np
import pytest
from comparison import assert_close
from graphs import check, graph, normal
from onnx_nodes import Case, ints, node, real

import braze


def as_complex(x: np.ndarray) -> np.ndarray:
    x = x.astype(np.float64)
    return x[..., 0] if x.shape[-1] == 1 else x[..., 0] + 1j * x[..., 1]


def as_parts(z: np.ndarray) -> np.ndarray:
    return np.stack([z.real, z.imag], -1) if np.iscomplexobj(z) else z[..., None]


# The parts of each input number, the attributes, and NumPy's function.
KINDS = {
    "complex": (2, {}, np.fft.fft),
    "real": (1, {}, np.fft.fft),
    "inverse": (2, {"inverse": 1}, np.fft.ifft),
    "one-sided": (1, {"onesided": 1}, np.fft.rfft),
    "one-sided inverse": (2, {"inverse": 1, "onesided": 1}, np.fft.irfft),
}


def check_dft(kind: str, terms: int | str, length: int | None, sizes: list[dict]) -> list[str]:
    parts, attributes, function = KINDS[kind]
    given = None if length is None else np.int64(length)
    model = node("DFT", real("B", terms, parts), given, **attributes).model
    return check(model, lambda x0: as_parts(function(as_complex(x0), length)), sizes, 2e-6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("terms", "length"),
    [(1, 1), (15, None), (400, None), (100, 1155), (700, 256), (211, 211), (521, 521), (3, 70001)],
)
def test_a_fixed_length_may_be_short_long_or_prime(kind: str, terms: int, length: int) -> None:
    check_dft(kind, terms, length, [{"B": 1}, {"B": 7}])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("length", [None, 12, 256])
def test_the_signal_may_have_a_named_size(kind: str, length: int | None) -> None:
    check_dft(kind, "N", length, [{"B": 2, "N": n} for n in (2, 7, 12, 300)])


@pytest.mark.parametrize(("length", "products"), [(20, 1), (1024, 2), (32768, 3)])
def test_a_long_transform_takes_a_few_small_products(length: int, products: int) -> None:
    assert check_dft("one-sided", length, None, [{"B": 2}]).count("dot") == products


def test_an_empty_signal_is_all_padding() -> None:
    executable = braze.compile(node("DFT", real(0, 2), np.int64(300)).model)
    assert_close(executable.run({"x0": normal(0, 2)})["y0"], np.zeros((300, 2), np.float32))


def test_the_length_may_come_from_another_size() -> None:
    model = graph(
        "float[N, 1] x, float[M] other", "length = Size(other)\n y = DFT<onesided = 1>(x, length)"
    )
    sizes = [{"N": 5, "M": 8}, {"N": 9, "M": 3}, {"N": 4, "M": 1}]
    check(model, lambda x, other: as_parts(np.fft.rfft(as_complex(x), len(other))), sizes)


@pytest.mark.parametrize(
    ("axis", "case"),
    [
        (1, node("DFT", real(6, 200, "B", 2), opset=17)),
        (0, node("DFT", real(6, 200, "B", 2), opset=17, axis=-4)),
        (2, node("DFT", real(6, 200, "B", 2))),
        (1, node("DFT", real(6, 200, "B", 2), None, np.int64(-3))),
    ],
)
def test_the_axis_follows_the_operator_set(axis: int, case: Case) -> None:
    check(case.model, lambda x0: as_parts(np.fft.fft(as_complex(x0), axis=axis)), [{"B": 3}])


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float16, 1e-3), (np.float64, 1e-14)])
def test_a_transform_has_the_precision_of_its_type(dtype: Any, tolerance: float) -> None:
    x = normal(3, 600, 2, dtype=dtype)
    y = braze.compile(node("DFT", real(*x.shape, dtype=dtype)).model).run({"x0": x})["y0"]
    assert_close(y, as_parts(np.fft.fft(as_complex(x))).astype(dtype), of_largest=tolerance)


def spectrogram(x: np.ndarray, step: int, window: np.ndarray, function: Any) -> np.ndarray:
    frames = np.lib.stride_tricks.sliding_window_view(as_complex(x), len(window), 1)[:, ::step]
    return as_parts(function(frames * window))


@pytest.mark.parametrize(("length", "step"), [(20, 5), (7, 9), (400, 160)])
@pytest.mark.parametrize("kind", ["complex", "real", "one-sided"])
def test_frames_slide_over_a_signal_of_any_length(kind: str, length: int, step: int) -> None:
    parts, _, function = KINDS[kind]
    window = normal(length)
    operands = real("B", "T", parts), np.int64(step), window
    model = node("STFT", *operands, onesided=int(kind == "one-sided")).model
    sizes = [{"B": 1, "T": length}, {"B": 3, "T": 2011}]
    check(model, lambda x0: spectrogram(x0, step, window, function), sizes)


def test_short_frames_are_one_product_whose_real_frequencies_stay_real() -> None:
    executable = braze.compile(node("STFT", real("B", "T"), ints(5), normal(20), ints(20)).model)
    assert len(executable.kernels) == 1
    y = executable.run({"x0": normal(2, 333)})["y0"]
    assert y.shape == (2, 63, 11, 2)
    assert not y[:, :, [0, 10], 1].any()


def test_the_window_and_the_step_may_have_named_sizes() -> None:
    model = graph(
        "float[B, T, 1] x, float[W] like, float[S] hop",
        "size = Size(like)\n step = Size(hop)\n window = HannWindow(size)\n"
        "y = STFT(x, step, window)",
    )
    check(
        model,
        lambda x, like, hop: spectrogram(x, len(hop), np.hanning(len(like) + 1)[:-1], np.fft.rfft),
        [{"B": 2, "T": 50, "W": 8, "S": 3}, {"B": 1, "T": 99, "W": 33, "S": 1}],
    )


def test_a_signal_shorter_than_a_frame_fails_the_run() -> None:
    executable = braze.compile(node("STFT", real(1, "T", 1), ints(5), None, ints(20)).model)
    with pytest.raises(braze.Error, match="'node' needs a window of 20 to fit"):
        executable.run({"x0": normal(1, 19, 1)})


SIGNAL = real("B", 16, 1)


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (node("DFT", real("B", 8, 3)), "it takes floats whose last axis has a size of 1 or 2"),
        (node("DFT", real()), "axis -2 is out of range"),
        (node("DFT", SIGNAL, None, np.int64(-1)), "the last axis holds a number's parts"),
        (node("DFT", SIGNAL, np.int64(0)), "the transform's length must be at least 1, not 0"),
        (node("DFT", SIGNAL, np.int64(2**40)), "the transform's length must be at most"),
        (node("DFT", SIGNAL, ints(4, 4)), r"input 1 must be a scalar, not int64\[2\]"),
        (node("DFT", real(4, 2), onesided=1), "a one-sided transform takes real numbers"),
        (node("DFT", SIGNAL, inverse=1, onesided=1), "a one-sided inverse takes complex numbers"),
        (node("STFT", SIGNAL, ints(0)), "the step must be at least 1, not 0"),
        (node("STFT", SIGNAL, ints(1), real(4), ints(5)), "the window .* does not fit frames of 5"),
        (node("STFT", SIGNAL, ints(1), real(17)), "it needs a window of 17 to fit"),
        (node("STFT", real(1, 2, 16, 1), ints(1)), "the signal must have 3 axes"),
        (node("HannWindow", np.int64(-2)), "input 0 must be at least 0, not -2"),
        (node("HannWindow", np.int64(2**62)), "input 0 is too large to be a size"),
        (node("HammingWindow", np.int64(4), alpha=0.5), "attribute 'alpha' is not supported"),
    ],
)
def test_a_refusal_names_the_node_and_the_cause(case: Case, cause: str) -> None:
    with pytest.raises(braze.Error, match=f"{case.model.graph.name} 'node': {cause}"):
        braze.compile(case.model)
