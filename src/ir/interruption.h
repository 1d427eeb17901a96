#pragma once

// Lets whoever started a long job, such as a compile, stop it. Loops that can last for more than a
// moment poll, and the job ends by an exception.

#include <atomic>
#include <chrono>
#include <exception>
#include <functional>
#include <optional>

namespace braze {

/// While one lives, its thread's polls call `check`, about ten times a second. To stop the job,
/// `check` throws anything but an Error, which a pass might catch.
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
  /// The first poll sets it, so that a short job never reads the clock.
  std::optional<std::chrono::steady_clock::time_point> next_check_;
};

/// Costs a reading of the clock, or less.
void poll_interruption();

/// Polls from within code that no exception may pass through, such as LLVM's or an artifact's.
class DeferredInterruption {
 public:
  /// Whether that code should give up. Its own threads may ask too.
  bool poll() noexcept;
  /// For when it has returned.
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
