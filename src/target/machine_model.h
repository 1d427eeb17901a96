#pragma once

// The cost model's numbers. Every estimate in the compiler is some `Work`, which a `MachineModel`
// turns into cycles. The other headers of this folder find the work at each level:
//
//   node_cost.h    a node of the graph: whether to store a value or compute it again
//   vector_plan.h  a kernel's sweeps: which axis the vector lanes go on
//   tile_plan.h    a product or a window: the same, and the shape of its register tile
//   kernel_cost.h  a whole kernel: whether to fuse, how many threads to use, and how much code

#include <cstdint>

namespace braze {

struct Work {
  /// Vector instructions, as `OpInfo::cost` counts them.
  double instructions = 0;
  /// Bytes that move to or from main memory.
  double bytes = 0;
};

/// The defaults describe one core of a CPU.
struct MachineModel {
  double cycles_per_instruction = 0.5;
  double bytes_per_cycle = 8;

  // The cycles of one access to data that is in the cache.

  double broadcast_load = 0.25;
  double vector_load = 0.5;
  /// A vector that may span two cache lines.
  double unaligned_load = 1;
  double vector_store = 1;
  double element_load = 1;
  double element_store = 1.5;
  /// The cycles to transpose or interleave one vector in registers.
  double shuffle = 4;

  /// The cycles before one multiply-add can use the result of another.
  double latency = 4;
  /// The cycles to set up an accumulator, and to fold its lanes at the end.
  double lane_fold = 12;
  /// The cycles to start a kernel and wait for it.
  double launch = 500;

  /// The cycles of work that are worth one more core.
  double cycles_per_core = 20'000;
  /// The number of cores that fusion's estimates assume. With more, a symbolic `batch` of rows
  /// would seem too few, and even a softmax would be cut into several kernels.
  double cores = 4;
  /// The value assumed for a symbolic size when counting the pieces of parallel work.
  int64_t batch = 4;

  [[nodiscard]] constexpr double cycles(const Work& work) const {
    return work.instructions * cycles_per_instruction + work.bytes / bytes_per_cycle;
  }
};

inline constexpr MachineModel kCpuModel;
/// A multiprocessor counts as two cores, since it takes two blocks to keep it busy.
inline constexpr MachineModel kGpuModel{
    .bytes_per_cycle = 7, .launch = 4000, .cycles_per_core = 200, .cores = 256, .batch = 1024};

}  // namespace braze
