#pragma once

// The GPU's sketches, and the helpers that they share.

#include <optional>
#include <vector>

#include "lowering/sketch.h"

namespace braze::gpu {

/// Threads in a block, where nothing calls for another number.
constexpr int kBlockThreads = 256;

/// Teams of at most a warp need no barrier, so several share a block. A larger team has a block to
/// itself.
constexpr Team team_for_rows(int members) {
  return {members, members > kWarpThreads ? 1 : kBlockThreads / 2 / members};
}

/// The inputs that one variant is for.
struct Case {
  /// Whether pointers and strides allow 16-byte accesses.
  bool is_aligned;
  std::optional<int64_t> longest_row;
};

/// A product tiled through shared memory, and its epilogue. Does nothing, and returns false, if the
/// kernel is not one.
bool sketch_contraction(Sketch& sketch);

/// The same on tensor cores, if the target has an instruction for the product.
bool sketch_tensor_product(Sketch& sketch, const Case& which);

/// An attention kernel that has an axis of queries, and whose heads have a fixed size.
void sketch_attention(Sketch& sketch, const Case& which);

/// Does nothing, and returns false, if the kernel is no scatter.
bool sketch_scatter(Sketch& sketch);

void sketch_scan(Sketch& sketch, const Case& which);

/// Whether the kernel is a piece of rows, which it folds and also sums down their columns.
bool sums_rows_and_columns(const Kernel& kernel);
void sketch_rows_and_columns(Sketch& sketch, const Case& which);

/// Any other kernel: rows, columns, transposes and pointwise work.
void sketch_sweeps(Sketch& sketch, const Case& which);

/// The row lengths, in rising order, that deserve variants of their own.
std::vector<int64_t> row_buckets(const Kernel& kernel, const Target& target);

std::vector<int64_t> scan_buckets(const Kernel& kernel);

/// Pointwise work whose loads are contiguous along one axis and whose stores along another. Does
/// nothing, and returns false, if the kernel's one sweep is not such a transpose.
bool sketch_transpose(Sketch& sketch, const Case& which);

/// A sweep, and the axis that neighbouring threads walk it along.
struct Walk {
  Sweep sweep;
  Index axis;
};

/// How many neighbouring elements a thread takes: 16 bytes of the large tensors, if they allow it.
int choose_lanes(const std::vector<Walk>& walks, const Case& which);

/// Splits a vector off `loop`, unless there is one lane. Returns the loops that take its place.
std::vector<std::string> split_lanes(Sketch& sketch, const StageNames& stages,
                                     const std::string& loop, int lanes);

}  // namespace braze::gpu
