// The C API. No exception crosses it.

#include <algorithm>
#include <new>
#include <span>
#include <string>
#include <utility>

#include "braze/runtime.h"
#include "runtime/artifact/loaded_artifact.h"
#include "runtime/cuda/executor.h"
#include "runtime/cuda/marker.h"
#include "runtime/execution/run.h"
#include "runtime/execution/signature.h"
#include "runtime/execution/staging.h"
#include "runtime/execution/workspace.h"
#include "runtime/failure.h"
#include "runtime/threads/threads.h"
#include "support/dtypes.h"

using namespace braze::runtime;

struct braze_cuda_marker {
  braze::runtime::cuda::Marker place;
};

struct braze_executable {
  explicit braze_executable(ArtifactBytes file) : artifact(std::move(file)) {}

  LoadedArtifact artifact;
  Signature signature{artifact.descriptor()};
  mutable Pool<TensorBinding> bindings;
  mutable cuda::Executor cards{artifact};
};

namespace {

thread_local std::string last_error;

braze_status guarded(auto action) {
  try {
    try {
      action();
      return BRAZE_OK;
    } catch (const Failure& failure) {
      last_error = failure.what();
      return failure.status();
    }
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";  // fits in any string, so this cannot throw
    return BRAZE_OUT_OF_MEMORY;
  }
}

template <typename T>
T& required(T* pointer, const char* parameter) {
  if (pointer == nullptr) fail(BRAZE_BAD_ARGUMENT, "'", parameter, "' is null");
  return *pointer;
}

template <typename T>
std::span<T> required(T* first, size_t count, const char* parameter) {
  return {count == 0 ? first : &required(first, parameter), count};
}

bool is_for_cuda(const braze_executable& executable) {
  return executable.artifact.descriptor().cuda != nullptr;
}

cuda::Executor& cards_of(const braze_executable* executable) {
  if (!is_for_cuda(required(executable, "executable"))) {
    fail(BRAZE_BAD_ARGUMENT, "expected a model compiled for CUDA, got one for ",
         executable->artifact.descriptor().target);
  }
  return executable->cards;
}

braze_status load_file(const char* path, ArtifactBytes (*open)(const char*),
                       braze_executable** executable) {
  return guarded([&] {
    required(executable, "executable") = nullptr;
    required(path, "path");
    try {
      *executable = new braze_executable(open(path));
    } catch (const Failure& failure) {
      fail(failure.status(), path, ": ", failure.what());
    }
  });
}

braze_status load_bytes(const void* bytes, size_t size,
                        ArtifactBytes (*hold)(std::span<const std::byte>),
                        braze_executable** executable) {
  return guarded([&] {
    required(executable, "executable") = nullptr;
    *executable =
        new braze_executable(hold(required(static_cast<const std::byte*>(bytes), size, "bytes")));
  });
}

constexpr braze_run_options kDefaults = {};

Pool<TensorBinding>::Lease borrow_binding(const braze_executable& executable) {
  return executable.bindings.acquire(executable.signature);
}

Pool<TensorBinding>::Lease bind(const braze_executable* executable,
                                const braze_run_options* options, const braze_tensor* inputs,
                                size_t input_count, const braze_tensor* outputs,
                                size_t output_count) {
  constexpr uint64_t kKnownFlags = BRAZE_RUN_ON_OPENMP | BRAZE_RUN_ALLOCATES | BRAZE_RUN_STRIDED |
                                   BRAZE_RUN_REPEATABLY | BRAZE_RUN_SETS_THREADS;
  if ((required(options, "options").flags & ~kKnownFlags) != 0)
    fail(BRAZE_BAD_ARGUMENT, "this runtime does not know all of the flags ", options->flags);
  auto binding = borrow_binding(required(executable, "executable"));
  binding->bind_shapes(required(inputs, input_count, "inputs"));
  binding->bind_buffers(required(outputs, output_count, "outputs"), *options);
  return binding;
}

braze_status run_on_card(cuda::Faults faults, const braze_executable* executable,
                         const braze_cuda_queue* queue, const braze_run_options* options,
                         const braze_tensor* inputs, size_t input_count,
                         const braze_tensor* outputs, size_t output_count) {
  return guarded([&] {
    cuda::Executor& cards = cards_of(executable);
    const auto lease = bind(executable, options, inputs, input_count, outputs, output_count);
    TensorBinding& binding = *lease;
    for (const size_t port : binding.staged_ports()) {
      fail(BRAZE_BAD_ARGUMENT, binding.label(port),
           binding.is_output(port) ? " overlaps an input in memory, which it cannot update in place"
                                   : ": a tensor in CUDA memory must be dense");
    }
    cards.run(binding, required(queue, "queue"), faults);
  });
}

}  // namespace

braze_status braze_load(const char* path, braze_executable** executable) {
  return load_file(path, ArtifactBytes::read, executable);
}

braze_status braze_load_mapped(const char* path, braze_executable** executable) {
  return load_file(path, ArtifactBytes::map, executable);
}

