#pragma once

// The part of the CUDA driver's ABI that braze uses, as cuda.h has declared it since CUDA 12.0.

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "runtime/cuda/library.h"

namespace braze::runtime::cuda {

using Context = struct ContextOpaque*;
using Stream = struct StreamOpaque*;
using Event = struct EventOpaque*;
using Module = struct ModuleOpaque*;
using Kernel = struct KernelOpaque*;
using Graph = struct GraphOpaque*;
using GraphExec = struct GraphExecOpaque*;
using Pool = struct PoolOpaque*;
/// A CUdeviceptr, which the ABI passes like a pointer. The host must not dereference it.
using Address = std::byte*;

enum class Result {
  Success = 0,
  InvalidValue = 1,
  OutOfMemory = 2,
  StubLibrary = 34,
  NoDevice = 100,
  InvalidImage = 200,
  NoBinaryForGpu = 209,
  UnsupportedPtxVersion = 222,
  NotReady = 600,
};

inline constexpr int kAttributeCapabilityMajor = 75;
inline constexpr int kAttributeCapabilityMinor = 76;
inline constexpr int kPointerAttributeDevicePointer = 3;
inline constexpr unsigned kStreamNonBlocking = 1;
inline constexpr unsigned kEventDisableTiming = 2;
inline constexpr unsigned kEventRecordExternal = 1;
inline constexpr int kKernelAttributeMostDynamicShared = 8;
inline constexpr int kPoolAttributeReleaseThreshold = 4;
inline constexpr int kCaptureModeRelaxed = 2;
inline constexpr int kCaptureStatusNone = 0;

/// A CUmemPoolProps, for plain memory on one card.
struct PoolProperties {
  int is_pinned = 1;
  int handle_types = 0;
  int is_on_a_card = 1;
  int card = 0;
  std::array<uint64_t, 9> unused = {};
};

/// Fails if the driver lacks the function.
void* find_driver_function(const Library& library, const char* name);

/// The error's name and meaning, such as "CUDA_ERROR_INVALID_VALUE: invalid argument".
std::string describe(Result result);

[[noreturn]] void fail_driver_call(const char* function, Result result);

template <typename... Parameters>
class DriverFunction {
 public:
  DriverFunction(const Library& library, const char* name)
      : function_(reinterpret_cast<Result (*)(Parameters...)>(find_driver_function(library, name))),
        name_(name) {}

  /// Fails unless the call succeeds.
  void operator()(Parameters... arguments) const { check(function_(arguments...)); }

  /// Returns the result without failing: for callers that expect some errors, and for clean-up.
  Result attempt(Parameters... arguments) const { return function_(arguments...); }

  void check(Result result) const {
    if (result != Result::Success) fail_driver_call(name_, result);
  }

 private:
  Result (*function_)(Parameters...);
  const char* name_;
};

/// The driver's functions, by the names that libcuda exports. None has the `_ptsz` suffix, so a
/// null stream means the legacy default stream.
struct Driver {
  template <typename... Parameters>
  using Function = DriverFunction<Parameters...>;

  Library library;

  Function<unsigned> init{library, "cuInit"};
  Function<int*> get_version{library, "cuDriverGetVersion"};
  Function<Result, const char**> get_error_name{library, "cuGetErrorName"};
  Function<Result, const char**> get_error_string{library, "cuGetErrorString"};

  Function<int*> count_devices{library, "cuDeviceGetCount"};
  Function<int*, int> get_device{library, "cuDeviceGet"};
  Function<char*, int, int> get_device_name{library, "cuDeviceGetName"};
  Function<int*, int, int> get_device_attribute{library, "cuDeviceGetAttribute"};
  Function<size_t*, int> get_total_memory{library, "cuDeviceTotalMem_v2"};

  Function<Context*, int> retain_primary_context{library, "cuDevicePrimaryCtxRetain"};
  Function<Context> push_context{library, "cuCtxPushCurrent_v2"};
  Function<Context*> pop_context{library, "cuCtxPopCurrent_v2"};
  Function<int*> get_current_device{library, "cuCtxGetDevice"};

  Function<Module*, const void*> load_module{library, "cuModuleLoadData"};
  Function<Module> unload_module{library, "cuModuleUnload"};
  Function<Kernel*, Module, const char*> get_kernel{library, "cuModuleGetFunction"};
  Function<Kernel, int, int> set_kernel_attribute{library, "cuFuncSetAttribute"};
  /// Takes the grid's and the block's three sizes, dynamic shared bytes, the stream and arguments.
  Function<Kernel, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Stream,
           void**, void**>
      launch_kernel{library, "cuLaunchKernel"};

  Function<Pool*, const PoolProperties*> create_pool{library, "cuMemPoolCreate"};
  Function<Pool, int, void*> set_pool_attribute{library, "cuMemPoolSetAttribute"};
  Function<Pool, size_t> trim_pool{library, "cuMemPoolTrimTo"};
  Function<Address*, size_t, Pool, Stream> allocate{library, "cuMemAllocFromPoolAsync"};
  Function<Address, Stream> free{library, "cuMemFreeAsync"};
  Function<Address> free_now{library, "cuMemFree_v2"};
  Function<Address, const void*, size_t, Stream> upload{library, "cuMemcpyHtoDAsync_v2"};
  Function<void*, Address, size_t, Stream> download{library, "cuMemcpyDtoHAsync_v2"};
  Function<Address, Address, size_t, Stream> copy{library, "cuMemcpyDtoDAsync_v2"};
  Function<Address, unsigned char, size_t, Stream> fill{library, "cuMemsetD8Async"};
  Function<void*, int, Address> get_pointer_attribute{library, "cuPointerGetAttribute"};

  Function<Stream*, unsigned> create_stream{library, "cuStreamCreate"};
  Function<Stream> destroy_stream{library, "cuStreamDestroy_v2"};
  Function<Stream> synchronize_stream{library, "cuStreamSynchronize"};
  Function<Stream, unsigned long long*> get_stream_id{library, "cuStreamGetId"};

  Function<Event*, unsigned> create_event{library, "cuEventCreate"};
  Function<Event> destroy_event{library, "cuEventDestroy_v2"};
  Function<Event, Stream, unsigned> record_event{library, "cuEventRecordWithFlags"};
  Function<Event> query_event{library, "cuEventQuery"};
  Function<Event> synchronize_event{library, "cuEventSynchronize"};
  Function<Stream, Event, unsigned> wait_for_event{library, "cuStreamWaitEvent"};

  Function<Stream, int*> get_capture_status{library, "cuStreamIsCapturing"};
  Function<int*> exchange_capture_mode{library, "cuThreadExchangeStreamCaptureMode"};
  Function<Stream, int> begin_capture{library, "cuStreamBeginCapture_v2"};
  Function<Stream, Graph*> end_capture{library, "cuStreamEndCapture"};
  Function<Graph> destroy_graph{library, "cuGraphDestroy"};
  Function<GraphExec*, Graph, unsigned long long> instantiate_graph{library,
                                                                    "cuGraphInstantiateWithFlags"};
  Function<GraphExec, Stream> launch_graph{library, "cuGraphLaunch"};
  Function<GraphExec> destroy_graph_exec{library, "cuGraphExecDestroy"};
};

/// Loads the driver at first use: the file that BRAZE_CUDA_DRIVER names, or else libcuda.so.1.
const Driver& driver();

/// Initialises the driver and returns a card's CUdevice. Fails if there is no such card.
int find_device(int ordinal);

/// A card's compute capability as one number: 90 for sm_90.
int architecture_of(int device);

}  // namespace braze::runtime::cuda
