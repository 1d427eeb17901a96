#pragma once

// How a stage walks the buffers that it reads and writes.

#include <functional>
#include <optional>
#include <vector>

#include "ir/kernel/kernel.h"

namespace braze {

struct Access {
  BufferId buffer;
  Index offset;
  int element_bytes;
  bool is_store = false;
  /// The variables that gathered subscripts depend on.
  Axes gathered_by = {};
  /// Whether `offset` alone says what is touched: there is no guard and no gather.
  bool is_exact = true;
  /// Whether the buffer is known at compile time, and so can be packed into any order.
  bool is_constant = false;
};

/// The loads of `stage`, and then its store, in the buffers for which `is_flat` holds: those that
/// are addressed by a single offset.
std::vector<Access> accesses_of(const Stage& stage, const std::function<bool(BufferId)>& is_flat);
/// Appends `access` unless one with the same buffer and offset is there. Returns whether it did.
bool add_once(std::vector<Access>& accesses, const Access& access);
/// The estimated bytes that `access` touches during loops over `axes`.
double estimate_bytes(const Access& access, const Axes& axes);

/// Up to this stride, one wide load and a shuffle beat a load for each lane.
constexpr int64_t kLongestShuffledStride = 4;

enum class Stride : uint8_t { Zero, Unit, Other };
Stride stride_along(const Access& access, const Index& axis);

/// A short axis that fills the gaps which `access` leaves between steps along `vector_axis`, as the
/// channels of a pixel do.
std::optional<Index> interleaved_axis(const Access& access, const Axes& axes,
                                      const Index& vector_axis);

}  // namespace braze