braze_status braze_load_memory(const void* bytes, size_t size, braze_executable** executable) {
  return load_bytes(bytes, size, ArtifactBytes::copy, executable);
}

braze_status braze_load_borrowed(const void* bytes, size_t size, braze_executable** executable) {
  return load_bytes(bytes, size, ArtifactBytes::borrow, executable);
}

void braze_free(braze_executable* executable) { delete executable; }

const braze_signature* braze_get_signature(const braze_executable* executable) {
  return &executable->signature.for_callers();
}

const void* braze_get_artifact(const braze_executable* executable, size_t* size) {
  *size = executable->artifact.bytes().size();
  return executable->artifact.bytes().data();
}

braze_status braze_infer_outputs(const braze_executable* executable, const braze_tensor* inputs,
                                 size_t input_count, braze_tensor* outputs, size_t output_count) {
  return guarded([&] {
    const auto binding = borrow_binding(required(executable, "executable"));
    binding->bind_shapes(required(inputs, input_count, "inputs"));
    binding->describe_outputs(required(outputs, output_count, "outputs"));
  });
}

braze_status braze_run(const braze_executable* executable, const braze_tensor* inputs,
                       size_t input_count, const braze_tensor* outputs, size_t output_count) {
  return braze_run_with(executable, &kDefaults, inputs, input_count, outputs, output_count);
}

braze_status braze_run_with(const braze_executable* executable, const braze_run_options* options,
                            const braze_tensor* inputs, size_t input_count,
                            const braze_tensor* outputs, size_t output_count) {
  return guarded([&] {
    const auto binding = bind(executable, options, inputs, input_count, outputs, output_count);
    const auto workspace = Workspace::borrow();
    stage(*binding, *workspace);
    if (is_for_cuda(*executable)) {
      executable->cards.run_with_copies(*binding);
    } else {
      run(executable->artifact, *binding, *workspace);
    }
    commit(*binding);
  });
}

braze_status braze_cuda_run(const braze_executable* executable, const braze_cuda_queue* queue,
                            const braze_tensor* inputs, size_t input_count,
                            const braze_tensor* outputs, size_t output_count) {
  return run_on_card(cuda::Faults::Awaited, executable, queue, &kDefaults, inputs, input_count,
                     outputs, output_count);
}

braze_status braze_cuda_run_with(const braze_executable* executable, const braze_cuda_queue* queue,
                                 const braze_run_options* options, const braze_tensor* inputs,
                                 size_t input_count, const braze_tensor* outputs,
                                 size_t output_count) {
  return run_on_card(cuda::Faults::Awaited, executable, queue, options, inputs, input_count,
                     outputs, output_count);
}

braze_status braze_cuda_enqueue(const braze_executable* executable, const braze_cuda_queue* queue,
                                const braze_tensor* inputs, size_t input_count,
                                const braze_tensor* outputs, size_t output_count) {
  return run_on_card(cuda::Faults::Deferred, executable, queue, &kDefaults, inputs, input_count,
                     outputs, output_count);
}

braze_status braze_cuda_synchronize(const braze_executable* executable,
                                    const braze_cuda_queue* queue) {
  return guarded([&] { cards_of(executable).synchronize(required(queue, "queue")); });
}

braze_status braze_cuda_mark(const braze_cuda_queue* queue, braze_cuda_marker** marker) {
  return guarded([&] {
    required(marker, "marker") = nullptr;
    *marker = new braze_cuda_marker{cuda::Marker(required(queue, "queue"))};
  });
}

braze_status braze_cuda_has_passed(const braze_cuda_marker* marker, int32_t* has_passed) {
  return guarded([&] {
    required(has_passed, "has_passed") = required(marker, "marker").place.has_passed() ? 1 : 0;
  });
}

void braze_cuda_free_marker(braze_cuda_marker* marker) { delete marker; }

braze_status braze_cuda_allocate(const braze_cuda_queue* queue, size_t bytes, void** data) {
  return guarded([&] {
    required(data, "data") = nullptr;
    *data = cuda::allocate_on(required(queue, "queue"), bytes);
  });
}

braze_status braze_cuda_free(const braze_cuda_queue* queue, void* data) {
  return guarded([&] { cuda::free_on(required(queue, "queue"), data); });
}

void braze_set_num_threads(int count) { set_thread_limit(count); }

int braze_get_num_threads() { return thread_limit().count; }

const char* braze_last_error() { return last_error.c_str(); }

const char* braze_dtype_name(braze_dtype dtype) { return braze::dtype_info(dtype).name; }

size_t braze_dtype_size(braze_dtype dtype) { return braze::dtype_info(dtype).bytes(); }

size_t braze_tensor_bytes(const braze_tensor* tensor) {
  size_t bytes = braze::dtype_info(tensor->dtype).bytes();
  for (int axis = 0; axis < tensor->rank; ++axis)
    bytes *= std::max<int64_t>(tensor->shape[axis], 0);
  return bytes;
}
