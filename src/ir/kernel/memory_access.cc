#include "ir/kernel/memory_access.h"

#include <algorithm>

#include "ir/kernel/estimate.h"

namespace braze {

std::vector<Access> accesses_of(const Stage& stage, const std::function<bool(BufferId)>& is_flat) {
  std::vector<Access> accesses;
  for (const Expr& read : loads_of(stage.value)) {
    const auto buffer = static_cast<BufferId>(read->number);
    if (!is_flat(buffer)) continue;
    Access access{buffer, read->indices[0], size_of(read->dtype)};
    access.is_exact = read->operands.empty() && read->guard.empty();
    for (const Index& axis : stage.all_axes()) {
      if (std::ranges::any_of(read->operands, [&](const Expr& e) { return mentions(e, axis); })) {
        access.gathered_by.push_back(axis);
      }
    }
    accesses.push_back(std::move(access));
  }
  if (is_flat(stage.buffer)) {
    accesses.push_back({stage.buffer, stage.subscripts[0], size_of(stage.value->dtype), true});
  }
  return accesses;
}

bool add_once(std::vector<Access>& accesses, const Access& access) {
  const bool is_new = std::ranges::none_of(accesses, [&](const Access& other) {
    return other.buffer == access.buffer && other.offset == access.offset;
  });
  if (is_new) accesses.push_back(access);
  return is_new;
}

double estimate_bytes(const Access& access, const Axes& axes) {
  double bytes = access.element_bytes;
  for (const Index& axis : axes) {
    if (mentions(access.offset, axis) || contains(access.gathered_by, axis))
      bytes *= std::max(estimate(extent_of(axis)), 1.0);
  }
  return bytes;
}

Stride stride_along(const Access& access, const Index& axis) {
  const auto stride = coefficient_of(access.offset, axis);
  if (!stride || contains(access.gathered_by, axis)) return Stride::Other;
  if (*stride == 0) return Stride::Zero;
  // A stride of -1 counts as unit, and so does one that a run-time broadcast makes 0 or 1.
  const Interval range = interval_of(*stride);
  return range.min >= -1 && range.max <= 1 ? Stride::Unit : Stride::Other;
}

std::optional<Index> interleaved_axis(const Access& access, const Axes& axes,
                                      const Index& vector_axis) {
  const int64_t stride =
      coefficient_of(access.offset, vector_axis).value_or(0).constant().value_or(0);
  if (stride < 2 || stride > kLongestShuffledStride) return std::nullopt;
  const auto found = std::ranges::find_if(axes, [&](const Index& axis) {
    return extent_of(axis) == stride && coefficient_of(access.offset, axis) == Index(1);
  });
  return found == axes.end() ? std::nullopt : std::optional(*found);
}

}  // namespace braze
