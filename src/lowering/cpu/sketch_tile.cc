// A tile of results is folded in registers, straight from the operands as they lie, and the
// elementwise stages then run on the tile. This serves depthwise convolutions, pools, and products
// whose lanes run along positions. A task's loops are one of
//
//   for each tile down a few rows:          for each tile across a strip:
//     for each tile across the strip          copy its vectors to a panel, if the plan says so
//                                             for each tile down the rows
//
// The first walks memory in order, for rows that load different vectors. The second is for rows
// that all load the same vectors, which then stay in the first cache.

#include <algorithm>

#include "ir/kernel/estimate.h"
#include "lowering/cpu/sketches.h"

namespace braze::cpu {
namespace {

constexpr int64_t kLongestStrip = 1024;
/// The tiles down the rows of one task, where each row loads its own vectors.
constexpr int64_t kTilesDown = 4;
/// A float sum of more terms than twice this is taken in subtotals, to keep its accuracy.
constexpr int64_t kLongestSum = 1024;

/// For `Unroll`: steps of `most`, then steps for what a loop over `axis` has left.
std::vector<int> steps_of(const Index& axis, int most) {
  const auto count = extent_of(axis).constant();
  const int64_t longest = interval_of(extent_of(axis)).max;
  // The bands of a chain are as thick as their bound allows, or one row less.
  const bool is_thin = !count && longest <= kTilesDown * most;
  if ((count || is_thin) && longest > 0)
    most = static_cast<int>(ceil_div(longest, ceil_div(longest, most)).constant().value());
  std::vector<int> steps = {most};
  const auto rest = static_cast<int>(count ? *count % most : std::max(most / 3, most > 4 ? 3 : 1));
  for (const int step : {is_thin ? most - 1 : 0, rest, 1}) {
    if (step > 0 && step < steps.back()) steps.push_back(step);
  }
  return steps;
}

class TileSketch {
 public:
  TileSketch(Sketch& sketch, const TilePlan& plan)
      : sketch_(sketch),
        plan_(plan),
        all_(sketch.all_stages()),
        vectors_(sketch.choose("tile_vectors", plan.vectors, {1, 2, 3, 4})) {
    for (const std::string& stage : all_) {
      if (sketch.scheduled(stage).stage.combiner) folds_.push_back(stage);
    }
    for (const Expr& read : loads_of(sketch.scheduled(folds_[0]).stage.value)) {
      if (sketch.nest().buffers[read->number].storage == Storage::Input &&
          mentions(read, plan.vector_axis))
        inputs_.push_back(read);
    }
  }

  void run() {
    const bool shares_vectors = plan_.row_axis && !moves_inputs(*plan_.row_axis);
    const bool copies = shares_vectors && sketch_.scheduled(folds_[0]).stage.is_contraction() &&
                        sketch_.choose("copy", plan_.copies ? 1 : 0, {0, 1}) != 0;
    Reorder order = other_axes();
    std::vector<std::string> tile;
    std::vector<int> heights;
    if (plan_.row_axis) {
      heights =
          steps_of(*plan_.row_axis, sketch_.choose("tile_rows", plan_.height, {2, 3, 4, 6, 8, 12}));
      tile.push_back(shares_vectors ? name_of(*plan_.row_axis)
                                    : sketch_.block(all_, *plan_.row_axis, kTilesDown * heights[0],
                                                    &order.loops));
      sketch_.add(all_, Unroll{tile[0], heights});
    }
    const int64_t width = int64_t{vectors_} * sketch_.lanes();
    std::string strip = sketch_.block(
        all_, plan_.vector_axis,
        copies ? width : kLongestStrip / (shares_vectors ? 4 : 1) / width * width, &order.loops);
    // Each tile's filters are then packed side by side, and not a whole row of channels apart.
    if (!shares_vectors && has_large_filters())
      strip = sketch_.block(all_, sketch_.loop_named(folds_[0], strip), width, &tile);
    tile.insert(shares_vectors && !copies ? tile.begin() : tile.end(), strip);
    const LoopLevel tasks = order.loops.empty() ? LoopLevel() : LoopLevel{order.loops.back()};
    order.loops.insert(order.loops.end(), tile.begin(), tile.end());
    sketch_.add(all_, order);
    sketch_.add(all_, Vectorize{strip, sketch_.lanes(), every_width(vectors_)});
    order_taps();
    for (const std::string& fold : folds_) sketch_.pack_strided(fold, strip);

    const StageNames panels = copies ? copy_inputs(strip, tasks) : StageNames();
    sketch_.add(sketch_.all_stages(), Parallel{tasks});
    for (const std::string& stage : sketch_.all_stages()) {
      if (stage == sketch_.all_stages()[0]) continue;
      const bool starts_tile = stage == all_[0] || std::ranges::count(panels, stage) > 0;
      sketch_.add({stage}, Share{starts_tile ? tasks : LoopLevel{tile.back()}});
    }
  }

