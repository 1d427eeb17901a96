// A team takes a row, in rounds of one vector for each thread. But where many columns are scanned
// side by side, each thread takes one column, and neighbouring threads take neighbouring columns.

#include <algorithm>
#include <bit>

#include "lowering/gpu/sketches.h"

namespace braze::gpu {

namespace {

/// A longer row is scanned by a whole block.
constexpr int64_t kLongestWarpScan = 512;

/// The axis across the columns, if each thread should scan a whole column: that is, if the columns
/// are short or many.
std::optional<Index> find_columns(const Kernel& kernel) {
  constexpr double kEnoughColumns = 2048;
  constexpr int64_t kShortColumn = 64;
  const bool is_short = prove_at_most(extent_of(kernel.stages[0].reduced[0]), kShortColumn);
  const bool are_enough =
      estimate(product(extents_of(kernel.outer)), kEnoughColumns) >= kEnoughColumns;
  return is_short || are_enough ? contiguous_outer_axis(kernel) : std::nullopt;
}

}  // namespace

std::vector<int64_t> scan_buckets(const Kernel& kernel) {
  const Interval length = interval_of(extent_of(kernel.stages[0].reduced[0]));
  if (find_columns(kernel) || length.min > kLongestWarpScan || length.max <= kLongestWarpScan)
    return {};
  return {kLongestWarpScan};
}

void sketch_scan(Sketch& sketch, const Case& which) {
  constexpr int kColumnCopies = 8;
  constexpr int64_t kFewestMembers = 4;
  const StageNames all = sketch.all_stages();
  const Kernel& kernel = sketch.kernel();
  const Index& axis = kernel.stages[0].reduced[0];
  const std::string along = name_of(axis);
  if (const auto column = find_columns(kernel)) {
    sketch.add({all[0]}, RunIn{{1, kBlockThreads / 2}});
    sketch.add(all, Reorder{{name_of(*column), along}});
    sketch.add(all, Unroll{along, {kColumnCopies, 1}});
  } else {
    const int lanes = choose_lanes({{sketch.describe(all), axis}}, which);
    const int64_t length = which.longest_row.value_or(interval_of(extent_of(axis)).max);
    const auto vectors =
        static_cast<uint64_t>(std::clamp<int64_t>(length / lanes, kFewestMembers, kWarpThreads));
    const int members =
        length > kLongestWarpScan ? kBlockThreads : static_cast<int>(std::bit_ceil(vectors));
    sketch.add({all[0]}, RunIn{team_for_rows(members)});
    if (lanes > 1) sketch.add({all[0]}, Align{along, lanes});
    const std::vector<std::string> loops = split_lanes(sketch, all, along, lanes);
    if (which.longest_row) sketch.add({all[0]}, Limit{loops[0], length / lanes});
    sketch.add(all, Split{loops[0], members});
    sketch.add(all, Bind{loops[0] + ".i", {members, 1}});
    if (lanes > 1) sketch.add(all, Vectorize{loops[1], lanes});
  }
  sketch.join({all}, sketch.outer_level(all[0]));
}

}  // namespace braze::gpu
