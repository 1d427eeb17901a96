// Tasks are the outer axes. Each sweep runs its inner axes, with the vector axis innermost. For
// rows, the vector axis is one of the sweep's inner axes. For columns and pointwise work, it is a
// strip of an outer axis, which each sweep walks in turn.

#include <algorithm>
#include <cmath>

#include "ir/kernel/back_to_back.h"
#include "ir/kernel/estimate.h"
#include "ir/kernel/memory_access.h"
#include "lowering/cpu/sketches.h"
#include "target/vector_plan.h"

namespace braze::cpu {
namespace {

constexpr int64_t kPointwiseBlock = 4096;
/// A pointwise task takes several lines of its vector axis if at least this many fit its block.
constexpr int kFewestLines = 8;
constexpr int64_t kNarrowestStrip = 32;
constexpr int64_t kWidestStrip = 2048;
/// The width of a strip that has to stay in the cache. A narrower strip loses more to short runs of
/// memory than the cache repays.
constexpr int64_t kCachedStrip = 512;
/// In a row of up to `kShortRow` elements, each sweep mostly waits for the result of the one
/// before. So `kShortRowsAtOnce` such rows are interleaved.
constexpr int64_t kShortRow = 256;
constexpr int kShortRowsAtOnce = 4;
constexpr int kLightInstructions = 48;
/// A fold of up to this many instructions is mostly its sum's load and store.
constexpr int kTapInstructions = 8;
/// The size of a transposed block, whose source and result both stay in the first cache.
constexpr int64_t kTransposeLength = 256;
constexpr int64_t kTransposeWidth = 16;
/// The most terms that one float accumulator takes in a row.
constexpr int64_t kLongestSum = 128;
/// Keeping costs a store and a load; recomputing up to this many instructions is no worse.
constexpr int kKeepCost = 4;
/// A plan that costs this many times the cheapest is not worth trying.
constexpr double kViablePlan = 6;

/// How many vectors a step takes: enough to hide latency, but not so many that registers spill.
int usual_copies(const Sweep& sweep, const Index& axis, int lanes) {
  const auto accumulators = std::ranges::count(sweep.reduced, axis);
  int copies = sweep.instructions <= 24 ? 4 : sweep.instructions <= 120 ? 2 : 1;
  while (copies > 1 &&
         (copies * accumulators > 8 || prove_at_most(extent_of(axis), copies * lanes - 1)))
    copies /= 2;
  return copies;
}

StageNames float_sums_along(const Sketch& sketch, StageNames stages, const Index& axis) {
  std::erase_if(stages, [&](const std::string& name) {
    const Stage& stage = sketch.scheduled(name).stage;
    return stage.combiner != Op::Add || !is_float(stage.value->dtype) ||
           !contains(stage.reduced, axis);
  });
  return stages;
}

std::optional<Index> find_transposed_axis(const Sweep& sweep, const Index& vector_axis) {
  for (Access access : sweep.accesses) {
    // A guarded load counts as exact, since `split_at_guards` removes guards before loops are
    // vectorised.
    access.is_exact = access.gathered_by.empty();
    if (auto axis = transposed_axis(access, sweep.axes, vector_axis)) return axis;
  }
  return std::nullopt;
}

std::optional<Index> find_interleaved_axis(const Sweep& sweep, const Index& vector_axis) {
  // Search backwards: stores are listed last, and gain the most from interleaving.
  for (auto access = sweep.accesses.rbegin(); access != sweep.accesses.rend(); ++access) {
    if (auto axis = interleaved_axis(*access, sweep.axes, vector_axis)) return axis;
  }
  return std::nullopt;
}

class SweepSketch {
 public:
  explicit SweepSketch(Sketch& sketch) : sketch_(sketch), outer_(sketch.kernel().outer) {
    hoist_invariants(sketch);
    keep_between_sweeps(sketch, sketch.choose("keep_above", kKeepCost, {1, 4, 16, 1000}));
    stages_ = sketch.sweeps();
    sweeps_ = sketch.describe_all();
    lanes_ = std::max(sketch.lanes() / sketch.choose("narrowing", usual_narrowing(), {1, 2, 4}), 1);
    const std::vector<VectorPlan> plans =
        vector_plans(outer_, sweeps_, lanes_, sketch.target().machine);
    const size_t rank = sketch.choose("vector_plan", 0, {0, 1, 2});
    const bool is_viable =
        rank < plans.size() && plans[rank].cycles <= kViablePlan * plans[0].cycles;
    plan_ = plans[is_viable ? rank : 0];
  }

