"""Sizes that come from the values of tensors, all served by one compile."""

import numpy as np
import onnxruntime
import pytest
from onnx_nodes import assert_same, compare, mask, real, untyped, whole

import braze

X = real("M", "N")


def constants(**values):
    kinds = {int: "value_int", float: "value_float", list: "value_ints"}
    return " ".join(f"{name} = Constant<{kinds[type(x)]} = {x}>() " for name, x in values.items())


COUNT = whole(1, low=0, high=6)
OPERANDS = {
    "range": "k = Squeeze(n) r = Range(zero, k, one) y = Mul(r, r)",
    "range down": "k = Squeeze(n) step = Neg(one) y = Range(k, step, step)",
    "slice": "low = Neg(n) y = Slice(x, low, n, axis1)",
    "slice with a step": "step = Add(n, axis1) y = Slice(x, axis0, far, axis1, step)",
    "expand": "s = Concat<axis = 0>(n, axis1, axis1) e = Expand(x, s) y = ReduceSum(e, axis0)",
    "tile": "times = Concat<axis = 0>(n, axis1) y = Tile(x, times)",
    "pad": "pads = Concat<axis = 0>(n, axis1, axis0, n) p = Pad(x, pads) y = Softmax(p)",
    "fill": "s = Concat<axis = 0>(n, n) y = ConstantOfShape(s)",
    "top": """width = Shape<start = 1>(x) most = Min(n, width) k = Max(most, axis1)
              y, at = TopK(x, k)""",
    "reshape": """k = Add(n, axis1) times = Concat<axis = 0>(k, axis1) t = Tile(x, times)
                  rest = Neg(axis1) s = Concat<axis = 0>(k, rest) y = Reshape(t, s)""",
    "through floats": """width = Shape<start = 1>(x) f = Cast<to = 1>(width) third = Mul(f, share)
                         up = Ceil(third) end = Cast<to = 7>(up) y = Slice(x, axis0, end, axis1)""",
}


@pytest.mark.parametrize("body", OPERANDS.values(), ids=OPERANDS)
def test_an_operand_that_decides_a_shape_may_be_computed(body):
    known = constants(zero=0, one=1, axis0=[0], axis1=[1], far=[1 << 40], share=0.3)
    compare(untyped("float[M, N] x, int64[1] n", "y", known + body), {"x": X, "n": COUNT})


def test_a_size_rounds_as_the_models_floats_do():
    """In float32, 0.7 times 10 is 7, though the exact product is less."""
    body = """n = Shape(x) f = Cast<to = 1>(n) part = Mul(f, share) end = Cast<to = 7>(part)
              y = Slice(x, start, end)"""
    executable = braze.compile(untyped("float[N] x", "y", constants(share=0.7, start=[0]) + body))
    for n in range(200):
        y = executable.run({"x": np.zeros(n, np.float32)})["y"]
        assert len(y) == int(np.float32(n) * np.float32(0.7))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize_takes_computed_scales(mode):
    body = f"""ones = Constant<value_floats = [1.0, 1.0]>() all = Concat<axis = 0>(ones, scales)
               y = Resize<mode = "{mode}">(x, , all)"""
    model = untyped("float[1, B, M, N] x, float[2] scales", "y", body, 19)
    compare(model, {"x": real(1, "B", "M", "N"), "scales": real(2, low=1, high=2.5)})


@pytest.mark.parametrize(
    "attributes", ["", ', coordinate_transformation_mode = "asymmetric", nearest_mode = "floor"']
)
def test_a_computed_scale_settles_ties_in_float32(attributes):
    body = f'y = Resize<mode = "nearest" {attributes}>(x, , scales)'
    model = untyped("float[N] x, float[1] scales", "y", body, 19)
    executable = braze.compile(model)
    reference = onnxruntime.InferenceSession(model.SerializeToString())
    for tenths in range(1, 40):
        feed = {"x": np.arange(90, dtype=np.float32), "scales": np.float32([tenths / 10])}
        assert_same(executable.run(feed)["y"], reference.run(None, feed)[0])


