"""Checks of `torch.compile(backend="braze")`, against eager PyTorch on the same device."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from braze.gpu_check.accuracy import WrongResult, error_of


class BackendCheck(NamedTuple):
    name: str
    function: Callable[[torch.device], None]

    def __str__(self) -> str:
        return self.name


def _compiled(function: Any, **options: object) -> Any:
    torch.compiler.reset()
    return torch.compile(function, backend="braze", dynamic=True, options=dict[str, Any](options))


def _require_close(results: list[Tensor], expected: list[Tensor], tolerance: float) -> None:
    for index, (result, exact) in enumerate(zip(results, expected, strict=True)):
        if (error := error_of(result.detach(), exact.detach().double())) > tolerance:
            raise WrongResult(f"result {index} has an error of {error:.1e}, over {tolerance:.0e}")


def _check_training(model: nn.Module, x: Tensor, *, strict: bool) -> None:
    exact = copy.deepcopy(model).double()
    expected = exact(x.double() if x.is_floating_point() else x)
    with torch.backends.cudnn.flags(enabled=False):  # cuDNN's default is TF32.
        result = _compiled(model, strict=strict)(x)
        seed = torch.randn_like(expected)
        expected.backward(seed)
        result.backward(seed.to(result.dtype))
    ours, theirs = ([p.grad for p in m.parameters() if p.grad is not None] for m in (model, exact))
    _require_close([result, *ours], [expected, *theirs], 1e-3)


def check_transformer(device: torch.device, *, strict: bool) -> None:
    layer = nn.TransformerEncoderLayer(128, 2, 256, 0.0, "gelu", batch_first=True)
    model = nn.Sequential(nn.Embedding(100, 128), layer).to(device)
    _check_training(model, torch.randint(100, (3, 37), device=device), strict=strict)


def check_convolutions(device: torch.device, *, strict: bool) -> None:
    model = nn.Sequential(
        nn.Conv2d(3, 16, 3, padding=1, bias=False),
        nn.BatchNorm2d(16),
        nn.SiLU(),
        nn.AvgPool2d(2),
        nn.Conv2d(16, 8, 3),
    ).to(device)
    _check_training(model, torch.randn(4, 3, 20, 20, device=device), strict=strict)


def check_attention_gradients(device: torch.device, dtype: torch.dtype) -> None:
    def attend(*x: Tensor) -> Tensor:
        return functional.scaled_dot_product_attention(x[0], x[1], x[2], is_causal=True)

    *inputs, seed = torch.randn(4, 2, 3, 200, 64, device=device, dtype=dtype)
    found = []
    for function, wide in ((_compiled(attend, strict=True), dtype), (attend, torch.float64)):
        leaves = [x.to(wide, copy=True).requires_grad_() for x in inputs]
        result = function(*leaves)
        found.append([result, *torch.autograd.grad(result, leaves, seed.to(wide))])
    _require_close(found[0], found[1], 4 * torch.finfo(dtype).eps)


def check_tf32_setting(device: torch.device) -> None:
    a, b = torch.randn(2, 96, 96, device=device)
    matmul = torch.backends.cuda.matmul
    before, matmul.fp32_precision = matmul.fp32_precision, "tf32"
    try:
        result = _compiled(lambda a, b: (a @ b).relu())(a, b)
    finally:
        matmul.fp32_precision = before
    _require_close([result], [(a.double() @ b.double()).relu()], 4e-3)


def check_determinism(device: torch.device) -> None:
    x, ids = torch.randn(100_000, device=device), torch.randint(3, (100_000,), device=device)
    torch.use_deterministic_algorithms(True)
    try:
        total = _compiled(lambda x, ids: x.new_zeros(3).index_add(0, ids, x + x))
        results = [total(x, ids) for _ in range(10)]
    finally:
        torch.use_deterministic_algorithms(False)
    _require_close(results, results[:1] * len(results), 0)


def check_host_scalar(device: torch.device) -> None:
    x, scale = torch.randn(5, 7, device=device), torch.tensor(0.0)
    scaled = _compiled(lambda x, scale: x * scale + 1)
    results = [scaled(x, scale.fill_(value)) for value in range(4)]
    _require_close(results, [x * value + 1 for value in range(4)], 1e-6)


def check_bad_index(device: torch.device) -> None:
    lookup = _compiled(lambda ids, table: functional.embedding(ids, table) + 1)
    try:
        lookup(torch.tensor([1, 9], device=device), torch.randn(5, 7, device=device))
    except IndexError:
        return
    raise WrongResult("an index out of range was not reported")


BACKEND_CHECKS = [
    *(
        BackendCheck(f"{name} training{', strict' * strict}", partial(function, strict=strict))
        for name, function in (("transformer", check_transformer), ("image", check_convolutions))
        for strict in (False, True)
    ),
    *(
        BackendCheck(f"attention gradients {name}", partial(check_attention_gradients, dtype=dtype))
        for name, dtype in (("bfloat16", torch.bfloat16), ("float16", torch.float16))
    ),
    BackendCheck("fp32_precision set to tf32", check_tf32_setting),
    BackendCheck("deterministic algorithms", check_determinism),
    BackendCheck("a scalar on the host", check_host_scalar),
    BackendCheck("index out of range", check_bad_index),
]
