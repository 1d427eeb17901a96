"""A session's options. onnxruntime's own objects serve as well as the classes here."""

import enum
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from braze import _native
from braze._native import Error
from braze._session.errors import also

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[str, Any]]] | None
ProviderOptions: TypeAlias = Sequence[Mapping[str, Any]] | None

# The config entries that change a session's results, with the only value of each that braze has.
_FIXED_ENTRIES = {
    "ep.context_enable": "0",
    "mlas.qnbit.force_fp32": "0",
    "session.compile_only": "0",
    "session.gqa_value_layout": "BNSH",
    "session.load_model_format": "ONNX",
    "session.set_denormal_as_zero": "0",
}


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class SessionOptions:
    """For programs without onnxruntime. Its other attributes may be set, to no effect."""

    def __init__(self) -> None:
        self.intra_op_num_threads = 0
        self.inter_op_num_threads = 0
        self.execution_mode = ExecutionMode.ORT_SEQUENTIAL
        self.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
        self.optimized_model_filepath = ""
        self._entries: dict[str, str] = {}
        self._sizes: dict[str, int] = {}

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        if key not in self._entries:
            raise also(RuntimeError)(f"the options have no entry '{key}'")
        return self._entries[key]

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._sizes[name] = size


class RunOptions:
    """Setting `terminate`, from any thread, ends the runs that were given this object."""

    def __init__(self) -> None:
        self.terminate = False

    def add_run_config_entry(self, key: str, value: str) -> None:
        """No such entry changes a result, so braze ignores them."""


def check_session_options(options: Any) -> None:
    """Refuses a setting that would change results. The rest are about onnxruntime's speed."""
    for key, only in _FIXED_ENTRIES.items():
        try:
            value = options.get_session_config_entry(key)
        except RuntimeError:
            continue
        if value not in (only, ""):
            raise Error(f"the session's config entry {key}={value} is not supported")
    if options.optimized_model_filepath:
        warnings.warn("braze writes nothing to optimized_model_filepath", stacklevel=3)


def get_available_providers() -> list[str]:
    """The CPU's provider, after CUDA's if this machine has a card and NVRTC."""
    return [CUDA, CPU] if _native.can_run_cuda() else [CPU]


class Provider(NamedTuple):
    options: dict[str, dict[str, str]]
    """The options of each provider in use, from the most preferred."""
    target: str = "native"
    allow_tf32: bool = False


def choose_provider(providers: Providers, provider_options: ProviderOptions) -> Provider:
    """The first of `providers` that braze has. As in onnxruntime, the CPU is the last resort."""
    for name, options in _paired(providers, provider_options):
        if name == CPU:
            break
        if name == CUDA and _native.can_run_cuda():
            if options.setdefault("device_id", "0") != "0":
                raise Error("device_id must be 0: choose the card with CUDA_VISIBLE_DEVICES")
            allow_tf32 = options.get("use_tf32") in ("1", "True")
            return Provider({CUDA: options, CPU: {}}, "cuda", allow_tf32)
        if name != "AzureExecutionProvider":  # It runs nothing locally, and is in every list.
            warnings.warn(f"the provider '{name}' is not available in braze", stacklevel=3)
    return Provider({CPU: {}})


def _paired(providers: Providers, options: ProviderOptions) -> list[tuple[str, dict[str, str]]]:
    if providers is None:
        return []
    if not isinstance(providers, Sequence):
        raise also(ValueError)("providers must be a sequence")
    pairs: list[Any] = [(p, {}) if isinstance(p, str) else p for p in providers]
    if isinstance(providers, str):
        pairs = [(providers, {})]
    elif options is not None:
        if not isinstance(options, Sequence) or len(options) != len(providers):
            raise also(ValueError)("provider_options must have a dict for each of the providers")
        pairs = list(zip(providers, options, strict=True))
    for pair in pairs:
        match pair:
            case (str(), Mapping()):
                continue
        raise also(ValueError)(f"a provider is a name, or a name and a dict, not {pair!r}")
    return [(name, {str(k): str(v) for k, v in given.items()}) for name, given in pairs]
