"""A sample of the sweep over every float32, and proof that the sweep would notice a mistake."""

import runpy
from math import inf, nan
from types import SimpleNamespace

import numpy as np
import pytest
from folders import ROOT

tool = SimpleNamespace(**runpy.run_path(str(ROOT / "tools/ulp_sweep.py")))

# A prime, so that the sample meets every pattern of low bits.
STRIDE = 4099


@pytest.mark.parametrize("name", tool.FUNCTIONS)
def test_a_million_arguments_are_within_4_ulp(name):
    for target, worst in tool.sweep(name, ["native", "x86-64-v2"], STRIDE).items():
        # Rounding alone reaches nearly a half, so less means that little was compared.
        assert 0.49 < worst.ulps <= 4, f"{target}, at {worst.argument.hex()}"


def test_the_blocks_leave_no_gap():
    _, *blocks = tool.magnitudes(STRIDE)
    bits = np.concatenate(blocks).view(np.uint32)
    np.testing.assert_array_equal(bits, np.arange(0, 2**31, STRIDE))


@pytest.mark.parametrize(
    ("actual", "exact", "ulps"),
    [
        (1 + 5 * 2**-23, 1, 5),
        (-1, -1 + 2**-25, 0.5),
        (4 * 2**-149, 2**-149, 3),
        (0, 2**-127, 2**22),
        (0, 2**-126, 2**23),
        (0, -(2**-127), inf),
        (0, -0.0, inf),
        (2**-149, 0, inf),
        (inf, 1e39, 0),
        (3.4e38, 1e39, inf),
        (inf, 3.4e38, inf),
        (-inf, inf, inf),
        (nan, -nan, 0),
        (nan, 1, inf),
        (1, nan, inf),
    ],
)
def test_one_wrong_result_among_many_is_measured_and_found(actual, exact, ulps):
    x = np.arange(100, dtype=np.float32)
    results, reference = x.copy(), x.astype(np.float64)
    results[37], reference[37] = actual, exact
    before = tool.Worst(0, -1)
    assert tool.worst_of(x, results, reference, before) == ((ulps, 37) if ulps else before)
