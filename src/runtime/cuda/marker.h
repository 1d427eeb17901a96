#pragma once

#include "braze/runtime.h"
#include "runtime/cuda/resources.h"

namespace braze::runtime::cuda {

/// The end of the work that a stream has been given so far. Each function enters the card's context
/// itself, and is safe while graphs are being captured.
class Marker {
 public:
  explicit Marker(const braze_cuda_queue& queue);

  /// Whether that work is done, or lost to an error. Work that was captured counts as done.
  [[nodiscard]] bool has_passed() const;

 private:
  int card_;
  Owned<Event> event_;
};

}  // namespace braze::runtime::cuda
