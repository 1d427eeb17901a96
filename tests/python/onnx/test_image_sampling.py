"""RoiAlign, AffineGrid, DeformConv, MaxUnpool and antialiased Resize, on named sizes."""

from typing import Any

import numpy as np
import onnx
import pytest
from formula_cases import BOXES
from graphs import check, graph, normal
from onnx.reference import ReferenceEvaluator
from onnx_nodes import Case, assert_same, ints, node, oracle, real, whole

import braze


def check_with_oracle(model: onnx.ModelProto, sizes: list[dict[str, int]]) -> None:
    reference = oracle(model)
    check(model, lambda **feed: reference.run(None, feed), sizes)


@pytest.mark.parametrize("transform", ["half_pixel", "output_half_pixel"])
@pytest.mark.parametrize(("mode", "ratio"), [("avg", 0), ("avg", 1), ("avg", 3), ("max", 2)])
def test_boxes_may_have_any_size_and_place(mode: str, ratio: int, transform: str) -> None:
    operands = real("B", "C", "H", "W"), real("R", 4), whole("R")
    attributes = {"mode": mode, "sampling_ratio": ratio, "output_height": 3, "output_width": 2}
    case = node("RoiAlign", *operands, coordinate_transformation_mode=transform, **attributes)
    executable, reference = braze.compile(case.model), ReferenceEvaluator(case.model)
    random = np.random.default_rng(0)
    for shape, count in [((1, 1, 1, 1), 9), ((3, 2, 17, 30), 40), ((1, 2, 4, 4), 0)]:
        corners = random.uniform(-4, max(shape) + 4, (count, 2, 2)).astype(np.float32)
        corners[3:].sort(axis=1)
        corners[3:6] = corners[3:6].round()
        corners[6:7, 1] = corners[6:7, 0]
        owners = random.integers(0, shape[0], count)
        feed = {"x0": normal(*shape), "x1": corners.reshape(count, 4), "x2": owners}
        assert_same(executable.run(feed)["y0"], reference.run(None, feed)[0])


@pytest.mark.parametrize("ratio", [0, 2])
def test_a_wild_box_is_harmless_but_a_missing_image_fails_the_run(ratio: int) -> None:
    executable = braze.compile(node("RoiAlign", *BOXES, sampling_ratio=ratio).model)
    feed = {"x0": normal(2, 3, 5, 5), "x1": np.float32([[np.nan, -np.inf, 1e30, np.inf]])}
    assert not executable.run(feed | {"x2": ints(1)})["y0"].any()
    for owner in (2, -1):
        with pytest.raises(braze.Error, match="RoiAlign 'node'"):
            executable.run(feed | {"x2": ints(owner)})


@pytest.mark.parametrize("aligns", [0, 1])
def test_the_identity_grid_samples_each_pixel(aligns: int) -> None:
    body = f"""size = Shape(x)
               grid = AffineGrid<align_corners = {aligns}>(theta, size)
               y = GridSample<align_corners = {aligns}>(x, grid)"""
    model = graph("float[1, 2, H, W] x", body, theta=np.eye(2, 3, dtype=np.float32)[None])
    check(model, lambda x: x, [{"H": 1, "W": 1}, {"H": 7, "W": 12}])


