"""Every Paddle operator, compiled once and compared with eager Paddle at two sizes."""

import pytest
from paddle_cases import CASES, SIZES
from paddle_saved import assert_matches, save

import braze


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_saved_program_matches_eager_paddle(case, tmp_path):
    layer = case.make()
    executable = braze.compile(save(layer, case.specs(), tmp_path))
    for sizes in SIZES:
        assert_matches(executable, layer, case.samples(sizes))
