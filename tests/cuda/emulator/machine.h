#pragma once

// The state behind the driver and cuBLASLt, and what every call into them has in common.

#include <mutex>

#include "context.h"
#include "control.h"
#include "handles.h"
#include "memory.h"

namespace braze::emulator {

/// As control.h describes them.
struct Settings {
  int cards = 1;
  int architecture = 90;
  size_t memory_limit = size_t{4} << 30;
  bool declines_products = false;
  std::string edited_text;
  std::string replacement;
  int64_t failing_call = 0;
  CUresult failing_code = CUDA_SUCCESS;
};

struct Machine {
  /// Held through every call, and so while kernels run.
  std::mutex mutex;
  Settings settings;
  braze_emulator_counts counts = {};
  bool is_initialized = false;
  Memory memory;
  /// By card, for those whose primary context has been retained.
  std::map<int, Context> contexts;
  Handles<CUstream, Stream*> streams{"stream"};
};

/// Never destroyed, since the product may call in from its own static destructors.
Machine& machine();

// For the calling thread.
Failure& last_failure();
std::vector<Context*>& context_stack();
/// Fails if there is none.
Context& current_context();
/// Also fails if the context has faulted.
Context& healthy_context();

/// Fails unless the stream belongs to the current context.
Stream& find_stream(CUstream handle);
/// Fails unless `card` is that of the current context.
void check_owner(int card, const char* kind);

/// Throws if a test asked for this call to fail.
void count_call();

/// Runs `body` under the lock, and turns what it throws into a status.
CUresult guarded(const std::function<void()>& body);
/// An ordinary call, which does nothing if a test asked for it to fail.
CUresult call(const std::function<void()>& body);
/// A call that releases something, even if a test asked for it to fail.
CUresult releasing_call(const std::function<void()>& body);

/// Where a call stores a result. Fails on null.
template <typename T>
T& result(T* pointer) {
  require(pointer != nullptr, CUDA_ERROR_INVALID_VALUE, "the pointer for the result is null");
  return *pointer;
}

/// `work`, with `name` before the message of its fault.
Work named(std::string name, Work work);

}  // namespace braze::emulator