  void run() {
    if (plan_.outer_axis) {
      cut_strips(*plan_.outer_axis);
    } else if (!outer_.empty()) {
      interleave_rows();
    }
    for (size_t i = 0; i < sweeps_.size(); ++i) arrange(i);
    const std::string& first = stages_[0][0];
    if (row_loop_)
      return sketch_.join(stages_, sketch_.outer_level(first, {*row_loop_}), LoopLevel{*row_loop_});
    sketch_.join(stages_, sketch_.outer_level(first, strip_loops_));
    if (passes() > 0 && plan_.outer_axis && !is_short(*plan_.outer_axis))
      sketch_.add({first}, Spread{strip_loops_[0], strip_run()});
  }

 private:
  /// Where a short line ends in half a vector of 64 bytes, every other line has each of its vectors
  /// across two cache lines. Light work is then faster in half vectors, which also need no mask.
  [[nodiscard]] int usual_narrowing() const {
    constexpr int kCopyInstructions = 16;
    const int lanes = sketch_.lanes();
    if (sketch_.target().vector_bytes < 64 || sweeps_.size() > 1 || passes() > 0 ||
        sweeps_[0].instructions > kCopyInstructions)
      return 1;
    const auto axis = plan_vectors(outer_, sweeps_, lanes, sketch_.target().machine).outer_axis;
    const int64_t length = axis ? extent_of(*axis).constant().value_or(0) : 0;
    return outer_.size() > 1 && length <= kShortRow && length % lanes == lanes / 2 ? 2 : 1;
  }

  /// Several rows at once overlap their latencies, and share what they all read.
  void interleave_rows() {
    const bool pays =
        passes() > 0 && have_at_most(kShortRow) &&
        std::ranges::max(sweeps_, {}, &Sweep::instructions).instructions <= kLightInstructions &&
        !prove_at_most(extent_of(outer_.back()), kShortRowsAtOnce - 1);
    rows_ = sketch_.choose("rows", pays ? kShortRowsAtOnce : 1, {1, 2, 4, 8});
    if (rows_ == 1) return;
    const StageNames all = sketch_.all_stages();
    row_loop_ = sketch_.block(all, outer_.back(), rows_);
    sketch_.add(all, Unroll{*row_loop_, unrolled(rows_)});
  }

  void cut_strips(const Index& axis) {
    const StageNames all = sketch_.all_stages();
    const auto cut = [&](const Index& along, int64_t size) {
      return strip_loops_.emplace_back(sketch_.block(all, along, size));
    };
    const bool pointwise = sweeps_.size() == 1 && sweeps_[0].axes.size() == outer_.size();
    if (!pointwise) {
      cut(axis, sketch_.choose("strip", strip_width(axis),
                               {16, 32, 64, 128, 256, 512, 1024, 2048, 4096}));
    } else if (const auto parts = find_interleaved_axis(sweeps_[0], axis)) {
      const auto count = static_cast<int>(Polynomial::offset(extent_of(*parts)));
      shuffles_ = true;
      cut_lines({axis, *parts});
      sketch_.add(all, Unroll{cut(*parts, count), unrolled(count)});
      cut(axis, sketch_.choose("block", kPointwiseBlock, {256, 1024, 4096, 16384}));
    } else if (const auto across = find_transposed_axis(sweeps_[0], axis)) {
      shuffles_ = true;
      const int length =
          sketch_.choose("transpose_length", kTransposeLength, {16, 64, 256, 1024, 4096});
      // A short axis needs no blocks to stay in the cache, and a guard would cut a block unevenly.
      const bool is_whole = prove_at_most(extent_of(*across), kTransposeLength / 4) ||
                            (prove_at_most(extent_of(axis), length) && is_guarded(*across));
      const int width = sketch_.choose(
          "transpose_width", is_whole ? kTransposeLength : kTransposeWidth, {16, 32, 64, 128, 256});
      sketch_.add(all, Unroll{cut(*across, width), transposed_widths(*across, lanes_)});
      cut(axis, length);
    } else {
      cut_lines({axis});
      cut(axis, sketch_.choose("block", kPointwiseBlock, {256, 1024, 4096, 16384}));
    }
  }

