#pragma once

#include <memory>
#include <mutex>

#include "runtime/cuda/resources.h"

namespace braze::runtime::cuda {

/// The arena of the runs on one stream, whichever models they are of. The stream orders those runs.
struct StreamArena {
  /// The arena of the stream with this id, on the current card. It lasts while anyone holds it.
  static std::shared_ptr<StreamArena> of_stream(unsigned long long id);

  /// Frees the memory once the last run has ended, by work on the stream `other`.
  void give_back(Stream other);

  /// Held while a run is queued, so that its launches stay together.
  std::mutex mutex;
  DeviceBuffer memory;
  /// Recorded after the last run.
  Owned<Event> last_run;
};

}  // namespace braze::runtime::cuda
