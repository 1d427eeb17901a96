#pragma once

// The cost of loops on a vector machine. Fusion and scheduling both ask this model, so a group is
// priced as it will be run.

#include <optional>
#include <vector>

#include "ir/kernel/estimate.h"
#include "ir/kernel/kernel.h"

namespace braze {

/// Whether loops over `axes` are short enough to write out, as a pool's or a small filter's are.
bool is_small_window(const Axes& axes);

/// Vector instructions for the top node of `e`, and for all of it.
int own_cost(const Expr& e);
int total_cost(const Expr& e);

struct Access {
  BufferId buffer;
  Index offset;
  int element_bytes;
  bool is_store = false;
  /// The variables that gathered subscripts depend on.
  Axes gathered_by = {};
  /// Whether `offset` alone says what is touched: there is no guard and no gather.
  bool is_exact = true;
};

/// What `stage` loads from, and stores to, buffers that have a flat offset; the store comes last.
std::vector<Access> accesses_of(const Stage& stage, const std::function<bool(BufferId)>& is_flat);
/// Adds `access` unless one of the same elements is there. Returns whether it did.
bool add_once(std::vector<Access>& accesses, const Access& access);
/// The bytes that `access` touches while `axes` run.
double estimate_bytes(const Access& access, const Axes& axes);

/// Up to this stride, loading the whole span and picking lanes beats loading each.
constexpr int64_t kLongestShuffledStride = 4;

enum class Stride : uint8_t { Zero, Unit, Other };
Stride stride_along(const Access& access, const Index& axis);

/// A short axis that fills the gaps which `access` leaves between steps along `vector_axis`, as the
/// channels of a pixel do.
std::optional<Index> interleaved_axis(const Access& access, const Axes& axes,
                                      const Index& vector_axis);

/// One pass over `axes`, shared by several stages.
struct Sweep {
  Axes axes;
  Axes reduced;
  std::vector<Access> accesses;
  int instructions = 0;
};

/// Where the vector lanes go: on one outer axis throughout, or on an inner axis of each sweep.
struct VectorPlan {
  std::optional<Index> outer_axis;
  /// For each sweep. None means scalar code.
  std::vector<std::optional<Index>> axes;
  /// On one core, with the data in its cache.
  double cycles = 0;
  int lanes = 1;
};

/// Every plan, the cheapest first.
std::vector<VectorPlan> vector_plans(const Axes& outer, const std::vector<Sweep>& sweeps,
                                     int lanes);
inline VectorPlan plan_vectors(const Axes& outer, const std::vector<Sweep>& sweeps, int lanes) {
  return vector_plans(outer, sweeps, lanes).front();
}

/// How many independent pieces of work `outer` gives, when `plan` is followed. By default a symbol
/// counts as little, since a batch is often small.
double estimate_parallelism(const Axes& outer, const VectorPlan& plan, int64_t symbol_value = 4);

}  // namespace braze
