"""The CUDA emulator of tests/cuda, as a tensor library would use the driver."""

import ctypes
import functools
import os
from ctypes import byref, c_int, c_int64, c_size_t, c_void_p

import numpy as np

DLPACK_CUDA = 2


@functools.cache
def library():
    return ctypes.CDLL(os.environ["BRAZE_CUDA_DRIVER"])


class Counts(ctypes.Structure):
    _fields_ = tuple(
        (name, c_int64)
        for name in (
            "calls",
            "allocations",
            "synchronizations",
            "launches",
            "graph_launches",
            "products",
            "bytes_uploaded",
            "live_resources",
            "live_bytes",
        )
    )


def counts():
    function = library().braze_emulator_get_counts
    function.restype = Counts
    return function()


def call(name, *arguments, card=0):
    """Calls the driver in the card's context, and leaves no context current for braze."""
    driver, context = library(), c_void_p()
    driver.braze_emulator_last_failure.restype = ctypes.c_char_p
    assert driver.cuInit(0) == 0
    assert driver.cuDevicePrimaryCtxRetain(byref(context), card) == 0
    assert driver.cuCtxPushCurrent_v2(context) == 0
    status = getattr(driver, name)(*arguments)
    assert driver.cuCtxPopCurrent_v2(byref(context)) == 0
    assert status == 0, driver.braze_emulator_last_failure()


def new_stream():
    """The handle of a stream that does not take turns with the default one."""
    stream = c_void_p()
    call("cuStreamCreate", byref(stream), 1)
    return stream.value


def order(*, later, earlier, card=0):
    """Makes one stream wait for what another holds now."""
    event = c_void_p()
    call("cuEventCreate", byref(event), 0, card=card)
    call("cuEventRecord", event, c_void_p(earlier), card=card)
    call("cuStreamWaitEvent", c_void_p(later), event, 0, card=card)
    call("cuEventDestroy_v2", event, card=card)


def copy_to_host(host, address, size, stream, card=0):
    arguments = c_void_p(host), c_void_p(address), c_size_t(size), c_void_p(stream)
    call("cuMemcpyDtoHAsync_v2", *arguments, card=card)


class _TensorHead(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("device_type", c_int), ("device_id", c_int))


_api = ctypes.PyDLL(None)
_api.PyCapsule_GetName.restype = ctypes.c_char_p
_api.PyCapsule_GetPointer.restype = c_void_p


def tensor_in(capsule):
    """The first fields of a DLPack capsule's tensor."""
    name = _api.PyCapsule_GetName(ctypes.py_object(capsule))
    start = _api.PyCapsule_GetPointer(ctypes.py_object(capsule), name)
    return _TensorHead.from_address(start + (32 if name == b"dltensor_versioned" else 0))


class Mirror:
    """Memory on a card that stands for `size` bytes at the address `host`."""

    def __init__(self, host, size, stream=0, card=0):
        self.host, self.size, self.card = host, size, card
        address = c_void_p()
        call("cuMemAlloc_v2", byref(address), c_size_t(max(size, 1)), card=card)
        self.address = address.value
        self.upload(stream)

    def upload(self, stream):
        arguments = c_void_p(self.address), c_void_p(self.host), c_size_t(self.size)
        call("cuMemcpyHtoDAsync_v2", *arguments, c_void_p(stream), card=self.card)

    def download(self, stream):
        copy_to_host(self.host, self.address, self.size, stream, self.card)

    def free(self, stream):
        call("cuMemFreeAsync", c_void_p(self.address), c_void_p(stream), card=self.card)

    def redirect(self, capsule):
        """Points a capsule of the host's bytes at the card's."""
        tensor = tensor_in(capsule)
        tensor.data = self.address + ((tensor.data or self.host) - self.host)
        tensor.device_type, tensor.device_id = DLPACK_CUDA, self.card
        return capsule


class CardArray:
    """A copy of a NumPy array on a card, as a library that speaks only DLPack would hold it.

    The copy is queued on `stream`. `view` picks the elements that are exported.
    """

    def __init__(self, array, *, stream=0, card=0, view=lambda array: array):
        self._array, self._stream = np.array(array, order="C"), stream
        self._view = view(self._array)
        self._mirror = Mirror(self._array.ctypes.data, self._array.nbytes, stream, card)
        self.streams_told = []

    def __dlpack_device__(self):
        return DLPACK_CUDA, self._mirror.card

    def __dlpack__(self, *, stream, max_version=None):
        self.streams_told.append(stream)
        order(later=stream, earlier=self._stream, card=self._mirror.card)
        return self._mirror.redirect(self._view.__dlpack__(max_version=max_version))

    def write(self, array):
        self._array[...] = array
        self._mirror.upload(self._stream)

    def read(self):
        self._mirror.download(self._stream)
        return self._view.copy()


def read(array, stream=None):
    """A braze.DeviceArray's elements, as a consumer on `stream` sees them."""
    capsule, result = array.__dlpack__(stream=stream), np.empty(array.shape, array.dtype)
    tensor = tensor_in(capsule)
    assert (tensor.device_type, tensor.device_id) == array.__dlpack_device__()
    copy_to_host(result.ctypes.data, tensor.data, result.nbytes, stream, tensor.device_id)
    return result
