#pragma once

// Lets Ctrl-C stop long work that runs without the GIL.

#include <nanobind/nanobind.h>

#include <cstdint>
#include <functional>
#include <span>

#include "braze/runtime.h"
#include "ir/interruption.h"

namespace braze::python {

/// Runs Python's signal handlers, and throws what they raise. The caller need not hold the GIL.
void check_signals();

/// Until the end of the scope, releases the GIL and makes `poll_interruption` run Python's signal
/// handlers.
struct Interruptible {
  InterruptionScope scope{check_signals};
  nanobind::gil_scoped_release unlocked;
};

/// Returns memory for the output at `position`, as `braze_run_options::allocate` does. It is called
/// without the GIL, and must not throw.
using Allocate = std::function<void*(size_t position, const braze_tensor& output)>;

struct RunSettings {
  uint64_t flags = 0;
  /// With 0, the process's limit applies.
  int threads = 0;
  /// If set, this Python function is called ten times a second, and stops the run by raising.
  nanobind::handle check = {};
};

/// Calls `braze_run_with` so that Ctrl-C stops it, or `braze_cuda_run_with` if there is a `queue`.
/// The caller holds the GIL, which is released during the run.
braze_status run_interruptibly(const braze_executable* executable, const RunSettings& settings,
                               std::span<const braze_tensor> inputs,
                               std::span<const braze_tensor> outputs, const Allocate& allocate = {},
                               const braze_cuda_queue* queue = nullptr);

}  // namespace braze::python
