#pragma once

// Long work without the GIL, which Ctrl-C can still stop.

#include <nanobind/nanobind.h>

#include <cstdint>
#include <span>

#include "braze/runtime.h"
#include "ir/interruption.h"

namespace braze::python {

/// Runs Python's signal handlers, with or without the GIL, and throws what they raise.
void check_signals();

/// While one lives, the GIL is released, and polls for an interruption run the signal handlers.
struct Interruptible {
  InterruptionScope scope{check_signals};
  nanobind::gil_scoped_release unlocked;
};

/// `braze_run_with` for these flags. It needs the GIL, and releases it meanwhile.
braze_status run_interruptibly(const braze_executable* executable, uint64_t flags,
                               std::span<const braze_tensor> inputs,
                               std::span<const braze_tensor> outputs);

}  // namespace braze::python
