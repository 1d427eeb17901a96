"""The comparison that the other tests rely on notices each kind of difference."""

import ml_dtypes
import numpy as np
import pytest
import torch
from comparison import assert_close
from numpy import float32, float64, inf, int64, nan

LOOSE = {"relative": 0.1, "absolute": 0.1, "of_largest": 0.1}


@pytest.mark.parametrize(
    ("got", "want", "options"),
    [
        (float32([nan, inf, -inf]), float32([nan, inf, -inf]), {}),
        (float32([101, 0]), float32([100, 0]), {"relative": 0.02}),
        (float32([100, 1, inf]), float32([100, 0, inf]), {"of_largest": 0.02}),
        (float32(0.01), float32(0), {"absolute": 0.02}),
        (float32([]), float64([]), {"of_largest": 0.02, "same_dtype": False}),
        (torch.ones(2, dtype=torch.bfloat16), np.ones(2, ml_dtypes.bfloat16), {}),
        ([float32(1), (int64(2),)], [float32(1), (int64(2),)], {}),
        (float32([1, 5]), float32([1, 2]), {"or_else": lambda: [False, True]}),
    ],
)
def test_accepts(got, want, options):
    assert_close(got, want, **options)


@pytest.mark.parametrize(
    ("got", "want", "options"),
    [
        (float32([1]), float64([1]), LOOSE),
        (torch.ones(2, dtype=torch.bfloat16), torch.ones(2), LOOSE),
        (float32([1]), float32([[1]]), LOOSE),
        (float32([nan]), float32([1]), LOOSE),
        (float32([1]), float32([nan]), LOOSE),
        (float32([3e38]), float32([inf]), LOOSE),
        (float32([-inf]), float32([inf]), LOOSE),
        (float32([2, inf]), float32([1, inf]), LOOSE),
        (int64([2**60 + 1]), int64([2**60]), LOOSE),
        (float32([100, 1]), float32([100, 0]), {"relative": 0.02}),
        (float32([1.15]), float32([1]), {"absolute": 0.1, "of_largest": 0.1}),
        ([float32(1)], [float32(1), float32(1)], LOOSE),
        ([float32(1), (int64(2),)], [float32(1), (int64(3),)], LOOSE),
        (float32([1, 5]), float32([1, 2]), {"or_else": lambda: [True, False]}),
    ],
)
def test_rejects(got, want, options):
    with pytest.raises(AssertionError):
        assert_close(got, want, **options)
