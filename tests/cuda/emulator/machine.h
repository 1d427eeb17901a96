#pragma once

// The state behind the driver and cuBLASLt, and what every call into them has in common.

#include <mutex>

#include "context.h"
#include "control.h"
#include "handles.h"
#include "memory.h"

namespace braze::emulator {

/// What tests have set through control.h.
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
  /// Held throughout every call, which includes running the kernels.
  std::mutex mutex;
  Settings settings;
  braze_emulator_counts counts = {};
  bool is_initialized = false;
  Memory memory;
  /// The primary contexts that have been retained, by card.
  std::map<int, Context> contexts;
  Handles<CUstream, Stream*> streams{"stream"};
};

/// The one machine. It is never destroyed, since braze may call in from its static destructors.
Machine& machine();

// These four are specific to the calling thread.
Failure& last_failure();
std::vector<Context*>& context_stack();
/// Fails if no context is current.
Context& current_context();
/// As `current_context`, but also fails if the context has faulted.
Context& healthy_context();

/// Fails unless the stream belongs to the current context.
Stream& find_stream(CUstream handle);
/// Fails unless `card` is that of the current context.
void check_owner(int card, const char* kind);

/// Counts a call, and throws if a test asked for this one to fail.
void count_call();

/// Runs `body` under the lock, and turns what it throws into a status.
CUresult guarded(const std::function<void()>& body);
/// Runs an ordinary API call. Skips `body` if a test asked for this call to fail.
CUresult call(const std::function<void()>& body);
/// Runs an API call that releases something. Runs `body` even if a test asked for it to fail.
CUresult releasing_call(const std::function<void()>& body);

/// Dereferences a call's output parameter. Fails on null.
template <typename T>
T& result(T* pointer) {
  require(pointer != nullptr, CUDA_ERROR_INVALID_VALUE, "the pointer for the result is null");
  return *pointer;
}

/// Wraps `work` so that the message of any fault in it gives `name`.
Work named(std::string name, Work work);

}  // namespace braze::emulator
