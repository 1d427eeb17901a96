#pragma once

// Runs on tensors in a CUDA card's memory. `_cuda.py` chooses the stream and speaks DLPack's
// protocol; only capsules come here. Everything needs the GIL.

#include <nanobind/nanobind.h>

#include <cstdint>
#include <optional>

#include "braze/executable.h"

namespace braze::python {

/// A stream of a card.
struct Queue {
  int32_t device = 0;
  uintptr_t stream = 0;
  /// Whatever keeps the stream alive, if the caller gave more than its handle.
  nanobind::object owner;
};

/// Queues a run on DLPack capsules by name. Without `outputs` it allocates them, and returns a
/// `DeviceMemory` for each by name; with them, it returns an empty dict.
nanobind::dict enqueue(const Executable& executable, const Queue& queue,
                       const nanobind::dict& inputs, const std::optional<nanobind::dict>& outputs,
                       bool use_graphs);

/// Waits for the stream, and throws if one of the executable's runs on it faulted.
void wait(const Executable& executable, const Queue& queue);

}  // namespace braze::python
