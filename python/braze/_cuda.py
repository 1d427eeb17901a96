"""Tensors in CUDA memory: which stream a run takes, and DLPack's protocol in both directions."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from braze._native import DeviceMemory, Error, Marker, Queue, Runner
from braze._torch_tensors import readable, writable

_DLPACK_CUDA = 2
# DLPack's special values for `stream`.
_LEGACY_STREAM = 1
_NO_SYNCHRONISATION = -1


class DeviceArray:
    """An output in CUDA memory, which `torch.from_dlpack` and its like wrap without a copy.

    The run that writes it may still be queued. Exporting it to the run's own stream costs nothing;
    exporting it to any other stream waits for the run. Once this object and every wrapper are gone,
    the memory is freed on the last stream that it was exported to.
    """

    __slots__ = ("_memory", "_producer")

    def __init__(self, memory: DeviceMemory, producer: Runner) -> None:
        self._memory = memory
        self._producer = producer

    @property
    def dtype(self) -> str:
        return self._memory.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._memory.shape

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CUDA, self._memory.queue.device

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """Returns an unversioned capsule, which is valid for any `max_version`."""
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a braze.DeviceArray cannot be copied or moved to another device")
        queue = self._memory.queue
        if stream != _NO_SYNCHRONISATION and (handle := _handle_of(stream or 0)) != queue.stream:
            self._producer._wait(queue)
            self._memory.queue = Queue(queue.device, handle, None)
        return self._memory.capsule()

    def __repr__(self) -> str:
        return f"<braze.DeviceArray {self.dtype}{list(self.shape)} on {_place(_device_of(self))}>"


class Loans:
    """The tensors that queued runs use, which their libraries might otherwise free and reuse."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_stream: dict[tuple[int, int], deque[tuple[Marker, list[object]]]] = {}

    def add(self, queue: Queue, tensors: list[object]) -> None:
        """Holds `tensors` until the work that `queue` has now is done."""
        with self._lock:
            loans = self._by_stream.setdefault((queue.device, queue.stream), deque())
            loans.append((Marker(queue), tensors))

    def settle(self) -> None:
        """Lets go of the tensors of the runs that have ended."""
        if not self._by_stream:
            return
        # Freeing a tensor may run any code, so it waits until the lock is released.
        ended = []
        with self._lock:
            for key, loans in list(self._by_stream.items()):
                while loans and loans[0][0].has_passed():
                    ended.append(loans.popleft())
                if not loans:
                    del self._by_stream[key]


LOANS = Loans()


class Placement:
    """Chooses the queue for one run on `tensors`, and exports them for use on that queue."""

    def __init__(self, device: int, stream: object, tensors: Iterable[object]) -> None:
        torch_stream = None
        if any(map(_is_torch, tensors)):
            torch_stream = sys.modules["torch"].cuda.current_stream(device).cuda_stream
        handle = (torch_stream or 0) if stream is None else _handle_of(stream)
        self.queue = Queue(device, handle, stream)
        self._is_torch_stream = handle == torch_stream
        self._borrowed: list[object] = []

    def capsules(self, role: str, tensors: Mapping[str, object]) -> dict[str, object]:
        capsules = {}
        for name, tensor in tensors.items():
            if _is_torch(tensor):
                tensor = (readable if role == "input" else writable)(name, tensor)
            try:
                capsules[name] = self._capsule(tensor)
            except (BufferError, RuntimeError) as error:
                raise Error(f"{role} '{name}': cannot take it by DLPack: {error}") from error
        return capsules

    def hold_tensors(self) -> None:
        """Call once the run is queued."""
        LOANS.settle()
        if self._borrowed:
            LOANS.add(self.queue, self._borrowed)

    def _capsule(self, tensor: Any) -> object:
        if _is_torch(tensor):
            # PyTorch's own stream needs no ordering, and its __dlpack__ is slower than a launch.
            if self._is_torch_stream:
                return sys.modules["torch"].utils.dlpack.to_dlpack(tensor)
            tensor = tensor.detach()
        # Our own arrays are freed on the stream that last used them.
        if not isinstance(tensor, DeviceArray):
            self._borrowed.append(tensor)
        stream = self.queue.stream or _LEGACY_STREAM
        try:
            return tensor.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:  # Producers from before DLPack 1.0.
            return tensor.__dlpack__(stream=stream)


class BusyQueues:
    """The queues that may hold unfinished runs. Many threads may share it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latest: dict[tuple[int, int], Queue] = {}

    def add(self, queue: Queue) -> None:
        """Call after queueing each run, with a new `Queue`, since `drain` compares identities."""
        with self._lock:
            self._latest[queue.device, queue.stream] = queue

    def drain(self, wait: Callable[[Queue], None]) -> None:
        """Waits for every busy queue, and then raises the first error, if any."""
        errors = []
        for key, queue in self._latest.copy().items():
            try:
                wait(queue)
            except Error as error:
                errors.append(error)
            with self._lock:
                # The stream is still busy if another thread has queued a run on it meanwhile.
                if self._latest.get(key) is queue:
                    del self._latest[key]
        if errors:
            raise errors[0]


def common_device(inputs: Mapping[str, object], out: Mapping[str, object] | None) -> int | None:
    """The ordinal of the card that holds all these tensors, or None if no card holds any."""
    first_by_device: dict[int | None, tuple[str, str]] = {}
    for role, tensors in (("input", inputs), ("output", {} if out is None else out)):
        if not isinstance(tensors, Mapping):
            raise Error(f"expected a dict of {role}s by name, got {type(tensors).__name__}")
        for name, tensor in tensors.items():
            first_by_device.setdefault(_device_of(tensor), (role, name))
    if len(first_by_device) > 1:
        places = (
            f"{role} '{name}' is on {_place(device)}"
            for device, (role, name) in first_by_device.items()
        )
        raise Error(f"tensors must be on one device, but {' and '.join(places)}")
    return next(iter(first_by_device), None)


def _is_torch(tensor: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(tensor, torch.Tensor)


def _device_of(tensor: Any) -> int | None:
    if _is_torch(tensor):
        return int(tensor.get_device()) if tensor.is_cuda else None
    if not hasattr(tensor, "__dlpack_device__"):
        return None
    kind, ordinal = tensor.__dlpack_device__()
    return int(ordinal) if kind == _DLPACK_CUDA else None


def _place(device: int | None) -> str:
    return "the host" if device is None else f"cuda:{device}"


def _handle_of(stream: object) -> int:
    """The stream's handle. The legacy default stream has two, 0 and 1, and always gives 0."""
    handle = getattr(stream, "cuda_stream", stream)
    if hasattr(handle, "__cuda_stream__"):
        _version, handle = handle.__cuda_stream__()
    if not isinstance(handle, int) or isinstance(handle, bool) or not 0 <= handle < 2**64:
        raise Error(
            "expected a stream's handle, or an object with cuda_stream or __cuda_stream__, "
            f"got {stream!r}"
        )
    return 0 if handle == _LEGACY_STREAM else handle
