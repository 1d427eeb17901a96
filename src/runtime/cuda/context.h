#pragma once

#include <mutex>

#include "runtime/cuda/driver.h"

namespace braze::runtime::cuda {

/// Makes a card's primary context this thread's current one, and then restores the caller's.
/// Everything else in this folder that reaches a card must happen inside one, destructors too.
class ContextScope {
 public:
  /// Fails if there is no driver or no such card.
  explicit ContextScope(int card);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();
};

/// Held while braze captures a graph, because waiting for a whole card would spoil the capture.
std::unique_lock<std::mutex> lock_captures();

/// Waits for every stream of the current card, unless an earlier error has stopped them all.
void wait_for_card();

}  // namespace braze::runtime::cuda