SELECTIONS = {
    "NonZero": ("y", "y = NonZero(keep)"),
    "masked mean": (
        "y",
        "at = NonZero(keep) rows = Transpose(at) v = GatherND(x, rows) y = Softmax(v)",
    ),
    "Compress": ("y", "flags = Reshape(keep, flat) y = Compress(x, flags)"),
    "Compress rows": (
        "y",
        "flags = Gather<axis = 1>(keep, zero) y = Compress<axis = 0>(x, flags)",
    ),
    "Unique": ("y, first, back, counts", "r = Floor(x) y, first, back, counts = Unique(r)"),
    "Unique in order": (
        "y, first, back, counts",
        "r = Floor(x) y, first, back, counts = Unique<sorted = 0>(r)",
    ),
    "Unique rows": (
        "y, first, back, counts",
        "r = Sign(x) y, first, back, counts = Unique<axis = 0>(r)",
    ),
}


@pytest.mark.parametrize(("outputs", "body"), SELECTIONS.values(), ids=SELECTIONS)
def test_data_decides_how_much_is_selected(outputs, body):
    model = untyped("float[M, N] x, bool[M, N] keep", outputs, constants(flat=[-1], zero=0) + body)
    compare(model, {"x": X, "keep": mask("M", "N")})


def test_nothing_selected_is_an_empty_tensor():
    executable = braze.compile(untyped("float[M, N] x", "y", "y = NonZero(x)"))
    for shape in [(2, 3), (0, 3)]:
        assert executable.run({"x": np.zeros(shape, np.float32)})["y"].shape == (2, 0)


@pytest.mark.parametrize("centred", [0, 1])
def test_suppression_keeps_onnxruntimes_boxes(centred):
    model = untyped(
        "float[B, N, 4] boxes, float[B, C, N] scores, int64[1] most, float[1] iou, float[1] least",
        "y",
        f"y = NonMaxSuppression<center_point_box = {centred}>(boxes, scores, most, iou, least)",
    )
    executable = braze.compile(model)
    reference = onnxruntime.InferenceSession(model.SerializeToString())
    rng = np.random.default_rng(0)
    for batch, classes, count, most in [
        (1, 1, 1, 5),
        (2, 3, 60, 7),
        (1, 4, 300, 999),
        (1, 2, 9, 0),
    ]:
        feed = {
            "boxes": rng.uniform(1, 20, (batch, count, 4)).astype(np.float32),
            "scores": rng.random((batch, classes, count), np.float32),
            "most": np.int64([most]),
            "iou": np.float32([0.3]),
            "least": np.float32([0.2]),
        }
        assert_same(executable.run(feed)["y"], reference.run(None, feed)[0])


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ([-2, 3], "ConstantOfShape 'y'"),
        ([2**62, 2], "ConstantOfShape 'y'"),
        ([2**40, 2**40], "overflow|memory|too large"),
        ([2**23, 2**22], "cannot allocate"),
    ],
)
def test_an_absurd_size_is_an_error_and_the_model_still_runs(shape, cause):
    executable = braze.compile(untyped("int64[2] shape", "y", "y = ConstantOfShape(shape)"))
    with pytest.raises(braze.Error, match=cause):
        executable.run({"shape": np.int64(shape)})
    assert executable.run({"shape": np.int64([2, 3])})["y"].shape == (2, 3)


def test_a_computed_shape_that_does_not_fit_names_its_node():
    executable = braze.compile(untyped("float[N] x, int64[2] shape", "y", "y = Reshape(x, shape)"))
    x = np.arange(6, dtype=np.float32)
    assert executable.run({"x": x, "shape": np.int64([-1, 2])})["y"].shape == (3, 2)
    for shape in ([4, 2], [-1, 4], [-1, -1]):
        with pytest.raises(braze.Error, match="Reshape 'y'"):
            executable.run({"x": x, "shape": np.int64(shape)})
