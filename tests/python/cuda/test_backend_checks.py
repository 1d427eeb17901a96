"""gpu_check's checks of torch.compile need real CUDA tensors. Here they run on the CPU."""

import pytest
import torch

from braze.gpu_check.backend import BACKEND_CHECKS


@pytest.mark.usefixtures("regions")
@pytest.mark.parametrize("check", BACKEND_CHECKS, ids=str)
def test_passes_on_the_cpu(check):
    check.function(torch.device("cpu"))
