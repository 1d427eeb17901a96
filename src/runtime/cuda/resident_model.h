#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <vector>

#include "runtime/artifact/loaded_artifact.h"
#include "runtime/cuda/card_assets.h"
#include "runtime/cuda/resources.h"
#include "runtime/cuda/stream_runner.h"
#include "runtime/execution/tensor_binding.h"

namespace braze::runtime::cuda {

/// A model loaded on one card: its assets, and a runner for each stream. Threads may share it.
class ResidentModel {
 public:
  /// Returns once the weights are on the card, ready for any stream.
  ResidentModel(const LoadedArtifact& artifact, int card);

  void run(TensorBinding& binding, Stream stream, bool use_graphs, Faults faults);
  void run_with_copies(TensorBinding& binding);
  void check_faults(Stream stream);
  /// Waits for every run so far, whether or not its stream still exists.
  void wait_for_runs();

 private:
  StreamRunner& runner_for(Stream stream);
  void make_room_for_a_runner();

  Owned<Stream> own_stream_;
  CardAssets assets_;
  StreamRunner host_runner_;
  StreamRunner capture_runner_;
  std::atomic<bool> was_captured_ = false;

  std::mutex mutex_;
  /// Keyed by the stream's id, because handles are reused and CU_STREAM_PER_THREAD names many
  /// streams.
  std::map<unsigned long long, StreamRunner> runners_;
  /// The runners that may hold working memory, the most recently used last.
  std::vector<StreamRunner*> recent_;
  /// Used only to free other streams' memory, so that no run has to wait for another stream's work.
  Owned<Stream> freeing_stream_;
};

}  // namespace braze::runtime::cuda
