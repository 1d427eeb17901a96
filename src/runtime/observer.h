#pragma once

// For braze's own tools. It is exported, but is no part of the C API, and may change.

#include <cstdint>

#include "braze/runtime.h"

extern "C" {

struct braze_private_observer {
  /// Called on the thread that runs the model, just before and after each launch on the CPU.
  void (*notify)(braze_private_observer* self, bool has_ended, int64_t tasks);
};

/// Applies to the calling thread's later runs. Null ends it.
BRAZE_API void braze_private_observe_launches(braze_private_observer* observer);
}