  /// If the loops over `within` are short, gives a task several steps of the next axis out. A guard
  /// on that axis then cuts its loop, and is not tested at each step.
  void cut_lines(const Axes& within) {
    Axes others = outer_;
    std::erase_if(others, [&](const Index& axis) { return contains(within, axis); });
    double length = 1;
    for (const Index& axis : within) length *= typical_extent(axis);
    if (others.empty() || length * kFewestLines > kPointwiseBlock) return;
    const auto lines = static_cast<int64_t>(kPointwiseBlock / length);
    strip_loops_.push_back(sketch_.block(sketch_.all_stages(), others.back(), lines));
  }

  [[nodiscard]] bool is_guarded(const Index& axis) const {
    return std::ranges::any_of(sketch_.kernel().stages, [&](const Stage& stage) {
      return std::ranges::any_of(subexpressions(stage.value), [&](const Expr& e) {
        return std::ranges::any_of(e->guard, [&](auto& slack) { return mentions(slack, axis); });
      });
    });
  }

  /// The number of sweeps that have inner loops.
  [[nodiscard]] int64_t passes() const {
    return std::ranges::count_if(
        sweeps_, [&](const Sweep& sweep) { return sweep.axes.size() > outer_.size(); });
  }

  /// Whether every sweep's inner loops provably have at most `points` iterations in all.
  [[nodiscard]] bool have_at_most(int64_t points) const {
    return std::ranges::all_of(sweeps_, [&](const Sweep& sweep) {
      const Axes inner(sweep.axes.begin() + std::ssize(outer_), sweep.axes.end());
      return prove_at_most(product(extents_of(inner)), points);
    });
  }

  /// A part of a strip is whole steps of the widest vector loop.
  [[nodiscard]] int strip_run() const {
    int run = kNarrowestStrip;
    for (const ScheduledStage& scheduled : sketch_.nest().stages) {
      for (const NestLoop& loop : scheduled.loops)
        run = std::max(run, loop.stepping.lanes * loop.stepping.copies[0]);
    }
    return run;
  }

  /// A short, fixed strip keeps its sums in registers, which parts of a length that a run chooses
  /// could not.
  static bool is_short(const Index& axis) {
    return extent_of(axis).constant().value_or(kShortRow + 1) <= kShortRow;
  }

  /// Wide strips walk memory best, and a run cuts long ones further if its threads need that. A
  /// short axis is halved if no other gives tasks.
  [[nodiscard]] int64_t strip_width(const Index& axis) const {
    Axes others = outer_;
    std::erase(others, axis);
    if (is_short(axis) && estimate_parallelism(others, {}) < 2)
      return Polynomial::offset(max(ceil_div(extent_of(axis), 2 * kNarrowestStrip), 1)) *
             kNarrowestStrip;
    // A strip that several sweeps read should stay in the second cache, beside the results.
    const int64_t rows = sketch_.target().l2_bytes / 2 / kCachedStrip * sketch_.lanes() /
                         sketch_.target().vector_bytes;
    const bool can_stay = passes() > 1 && have_at_most(rows) && !have_at_most(rows / 4);
    return can_stay ? kCachedStrip : kWidestStrip;
  }

  /// The axes of a small window that a row's sweep folds for each of its vectors. They go
  /// innermost, so that the sums stay in registers.
  [[nodiscard]] Axes taps_within_vectors(size_t number) const {
    const Sweep& sweep = sweeps_[number];
    const std::optional<Index>& axis = plan_.axes[number];
    const bool is_window = !plan_.outer_axis && axis && stages_[number].size() == 1 &&
                           !sweep.is_product && !contains(sweep.reduced, *axis) &&
                           is_small_window(sweep.reduced) && sweep.instructions <= kTapInstructions;
    return is_window ? in_memory_order(sweep.reduced) : Axes();
  }

