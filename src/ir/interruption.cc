#include "ir/interruption.h"

#include <utility>

namespace braze {
namespace {

/// A check may be slow: Python's has to wait for the interpreter's lock.
constexpr auto kTimeBetweenChecks = std::chrono::milliseconds(100);

thread_local InterruptionScope* innermost = nullptr;

}  // namespace

InterruptionScope::InterruptionScope(std::function<void()> check)
    : check_(std::move(check)), outer_(std::exchange(innermost, this)) {}

InterruptionScope::~InterruptionScope() { innermost = outer_; }

void poll_interruption() {
  InterruptionScope* scope = innermost;
  if (scope == nullptr) return;
  const auto now = std::chrono::steady_clock::now();
  if (scope->next_check_ && now < *scope->next_check_) return;
  const bool is_first = !scope->next_check_;
  scope->next_check_ = now + kTimeBetweenChecks;
  if (!is_first) scope->check_();
}

bool DeferredInterruption::poll() noexcept {
  try {
    if (!is_interrupted_) poll_interruption();
  } catch (...) {
    exception_ = std::current_exception();
    is_interrupted_ = true;
  }
  return is_interrupted_;
}

}  // namespace braze
