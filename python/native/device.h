#pragma once

// Runs models on tensors in a CUDA card's memory. `_cuda.py` chooses the stream and handles the
// DLPack protocol, so this code sees only capsules. Every function needs the GIL.

#include <nanobind/nanobind.h>

#include <cstdint>
#include <optional>

#include "braze/executable.h"

namespace braze::python {

/// A stream of a card.
struct Queue {
  int32_t device = 0;
  uintptr_t stream = 0;
  /// The caller's stream object, if it gave more than a handle. It keeps the stream alive.
  nanobind::object owner;
};

/// Queues a run. `inputs` and `outputs` map names to DLPack capsules. Without `outputs`, allocates
/// the outputs and returns a `DeviceMemory` for each by name; otherwise returns an empty dict.
nanobind::dict enqueue(const Executable& executable, const Queue& queue,
                       const nanobind::dict& inputs, const std::optional<nanobind::dict>& outputs,
                       bool use_graphs, bool waits_for_faults);

/// Waits for the stream, and throws if one of the executable's runs on it faulted.
void wait(const Executable& executable, const Queue& queue);

}  // namespace braze::python
