#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "runtime/cuda/card_assets.h"
#include "runtime/cuda/executor.h"
#include "runtime/cuda/graph_cache.h"
#include "runtime/cuda/products.h"
#include "runtime/cuda/resources.h"
#include "runtime/cuda/stream_arena.h"
#include "runtime/execution/tensor_binding.h"

namespace braze::runtime::cuda {

/// Queues a model's runs on one stream, and holds all that they write apart from their outputs. The
/// stream orders the runs, so they can share that memory. Threads take turns under a lock, so each
/// run's launches stay together.
class StreamRunner {
 public:
  explicit StreamRunner(CardAssets& assets,
                        std::shared_ptr<StreamArena> arena = std::make_shared<StreamArena>());

  /// Allocates and clears the fault record, on the first call only. A run does this itself, but it
  /// must not happen within a capture, so call this before `add_to_capture`.
  void prepare(Stream stream);

  /// Queues a run. With `use_graphs`, the first run with given sizes and addresses launches its
  /// kernels one by one, and later ones launch a CUDA graph.
  void run(TensorBinding& binding, Stream stream, bool use_graphs, Faults faults);

  /// Adds a run to the graph that the caller is capturing from `stream`. That graph may later run
  /// on any stream, at any time, so it gets its own working memory and shares only the fault
  /// record.
  void add_to_capture(TensorBinding& binding, Stream stream);

  /// Runs on tensors in host memory, and returns once the outputs are copied back. Fails if a
  /// kernel faulted.
  void run_with_copies(TensorBinding& binding, Stream stream);

  /// Frees the working memory once the last run has ended. The frees are queued on `other`, since
  /// this runner's stream may have been destroyed. A later run allocates the memory again.
  void give_back_memory(Stream other);

  /// Waits for the stream, and fails if a kernel has faulted since the last check.
  void check_faults(Stream stream);

  /// Waits for the last run, or for the last launch of each graph that has one.
  void wait_for_runs();

 private:
  struct WorkingMemory {
    WorkingMemory(DeviceBuffer& arena, size_t block_count)
        : arena(arena), blocks(block_count), block_needs(block_count) {}

    /// Call before each run. Frees what recent runs have hardly used.
    void trim(size_t arena_bytes, Stream stream);
    /// Frees all but the arena.
    void release(Stream stream);

    DeviceBuffer& arena;
    DeviceBuffer product_workspace;
    std::vector<DeviceBuffer> blocks;
    /// The most bytes that the last run needed of each block.
    std::vector<size_t> block_needs;
  };
  class Run;

  /// `table` has the card's address of each port, and room for those of the blocks. Returns whether
  /// the run did nothing but queue work, so that a graph could stand for it.
  bool enqueue(TensorBinding& binding, std::span<void*> table, WorkingMemory& memory,
               Stream stream);
  void enqueue_or_replay(TensorBinding& binding, Stream stream);
  const GraphCache::Key& key_of(TensorBinding& binding);
  void wait_and_report(Stream stream);

  std::mutex mutex_;
  CardAssets& assets_;
  DeviceBuffer fault_;
  bool is_prepared_ = false;
  std::shared_ptr<StreamArena> arena_;
  WorkingMemory memory_;
  /// Recorded after the last run that used `memory_`.
  Owned<Event> last_run_;
  /// Each is recorded by a caller's graph, after a run that the graph holds.
  std::vector<Owned<Event>> captured_runs_;
  std::vector<DeviceBuffer> copies_;  // of host tensors, by port
  ProductLauncher products_;
  GraphCache graphs_;

  // Kept between runs only to save allocating them.
  std::vector<void*> copy_addresses_;
  std::vector<void*> argument_pointers_;
  GraphCache::Key key_;
};

}  // namespace braze::runtime::cuda
