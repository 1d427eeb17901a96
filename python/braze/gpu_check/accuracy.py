"""Compares a case's results with the expected ones."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from braze.gpu_check.cases import Case

# In a half type, the model's constants and the tensors between kernels are rounded too.
_TOLERANCES = {"float64": 1e-12, "float32": 3e-5, "float16": 4e-3, "bfloat16": 3e-2}
_TF32_TOLERANCE = 4e-3


class WrongResult(Exception):
    pass


def error_of(result: Tensor, expected: Tensor) -> float:
    """The worse of the relative errors in the 2-norm and in the largest element.

    The second sees one wrong element among millions. A NaN or an infinity must match exactly.
    """
    if not expected.is_floating_point():
        return 0 if torch.equal(result, expected) else torch.inf
    same = (result == expected) | (result.isnan() & expected.isnan())
    if same.all():
        return 0
    difference = (result.double() - expected).masked_fill_(same, 0).abs_()
    scale = expected.nan_to_num(0, 0, 0).abs_()
    errors = torch.stack([difference.norm() / scale.norm(), difference.max() / scale.max()])
    return float(errors.nan_to_num(torch.inf, torch.inf).max())


def require_right(case: Case, results: Iterable[Tensor], expected: Sequence[Tensor]) -> None:
    tolerance = _TF32_TOLERANCE if case.allow_tf32 else _TOLERANCES.get(case.dtype, 0)
    for index, (result, exact) in enumerate(zip(results, expected, strict=True)):
        if result.shape != exact.shape:
            raise WrongResult(f"output {index} is {list(result.shape)}, not {list(exact.shape)}")
        if (error := error_of(result.to(exact.device), exact)) > tolerance:
            raise WrongResult(f"output {index} has an error of {error:.1e}, over {tolerance:.0e}")
