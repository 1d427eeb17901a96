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

/// Held to capture a graph, and to wait for a whole card, which would spoil a capture.
std::unique_lock<std::mutex> lock_captures();

}  // namespace braze::runtime::cuda