@pytest.mark.parametrize(("groups", "offset_groups"), [(1, 1), (2, 1), (1, 2), (2, 3)])
def test_a_deformable_convolution_takes_any_window(groups: int, offset_groups: int) -> None:
    taps = 6 * offset_groups
    model = node(
        "DeformConv",
        *(real("B", 6, "H", "W"), normal(4, 6 // groups, 3, 2), real("B", 2 * taps, "P", "Q")),
        *(normal(4), real("B", taps, "P", "Q")),
        opset=22,
        group=groups,
        offset_group=offset_groups,
        strides=[2, 1],
        dilations=[1, 2],
        pads=[1, 0, 1, 1],
    ).model
    sizes = [{"B": 1, "H": 2, "W": 2, "P": 1, "Q": 1}, {"B": 2, "H": 7, "W": 6, "P": 4, "Q": 5}]
    check_with_oracle(model, sizes)


@pytest.mark.parametrize("rank", [1, 3])
def test_with_no_offsets_it_is_a_convolution(rank: int) -> None:
    x, weight = normal(2, 3, *[5] * rank), normal(4, 3, *[2] * rank)
    offsets = np.zeros((2, rank * 2**rank, *[4] * rank), np.float32)
    (want,) = oracle(node("Conv", real(*x.shape), weight).model).run(None, {"x0": x})
    model = node("DeformConv", real(*x.shape), weight, offsets).model
    assert_same(braze.compile(model).run({"x0": x})["y0"], want)


@pytest.mark.parametrize("output_shape", ["", ", size"])
def test_unpooling_puts_each_peak_back(output_shape: str) -> None:
    window = "kernel_shape = [3, 2], strides = [2, 2], pads = [1, 0, 1, 0]"
    body = f"""peaks, places = MaxPool<{window}>(x)
               size = Shape(x)
               y = MaxUnpool<{window}>(peaks, places{output_shape})"""
    model = graph("float[B, 2, H, W] x", body)
    check_with_oracle(model, [{"B": 1, "H": 1, "W": 2}, {"B": 3, "H": 9, "W": 14}])


@pytest.mark.parametrize("index", [-1, 4])
def test_an_index_beyond_the_output_fails_the_run(index: int) -> None:
    case = node("MaxUnpool", real(1, 1, 2), whole(1, 1, 2), kernel_shape=[2], strides=[2])
    with pytest.raises(braze.Error, match="MaxUnpool 'node'"):
        braze.compile(case.model).run({"x0": normal(1, 1, 2), "x1": np.int64([[[0, index]]])})


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("exclude_outside", [0, 1])
def test_antialiasing_follows_the_sizes_of_each_run(mode: str, exclude_outside: int) -> None:
    attributes = f'mode = "{mode}", antialias = 1, exclude_outside = {exclude_outside}'
    body = f"size = Shape(like)\n y = Resize<{attributes}>(x, , , size)"
    model = graph("float[2, H, W] x, float[2, P, 5] like", body, opset=22)
    sizes: list[Any] = [(23, 31, 4), (3, 2, 8), (6, 5, 6), (40, 6, 1)]
    check_with_oracle(model, [dict(zip("HWP", size, strict=True)) for size in sizes])


IMAGES, FILTERS = real(1, 4, 5, 5), real(2, 4, 2, 2)
PEAKS = real(1, 1, 2), whole(1, 1, 2)


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (node("RoiAlign", *BOXES, mode="max"), "a maximum needs a sampling ratio above 0"),
        (node("RoiAlign", *BOXES, sampling_ratio=-1), "the sampling ratio must be from 0 to"),
        (node("RoiAlign", *BOXES, output_width=0), "a box needs at least one bin, not 1 by 0"),
        (node("RoiAlign", real(4, 4), *BOXES[1:]), "the images must be floats on 4 axes"),
        (node("RoiAlign", IMAGES, real(2, 5), whole(2)), "the boxes must be rows of 4 float32"),
        (node("RoiAlign", IMAGES, real(2, 4), whole(3)), ".* an image for each of 2 boxes"),
        (node("AffineGrid", real(1, 2, 3), ints(1, 1, 4)), "the size must hold 4 or 5 numbers"),
        (node("AffineGrid", real(1, 3, 4), ints(1, 1, 4, 4)), r"theta must .* \[1, 2, 3\]"),
        (node("AffineGrid", real(1, 2, 3), ints(1, 1, -4, 4)), ".*-4"),
        (node("DeformConv", IMAGES, FILTERS, IMAGES), r"the offsets must .* \[1, 8, 4, 4\]"),
        (
            node("DeformConv", IMAGES, FILTERS, real(1, 8, 4, 4), None, IMAGES),
            r"the mask must have the shape \[1, 4, 4, 4\]",
        ),
        (
            node("DeformConv", IMAGES, FILTERS, real(1, 24, 4, 4), offset_group=3),
            "4 is not a multiple of 3",
        ),
        (node("MaxUnpool", *PEAKS), "attribute 'kernel_shape' is missing"),
        (node("MaxUnpool", *PEAKS, ints(4), kernel_shape=[2]), "output_shape must hold 3 numbers"),
        (node("MaxUnpool", *PEAKS, kernel_shape=[2], pads=[3, 3]), ".*-3"),
        (node("MaxUnpool", PEAKS[0], real(1, 1, 2), kernel_shape=[2]), "indices must be integers"),
    ],
)
def test_a_refusal_names_the_node_and_the_cause(case: Case, cause: str) -> None:
    with pytest.raises(braze.Error, match=f"{case.model.graph.name} 'node': {cause}"):
        braze.compile(case.model)
