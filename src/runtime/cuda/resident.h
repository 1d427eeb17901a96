#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <vector>

#include "runtime/artifact/loaded_artifact.h"
#include "runtime/cuda/lane.h"
#include "runtime/cuda/program.h"
#include "runtime/cuda/resources.h"
#include "runtime/execution/binding.h"

namespace braze::runtime::cuda {

/// A model on one card: its program, and a lane for each stream. Threads may share it.
class Resident {
 public:
  /// Returns once the weights are on the card, ready for any stream.
  Resident(const LoadedArtifact& artifact, int card);

  void run(const Binding& binding, Stream stream, bool use_graphs);
  void run_with_copies(const Binding& binding);
  void check_faults(Stream stream);

 private:
  Lane& lane_for(Stream stream);
  void make_room_for_a_lane();

  Owned<Stream> own_stream_;
  Program program_;
  Lane host_lane_;
  Lane capture_lane_;
  std::atomic<bool> was_captured_ = false;

  std::mutex mutex_;
  /// By the stream's id. A handle may be reused, and CU_STREAM_PER_THREAD names many streams.
  std::map<unsigned long long, Lane> lanes_;
  /// Those that may hold working memory, the most recently used last.
  std::vector<Lane*> recent_;
  /// Does nothing but free memory, so that no run waits for another stream's.
  Owned<Stream> freeing_stream_;
};

}  // namespace braze::runtime::cuda
