"""A workload or a probe in one dtype: its ONNX model, and its inputs at any size."""

import functools
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from braze.gpu_check.fusion_workloads import FUSION_WORKLOADS
from braze.gpu_check.probes import PROBES
from braze.gpu_check.workload import Axes, Function, Instance, as_tuple, to_onnx

WORKLOAD_DTYPES = ("float32", "bfloat16")

_SOURCES = {
    **FUSION_WORKLOADS,
    **PROBES,
    # That workload has fixed sizes. This form of it can grow until it fills a card.
    "rms_norm_one_token_batched": FUSION_WORKLOADS["rms_norm_one_token"]._replace(
        dynamic=[{0: "batch"}, {}]
    ),
}

# A wheel holds the models, so that it needs neither `onnx` nor a particular PyTorch's exporter.
_SHIPPED_MODELS = Path(__file__).with_name("models")

Sizes = Mapping[str, int]


@functools.cache
def _instance(name: str) -> Instance:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return _SOURCES[name].make()


@dataclass(frozen=True)
class Case:
    name: str
    dtype: str = "float32"
    """The dtype of the float inputs."""
    allow_tf32: bool = False

    def __str__(self) -> str:
        return f"{self.name} {'tf32' if self.allow_tf32 else self.dtype}"

    @property
    def function(self) -> Function:
        return _instance(self.name)[0]

    @property
    def dynamic(self) -> Sequence[Axes]:
        return _SOURCES[self.name].dynamic

    @property
    def symbols(self) -> list[str]:
        """The names of the symbolic sizes, outermost first."""
        return list(dict.fromkeys(name for axes in self.dynamic for name in axes.values()))

    @property
    def file_name(self) -> str:
        return f"{self.name}.{self.dtype}.onnx"

    def model(self) -> bytes:
        shipped = _SHIPPED_MODELS / self.file_name
        if shipped.exists():
            return shipped.read_bytes()
        with warnings.catch_warnings(action="ignore"):
            return to_onnx(self.function, self._examples(), self.dynamic)

    def inputs(self, sizes: Sizes, *, on_card: bool = False) -> list[Tensor]:
        """Random inputs. A size that is not named stays as in the example.

        Each element is drawn from the example's, so labels stay in range and scales positive.
        """
        inputs = []
        for example, axes in zip(self._examples(), self.dynamic, strict=True):
            shape = [sizes.get(axes.get(axis, ""), n) for axis, n in enumerate(example.shape)]
            pool = example.cuda() if on_card else example
            inputs.append(pool.take(torch.randint(pool.numel(), shape, device=pool.device)))
        return inputs

    def expected(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """What eager PyTorch computes in float64."""
        before = torch.get_deterministic_debug_mode()
        torch.set_deterministic_debug_mode("warn")  # Otherwise its threads mix a scatter's rows.
        try:
            with warnings.catch_warnings(action="ignore"):  # An empty tensor's variance warns.
                return as_tuple(
                    self.function(*(x.double() if x.is_floating_point() else x for x in inputs))
                )
        finally:
            torch.set_deterministic_debug_mode(before)

    def _examples(self) -> list[Tensor]:
        dtype = getattr(torch, self.dtype)
        return [x.to(dtype) if x.is_floating_point() else x for x in _instance(self.name)[1]]
