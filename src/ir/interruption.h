#pragma once

// Lets whoever started a long job, such as a compile, stop it. Loops that can last for more than a
// moment poll, and the job ends by an exception.

#include <atomic>
#include <chrono>
#include <exception>
#include <functional>
#include <optional>

namespace braze {

/// While a scope lives, `poll_interruption` on its thread calls `check`, at most ten times a
/// second. To stop the job, `check` throws, but not an Error, which a pass might catch.
class InterruptionScope {
 public:
  explicit InterruptionScope(std::function<void()> check);
  InterruptionScope(const InterruptionScope&) = delete;
  InterruptionScope& operator=(const InterruptionScope&) = delete;
  ~InterruptionScope();

 private:
  friend void poll_interruption();

  std::function<void()> check_;
  InterruptionScope* outer_;
  /// When `check_` is next due. The first poll sets it, so opening a scope does not read the clock.
  std::optional<std::chrono::steady_clock::time_point> next_check_;
};

/// Calls the innermost scope's `check`, if that is due. Otherwise it at most reads the clock.
void poll_interruption();

/// Polls from within code that no exception may pass through, such as LLVM's or an artifact's.
class DeferredInterruption {
 public:
  /// Whether the job was interrupted, so that the caller should give up. Any thread may call this.
  bool poll() noexcept;
  /// Throws the exception that `poll` caught, if any. Call this once exceptions are safe again.
  void rethrow() const {
    if (exception_) std::rethrow_exception(exception_);
  }

  /// `poll`, as a C callback.
  static int callback(void* self) {
    return static_cast<DeferredInterruption*>(self)->poll() ? 1 : 0;
  }

 private:
  std::atomic<bool> is_interrupted_ = false;
  std::exception_ptr exception_;
};

}  // namespace braze
