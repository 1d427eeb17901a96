#include <algorithm>
#include <numeric>

#include "lowering/gpu/sketches.h"

namespace braze::gpu {
namespace {

/// The most bytes that a thread takes of the widest type. Beyond one vector access, neighbouring
/// threads' accesses have gaps between them.
constexpr int kMostThreadBytes = 32;

/// The widest vector, up to `lanes`, that the constant strides and offset of `access` leave
/// aligned.
int possible_lanes(const Access& access, const Index& axis, int lanes) {
  for (const auto& [factor, size] : by_variables(access.offset)) {
    if (factor != axis && size.constant())
      lanes = static_cast<int>(std::gcd(lanes, *size.constant()));
  }
  return lanes;
}

}  // namespace

int choose_lanes(const std::vector<Walk>& walks, const Case& which) {
  struct Run {
    const Access* access;
    const Index* axis;
    double elements;
  };
  std::vector<Run> runs;
  for (const auto& [sweep, axis] : walks) {
    for (const Access& access : sweep.accesses) {
      if (stride_along(access, axis) != Stride::Unit ||
          coefficient_of(access.offset, axis) == Index(-1))
        continue;
      runs.push_back({&access, &axis, estimate_bytes(access, sweep.axes) / access.element_bytes});
    }
  }
  if (!which.is_aligned || runs.empty()) return 1;

  const double most = std::ranges::max(runs, {}, &Run::elements).elements;
  int lanes = 1;
  int widest = 1;
  for (const auto& [access, axis, elements] : runs) {
    widest = std::max(widest, access->element_bytes);
    if (2 * elements < most && !access->is_store) continue;
    lanes =
        std::max(lanes, possible_lanes(*access, *axis, kVectorAlignment / access->element_bytes));
  }
  // A store in pieces leaves gaps between neighbouring threads, which no cache makes up for.
  for (const auto& [access, axis, elements] : runs) {
    if (access->is_store && 2 * elements >= most) lanes = possible_lanes(*access, *axis, lanes);
  }
  for (const Walk& walk : walks) {
    while (lanes > 1 && prove_at_most(extent_of(walk.axis), lanes - 1)) lanes /= 2;
  }
  // If a one-byte type such as a mask set the lanes, limit the widest type to one access. A mask is
  // too little of the traffic to justify gaps in the wider accesses.
  const bool is_led_by_bytes = lanes == kVectorAlignment;
  return std::min(lanes, (is_led_by_bytes ? kVectorAlignment : kMostThreadBytes) / widest);
}

std::vector<std::string> split_lanes(Sketch& sketch, const StageNames& stages,
                                     const std::string& loop, int lanes) {
  if (lanes == 1) return {loop};
  sketch.add(stages, Split{loop, lanes});
  return {loop + ".o", loop + ".i"};
}

}  // namespace braze::gpu
