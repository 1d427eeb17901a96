// The driver's calls for errors, cards and contexts.

#include "machine.h"

using namespace braze::emulator;

namespace {

const char* name_of(CUresult code) {
#define NAME(code) \
  case code:       \
    return #code;
  switch (code) {
    NAME(CUDA_SUCCESS)
    NAME(CUDA_ERROR_INVALID_VALUE)
    NAME(CUDA_ERROR_OUT_OF_MEMORY)
    NAME(CUDA_ERROR_NOT_INITIALIZED)
    NAME(CUDA_ERROR_STUB_LIBRARY)
    NAME(CUDA_ERROR_NO_DEVICE)
    NAME(CUDA_ERROR_INVALID_DEVICE)
    NAME(CUDA_ERROR_INVALID_IMAGE)
    NAME(CUDA_ERROR_INVALID_CONTEXT)
    NAME(CUDA_ERROR_NO_BINARY_FOR_GPU)
    NAME(CUDA_ERROR_INVALID_PTX)
    NAME(CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
    NAME(CUDA_ERROR_INVALID_SOURCE)
    NAME(CUDA_ERROR_SHARED_OBJECT_INIT_FAILED)
    NAME(CUDA_ERROR_OPERATING_SYSTEM)
    NAME(CUDA_ERROR_INVALID_HANDLE)
    NAME(CUDA_ERROR_ILLEGAL_STATE)
    NAME(CUDA_ERROR_NOT_FOUND)
    NAME(CUDA_ERROR_NOT_READY)
    NAME(CUDA_ERROR_ILLEGAL_ADDRESS)
    NAME(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES)
    NAME(CUDA_ERROR_MISALIGNED_ADDRESS)
    NAME(CUDA_ERROR_LAUNCH_FAILED)
    NAME(CUDA_ERROR_NOT_SUPPORTED)
    NAME(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
    NAME(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)
    NAME(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)
    NAME(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD)
    NAME(CUDA_ERROR_UNKNOWN)
    default:
      return nullptr;
  }
#undef NAME
}

void check_initialized() {
  require(machine().is_initialized, CUDA_ERROR_NOT_INITIALIZED, "cuInit has not been called");
}

void check_card(int card) {
  check_initialized();
  if (card < 0 || card >= machine().settings.cards) {
    fail(CUDA_ERROR_INVALID_DEVICE, "there is no card {}", card);
  }
}

CUcontext handle_of(Context* context) { return reinterpret_cast<CUcontext>(context); }

}  // namespace

CUresult cuGetErrorName(CUresult code, const char** name) {
  *name = name_of(code);
  return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult code, const char** text) {
  if (code != last_failure().code) return cuGetErrorName(code, text);
  *text = last_failure().message.c_str();
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
  return call([&] {
    require(flags == 0, CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
    require(machine().settings.cards > 0, CUDA_ERROR_NO_DEVICE, "no CUDA-capable device");
    machine().is_initialized = true;
  });
}

CUresult cuDriverGetVersion(int* version) {
  return call([&] { result(version) = CUDA_VERSION; });
}

CUresult cuDeviceGetCount(int* count) {
  return call([&] {
    check_initialized();
    result(count) = machine().settings.cards;
  });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return call([&] {
    check_card(ordinal);
    result(device) = ordinal;
  });
}

CUresult cuDeviceGetName(char* name, int len, CUdevice dev) {
  return call([&] {
    check_card(dev);
    std::snprintf(name, len, "Emulated card");
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return call([&] {
    check_card(device);
    const int architecture = machine().settings.architecture;
    const bool is_major = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
    require(is_major || attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            CUDA_ERROR_NOT_SUPPORTED, "the attribute is not emulated");
    result(value) = is_major ? architecture / 10 : architecture % 10;
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return call([&] {
    check_card(device);
    result(context) = handle_of(&machine().contexts.try_emplace(device, device).first->second);
  });
}

CUresult cuCtxPushCurrent(CUcontext handle) {
  return call([&] {
    check_initialized();
    for (auto& [card, context] : machine().contexts) {
      if (handle_of(&context) == handle) return context_stack().push_back(&context);
    }
    fail(CUDA_ERROR_INVALID_CONTEXT, "there is no such context");
  });
}

CUresult cuCtxPopCurrent(CUcontext* handle) {
  return releasing_call([&] {
    Context& context = current_context();
    if (handle) *handle = handle_of(&context);
    context_stack().pop_back();
  });
}

CUresult cuCtxGetCurrent(CUcontext* handle) {
  return call([&] {
    check_initialized();
    result(handle) = context_stack().empty() ? nullptr : handle_of(context_stack().back());
  });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return call([&] { result(device) = current_context().card(); });
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice dev) {
  return call([&] {
    check_card(dev);
    result(bytes) = machine().settings.memory_limit;
  });
}

CUresult cuCtxSynchronize() {
  return call([&] {
    ++machine().counts.synchronizations;
    healthy_context().wait_for_all();
  });
}
