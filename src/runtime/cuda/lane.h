#pragma once

#include <mutex>
#include <vector>

#include "runtime/cuda/graph_cache.h"
#include "runtime/cuda/products.h"
#include "runtime/cuda/program.h"
#include "runtime/cuda/resources.h"
#include "runtime/execution/binding.h"

namespace braze::runtime::cuda {

/// All that a model's runs on one stream write, apart from their outputs. The stream orders the
/// runs, so they can share it; threads take turns, so each run's launches stay together.
class Lane {
 public:
  explicit Lane(Program& program);

  /// Allocates and clears the fault record, once. A run does this itself, which a capture must not.
  void prepare(Stream stream);

  /// With `use_graphs`, runs the first time that it sees these sizes and addresses, and later
  /// launches a graph.
  void run(const Binding& binding, Stream stream, bool use_graphs);

  /// For a stream that the caller is capturing. Its graph may run on any stream, at any time, so
  /// it gets working memory of its own, and shares only the fault record.
  void add_to_capture(const Binding& binding, Stream stream);

  /// For tensors in host memory. Returns when the outputs are there, and fails if a kernel faulted.
  void run_with_copies(const Binding& binding, Stream stream);

  /// Frees the working memory after the lane's last run, in the order of `other`, since the lane's
  /// own stream may have been destroyed. A later run allocates it again.
  void give_back_memory(Stream other);

  /// Waits for the stream, and fails if a kernel has faulted since the last check.
  void check_faults(Stream stream);

 private:
  struct WorkingMemory {
    Buffer arena;
    Buffer product_workspace;
  };
  struct Call;

  void enqueue(const Binding& binding, void* const* tensors, WorkingMemory& memory, Stream stream);
  void enqueue_or_replay(const Binding& binding, Stream stream);
  const GraphCache::Key& key_of(const Binding& binding);
  void wait_and_report(Stream stream);

  std::mutex mutex_;
  Program& program_;
  Buffer fault_;
  bool is_prepared_ = false;
  WorkingMemory memory_;
  /// Follows the last run that used `memory_`.
  Owned<Event> last_run_;
  std::vector<Buffer> copies_;  // of host tensors, by port
  Products products_;
  GraphCache graphs_;

  // Kept between runs only to save allocating them.
  std::vector<void*> copy_addresses_;
  std::vector<void*> argument_pointers_;
  GraphCache::Key key_;
};

}  // namespace braze::runtime::cuda
