"""The comparison of computed values with expected ones, for NumPy arrays and PyTorch tensors."""

import numpy as np


def _dtype_and_values(x):
    """Floats become float64, in which NumPy can hold every float type's values exactly."""
    if hasattr(x, "is_floating_point"):  # A tensor. This module does not import PyTorch.
        values = (x.double() if x.is_floating_point() else x).numpy(force=True)
        return str(x.dtype).removeprefix("torch."), values
    x = np.asarray(x)
    return str(x.dtype), x if x.dtype.kind in "biuc" else x.astype(np.float64)


def assert_close(
    got, want, *, relative=0, absolute=0, of_largest=0, same_dtype=True, or_else=None, note=""
):
    """Raises unless `got` has the dtype, shape and values of `want`. Both may be nested sequences.

    Integers and booleans must be equal, and so must infinities. A NaN matches only a NaN. Any other
    element may be off by

        relative * |want| + max(absolute, of_largest * the largest finite |want|)

    `same_dtype=False` allows a reference of higher precision. `or_else` is called only if some
    element fails, and returns a mask of the elements to accept anyway.
    """
    if isinstance(got, tuple | list):
        assert isinstance(want, tuple | list) and len(got) == len(want), f"{note}: lengths differ"
        for i, pair in enumerate(zip(got, want, strict=True)):
            assert_close(
                *pair,
                relative=relative,
                absolute=absolute,
                of_largest=of_largest,
                same_dtype=same_dtype,
                or_else=or_else,
                note=f"{note}[{i}]",
            )
        return

    prefix = f"{note}: " if note else ""
    (got_dtype, got), (want_dtype, want) = _dtype_and_values(got), _dtype_and_values(want)
    assert got_dtype == want_dtype or not same_dtype, f"{prefix}{got_dtype}, not {want_dtype}"
    assert got.shape == want.shape, f"{prefix}shape {got.shape}, not {want.shape}"

    is_right = got == want
    if want.dtype.kind in "fc":
        is_finite = np.isfinite(want)
        size = np.where(is_finite, np.abs(want), 0)
        bound = relative * size + max(absolute, of_largest * size.max(initial=0))
        with np.errstate(invalid="ignore", over="ignore"):
            is_right |= is_finite & (np.abs(got - want) <= bound)
        is_right |= np.isnan(got) & np.isnan(want)
    if or_else and not is_right.all():
        is_right |= np.asarray(or_else())

    wrong = ~is_right
    assert not wrong.any(), (
        f"{prefix}{wrong.sum()} of {wrong.size} elements differ, first at "
        f"{np.argwhere(wrong)[:4].tolist()}: {got[wrong][:4]}, not {want[wrong][:4]}"
    )
