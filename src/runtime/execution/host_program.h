#pragma once

#include <cstddef>
#include <exception>
#include <span>

#include "runtime/descriptor.h"
#include "runtime/execution/stop_poll.h"
#include "runtime/execution/tensor_binding.h"

namespace braze::runtime {

/// One run of an artifact's code, as far as that is the same on a CPU and on a card. The code
/// passes its `braze_call` back to each callback, which casts it to this type.
class HostProgram : public braze_call {
 public:
  HostProgram(const HostProgram&) = delete;
  HostProgram& operator=(const HostProgram&) = delete;

  /// Runs the code. Throws what a callback caught, or fails if the run was stopped.
  void execute();

 protected:
  /// `table` becomes `braze_call::tensors`.
  HostProgram(TensorBinding& binding, std::span<void*> table);
  virtual ~HostProgram() = default;

  /// No exception may pass through generated code, so the first is kept until the code returns.
  /// Returns 1 if the run may go on.
  template <typename Self = HostProgram>
  static int64_t attempt(braze_call* call, auto action) {
    Self& self = *static_cast<Self*>(call);
    try {
      if (!self.failure_) action(self);
    } catch (...) {
      self.failure_ = std::current_exception();
    }
    return self.failure_ || self.poll_.has_stopped() ? 0 : 1;
  }

  /// The memory for the block in `slot`, whose first `kept` bytes stay as they were.
  virtual void* block_memory(size_t slot, size_t bytes, size_t kept) = 0;
  /// Where the code writes an output that has just been allocated.
  virtual void* output_memory(size_t port) { return binding_.buffers()[port]; }
  virtual void grow_scratch(size_t /*bytes*/) {}
  /// Waits for the launches so far. Fails if one has faulted.
  virtual void copy_to_host(void* to, const void* from, size_t bytes) = 0;
  /// Fails if a launch is known to have faulted.
  virtual void check_faults() {}

  TensorBinding& binding_;
  StopPoll poll_;

 private:
  void read(const void* source, std::span<const int64_t> numbers, const char* origin);

  std::span<void*> blocks_;
  std::span<void*> table_;
  std::exception_ptr failure_;
};

}  // namespace braze::runtime