 private:
  [[nodiscard]] bool moves_inputs(const Index& axis) const {
    return std::ranges::any_of(inputs_, [&](const Expr& read) { return mentions(read, axis); });
  }

  /// Whether the constants that vary along the lanes take too much of the first cache.
  [[nodiscard]] bool has_large_filters() const {
    constexpr double kCachedWeights = 2048;
    const Stage& fold = sketch_.scheduled(folds_[0]).stage;
    const auto is_filter = [&](const Expr& read) {
      return sketch_.nest().buffers[read->number].storage == Storage::Constant &&
             mentions(read, plan_.vector_axis);
    };
    return std::ranges::any_of(loads_of(fold.value), is_filter) &&
           estimate_points(joined(fold.reduced, {plan_.vector_axis})) > kCachedWeights;
  }

  /// The outer axes that the tile does not span. Tasks that load the same vectors follow each
  /// other.
  [[nodiscard]] Reorder other_axes() const {
    Reorder order;
    for (const bool moves : {true, false}) {
      for (const Index& axis : sketch_.kernel().outer) {
        if (axis != plan_.vector_axis && axis != plan_.row_axis && moves_inputs(axis) == moves)
          order.loops.push_back(name_of(axis));
      }
    }
    return order;
  }

  /// Puts the reduced loops innermost, in memory order but with the plan's taps last.
  void order_taps() {
    Axes depth = sketch_.scheduled(folds_[0]).stage.reduced;
    if (!inputs_.empty()) sort_by_falling_stride(depth, inputs_[0]->indices[0]);
    const auto tap = std::ranges::find(depth, plan_.tap_axis);
    std::rotate(tap, tap + 1, depth.end());
    Reorder order;
    for (const Index& axis : depth) order.loops.push_back(name_of(axis));
    sketch_.add(folds_, order);
    std::string taps = order.loops.back();
    if (const auto cut = cut_long_sum(depth); cut && cut->starts_with(taps + ".")) taps = *cut;
    if (plan_.taps > 1)
      sketch_.add(folds_, Unroll{taps, steps_of(sketch_.loop_named(folds_[0], taps), plan_.taps)});
  }

  /// Gives a long sum subtotals, and returns the loop that each of them runs.
  std::optional<std::string> cut_long_sum(const Axes& depth) {
    const Stage& fold = sketch_.scheduled(folds_[0]).stage;
    if (fold.combiner != Op::Add || !is_float(fold.value->dtype) ||
        prove_at_most(product(extents_of(depth)), 2 * kLongestSum))
      return std::nullopt;
    Axes within = depth;
    do {
      within.erase(within.begin());
    } while (!prove_at_most(product(extents_of(within)), kLongestSum));
    const auto steps = static_cast<int64_t>(kLongestSum / estimate_points(within));
    std::string run = sketch_.block(folds_, depth[depth.size() - within.size() - 1], steps);
    sketch_.add(folds_, Subtotal{run});
    return run;
  }

  /// Copies the operands that vary along `strip`, once for all rows. Returns the copies' stages.
  StageNames copy_inputs(const std::string& strip, const LoopLevel& tasks) {
    const Index rows = sketch_.loop_named(folds_[0], name_of(plan_.row_axis.value()));
    StageNames panels;
    for (const int side : {0, 1}) {
      const Expr operand = sketch_.scheduled(folds_[0]).stage.value[side];
      if (!mentions(operand, sketch_.loop_named(folds_[0], strip)) || mentions(operand, rows))
        continue;
      copy_along(sketch_, panels.emplace_back(sketch_.keep(folds_[0], operand, all_[0], tasks)),
                 tasks, strip);
    }
    return panels;
  }

  Sketch& sketch_;
  const TilePlan& plan_;
  StageNames all_;
  StageNames folds_;
  /// The fold's loads that vary along the lanes, apart from those of constants.
  std::vector<Expr> inputs_;
  int vectors_;
};

}  // namespace

void sketch_tile(Sketch& sketch, const TilePlan& plan) { TileSketch(sketch, plan).run(); }

}  // namespace braze::cpu