  /// How many vectors the sums of a strip fill, if registers can hold them all; and otherwise 0.
  /// They stay in registers only if one step takes the whole strip.
  [[nodiscard]] int vectors_of_sums(size_t number, const std::string& strip) const {
    const Sweep& sweep = sweeps_[number];
    if (!plan_.outer_axis || sweep.reduced.empty() || sweep.instructions > kTapInstructions)
      return 0;
    const Index& length = extent_of(sketch_.loop_named(stages_[number][0], strip));
    const int64_t vectors = ceil_div(length, lanes_).constant().value_or(0);
    const bool fits =
        2 * vectors * std::ssize(stages_[number]) <= sketch_.target().vector_registers;
    return fits ? static_cast<int>(vectors) : 0;
  }

  void arrange(size_t number) {
    const StageNames& stages = stages_[number];
    const Sweep& sweep = sweeps_[number];
    const std::optional<Index>& vector_axis = plan_.axes[number];
    Axes inner = in_memory_order({sweep.axes.begin() + std::ssize(outer_), sweep.axes.end()});
    if (vector_axis) std::erase(inner, *vector_axis);
    const Axes taps = taps_within_vectors(number);
    std::erase_if(inner, [&](const Index& axis) { return contains(taps, axis); });

    std::vector<std::string> order;
    for (const Index& axis : inner) {
      const StageNames sums = float_sums_along(sketch_, stages, axis);
      const bool is_long =
          !sums.empty() && !prove_at_most(product(extents_of(inner)), 2 * kLongestSum);
      order.push_back(is_long ? sketch_.block(stages, axis, kLongestSum, &order) : name_of(axis));
      if (is_long && (order.size() > 1)) sketch_.add(sums, Subtotal{order.back()});
    }
    if (vector_axis) {
      int copies = sketch_.choose(
          fmt::format("copies{}", number),
          std::max(usual_copies(sweep, *vector_axis, lanes_) * 2 / std::max(rows_, 2), 1),
          {1, 2, 4, 8});
      if (plan_.outer_axis) {
        order.insert(order.end(), strip_loops_.begin(), strip_loops_.end());
        if (shuffles_) copies = 1;
      } else if (const StageNames sums = float_sums_along(sketch_, stages, *vector_axis);
                 sums.empty()) {
        order.push_back(name_of(*vector_axis));
      } else {
        const int64_t block = kLongestSum * lanes_ * copies;
        order.push_back(sketch_.block(stages, *vector_axis, block, &order));
        if (!prove_at_most(extent_of(*vector_axis), kLongestSum * block))
          sketch_.add(sums, Subtotal{order.back()});
      }
      const int whole = vectors_of_sums(number, order.back());
      sketch_.add(stages, Vectorize{order.back(), lanes_,
                                    whole > copies ? every_width(whole) : unrolled(copies)});
    }
    for (const Index& tap : taps) {
      order.push_back(name_of(tap));
      const auto count = static_cast<int>(Polynomial::offset(extent_of(tap)));
      if (count > 1) sketch_.add(stages, Unroll{name_of(tap), {count, 1}});
    }
    if (!order.empty()) sketch_.add(stages, Reorder{order});
    // The constants of back-to-back products stay as they are, for the other variant to read.
    if (vector_axis && sweep.is_product && !find_back_to_back(sketch_.kernel().stages))
      sketch_.pack_strided(stages[0], order.back());
  }

  Sketch& sketch_;
  const Axes& outer_;
  std::vector<StageNames> stages_;
  std::vector<Sweep> sweeps_;
  VectorPlan plan_;
  /// The loops over one strip, with the vector loop last.
  std::vector<std::string> strip_loops_;
  /// If a task takes several rows at once, the loop over them.
  std::optional<std::string> row_loop_;
  int rows_ = 1;
  /// Whether a strip is interleaved or transposed in registers.
  bool shuffles_ = false;
  int lanes_;
};

}  // namespace

void sketch_sweeps(Sketch& sketch) { SweepSketch(sketch).run(); }

}  // namespace braze::cpu
