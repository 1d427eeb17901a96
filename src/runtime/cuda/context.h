#pragma once

#include <mutex>

#include "runtime/cuda/driver.h"

namespace braze::runtime::cuda {

/// Makes a card's primary context current on this thread until the end of the scope. All code in
/// this folder that uses a card, destructors included, must run inside such a scope.
class ContextScope {
 public:
  /// Fails if there is no driver or no such card.
  explicit ContextScope(int card);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();
};

/// Hold this lock to capture a graph, and also to synchronise a whole card, because doing that
/// during a capture would invalidate the capture.
std::unique_lock<std::mutex> lock_captures();

}  // namespace braze::runtime::cuda
