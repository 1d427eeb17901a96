#include "target/tile_plan.h"

#include <algorithm>
#include <cmath>

#include "ir/kernel/estimate.h"
#include "target/vector_plan.h"

namespace braze {
namespace {

constexpr int kTallestTile = 12;
constexpr int kWidestTile = 4;
/// The share of the loads' or the arithmetic's cycles, whichever are fewer, that the other does not
/// hide.
constexpr double kUnhidden = 0.2;
/// The cycles to clear a tile's sums, and to enter and leave its loops.
constexpr double kTileOverhead = 10;
/// The slowdown of a product whose vectors are not packed at compile time. It has no cache blocking
/// or prefetch for a constant that it reads an element at a time.
constexpr double kUnpackedPenalty = 1.15;
/// The slowdown where `scatters_depth` holds, which it cannot up to `kShortDepth` terms.
constexpr double kScatteredDepthPenalty = 1.08;
constexpr double kShortDepth = 256;

/// A tile that loads vectors from more lines than the first cache keeps takes each from the second.
constexpr double kLineBytes = 64;
constexpr double kCachedLines = 384;
constexpr double kMissCycles = 3;
/// A chain's band of a symbolic size is presumed to have about this many results, in this many rows
/// at least.
constexpr double kBandResults = 4096;
constexpr double kThinnestBand = 4;

bool moves(const Access& access, const Index& axis) {
  return stride_along(access, axis) != Stride::Zero;
}

double stride_in_inputs(const Sweep& fold, const Index& axis) {
  double stride = 0;
  for (const Access& access : fold.accesses) {
    if (!access.is_constant)
      stride += std::abs(estimate(coefficient_of(access.offset, axis).value_or(INT32_MAX)));
  }
  return stride;
}

/// How many steps along `tap` make one along `row`, if that is few enough for neighbouring rows to
/// load some of the same elements.
std::optional<int64_t> slide_of(const Access& access, const Index& row, const Index& tap) {
  const auto row_stride = coefficient_of(access.offset, row);
  const auto tap_stride = coefficient_of(access.offset, tap);
  if (!row_stride || !tap_stride || *row_stride == 0) return std::nullopt;
  const int64_t steps = divide_exactly(*row_stride, *tap_stride).value_or(0).constant().value_or(0);
  const bool overlaps = steps > 0 && steps < extent_of(tap).constant().value_or(INT32_MAX);
  return overlaps ? std::optional(steps) : std::nullopt;
}

/// Whether the windows of `fold` overlap, with or without dilation.
bool is_sliding_window(const Axes& outer, const Sweep& fold) {
  if (!product(extents_of(fold.reduced)).constant()) return false;
  for (const Access& access : fold.accesses) {
    for (const Index& tap : fold.reduced) {
      for (const Index& row : outer) {
        if (slide_of(access, row, tap) || slide_of(access, tap, row)) return true;
      }
    }
  }
  return false;
}

/// Whether `axis` runs over a band of a chain, whose sizes are the kernel's own symbols.
bool is_band(const Index& axis) {
  bool is_own = !extent_of(axis).constant();
  for_each_atom(extent_of(axis), [&](const AtomRef& atom) {
    is_own = is_own && (atom->kind != AtomKind::Symbol || atom->name.starts_with("$size"));
  });
  return is_own;
}

/// The one of `axes` that has the longest stride in the operands of `fold` that are not constant.
Index outermost(const Axes& axes, const Sweep& fold) {
  return std::ranges::max(axes, {},
                          [&](const Index& axis) { return stride_in_inputs(fold, axis); });
}

/// Prices the tiles of one fold that have their lanes on one axis.
class TileSearch {
 public:
  TileSearch(const Axes& outer, const Sweep& fold, const Index& axis, int lanes,
             const Target& target)
      : outer_(outer),
        fold_(fold),
        axis_(axis),
        lanes_(lanes),
        target_(target),
        batch_(outermost(outer, fold)) {}

  TilePlan best() {
    TilePlan found{.vector_axis = axis_, .cycles = INFINITY};
    try_rows(std::nullopt, found);
    // On a tie the axis with the shorter strides wins.
    Axes rows = outer_;
    std::ranges::sort(rows, {}, [&](const Index& row) {
      return std::pair(stride_in_inputs(fold_, row), name_of(row));
    });
    for (const Index& row : rows) {
      if (row != axis_ && !bounds_another(row, {fold_})) try_rows(row, found);
    }
    return found;
  }

 private:
  /// How one operand is loaded within a tile.
  struct Operand {
    bool is_vector;
    bool moves_with_rows;
    bool moves_with_taps;
    std::optional<int64_t> slide;
    /// The cycles of one load in place, and of copying one vector to a panel if that is possible.
    double load;
    std::optional<double> copy;
    /// The separate runs of memory that one row's vectors come from, over the whole depth.
    double runs = 0;
  };

  void try_rows(const std::optional<Index>& row, TilePlan& found) const {
    TilePlan plan{.vector_axis = axis_, .row_axis = row};
    choose_taps(plan);
    if (runs_along_columns()) plan.taps = 1;
    std::vector<Operand> operands;
    operands.reserve(fold_.accesses.size());
    for (const Access& access : fold_.accesses) operands.push_back(describe(access, plan));
    const bool can_copy = std::ranges::any_of(operands, [](auto& x) { return x.copy.has_value(); });
    for (plan.vectors = 1; plan.vectors <= kWidestTile; ++plan.vectors) {
      if (runs_along_columns() && plan.vectors != panel_vectors_for(axis_, lanes_, target_))
        continue;
      plan.height = static_cast<int>(std::min<double>(row ? length_of(*row) : 1, kTallestTile));
      while (plan.height > 1 && !fits(plan, operands)) --plan.height;
      for (const bool copies : {false, true}) {
        plan.copies = copies;
        plan.cycles = cycles_of(plan, operands);
        if ((can_copy || !copies) && plan.cycles < found.cycles) found = plan;
      }
    }
  }

  /// Whether the lanes move only a product's right operand. Its tiles are then cut from panels of a
  /// fixed width, and load each tap afresh.
  [[nodiscard]] bool runs_along_columns() const {
    return fold_.is_product && fold_.accesses.size() > 1 && !moves(fold_.accesses[0], axis_);
  }

  /// Whether a long depth takes the left operand through many cache lines, and uses little of each.
  [[nodiscard]] bool scatters_depth() const {
    return estimate_points(fold_.reduced) > kShortDepth &&
           std::ranges::none_of(fold_.reduced, [&](const Index& tap) {
             return stride_along(fold_.accesses[0], tap) != Stride::Other &&
                    typical_extent(tap) >= lanes_ / 2.0;
           });
  }

  /// Prefers taps that slide with the rows, and otherwise those with the shortest stride.
  void choose_taps(TilePlan& plan) const {
    const auto rank = [&](const Index& tap) {
      const auto slides = [&](const Access& access) {
        return plan.row_axis && slide_of(access, *plan.row_axis, tap);
      };
      return std::ranges::any_of(fold_.accesses, slides) ? -1 : stride_in_inputs(fold_, tap);
    };
    plan.tap_axis = std::ranges::min(fold_.reduced, {}, rank);
    const int64_t count = extent_of(*plan.tap_axis).constant().value_or(INT32_MAX);
    const int64_t most = target_.vector_registers / 4 + 1;
    const int64_t runs = (count + most - 1) / most;
    if (runs == 1 || rank(*plan.tap_axis) < 0)
      plan.taps = static_cast<int>((count + runs - 1) / runs);
  }

  [[nodiscard]] Operand describe(const Access& access, const TilePlan& plan) const {
    const MachineModel& machine = target_.machine;
    Operand operand{moves(access, axis_),          plan.row_axis && moves(access, *plan.row_axis),
                    moves(access, *plan.tap_axis), {},
                    machine.vector_load,           {}};
    if (plan.row_axis && !runs_along_columns())
      operand.slide = slide_of(access, *plan.row_axis, *plan.tap_axis);
    if (!operand.is_vector) return operand;
    if (access.is_constant && access.is_exact) {
      // Only panels are blocked for the caches. Other tiles read all of a constant again and again.
      const double share =
          estimate_bytes(access, fold_.axes) / static_cast<double>(target_.l2_bytes);
      if (fold_.is_product && !runs_along_columns())
        operand.load += std::min(share, 1.0) *
                        machine.cycles({.bytes = static_cast<double>(target_.vector_bytes)});
      return operand;
    }
    operand.load = access_cycles(access, axis_, lanes_, machine);
    const bool is_aligned = std::ranges::all_of(fold_.axes, [&](const Index& other) {
      return other == axis_ || coefficient_of(access.offset, other).value_or(1) % lanes_ == 0;
    });
    if (!is_aligned) operand.load = std::max(operand.load, machine.unaligned_load);
    operand.runs = 1;
    for (const Index& tap : fold_.reduced) {
      const double stride = std::abs(estimate(coefficient_of(access.offset, tap).value_or(0)));
      if (stride >= lanes_) operand.runs *= typical_extent(tap);
    }
    if (fold_.is_product && !operand.moves_with_rows) {
      operand.copy =
          machine.vector_store +
          std::min(operand.load, shuffled_cycles(access, fold_.axes, axis_, lanes_, machine));
      // A panel's copy joins short runs, such as a filter's taps, into longer ones.
      const auto is_run = [&](const Index& tap) {
        return std::abs(estimate(coefficient_of(access.offset, tap).value_or(0))) == 1;
      };
      if (runs_along_columns() && std::ranges::any_of(fold_.reduced, is_run))
        operand.copy = std::min(*operand.copy, machine.vector_store + 2 * machine.shuffle);
    }
    return operand;
  }

  /// Besides the sums, registers hold whichever operand has fewer values in a step.
  [[nodiscard]] bool fits(const TilePlan& plan, const std::vector<Operand>& operands) const {
    const bool slides = std::ranges::any_of(operands, [](auto& x) { return x.slide.has_value(); });
    int held = slides ? 0 : std::min(plan.vectors, plan.height);
    for (const Operand& operand : operands) {
      if (slides && !operand.slide) held += plan.taps * (operand.is_vector ? plan.vectors : 1);
    }
    // The shuffles of many taps are in flight together.
    const bool shuffles = std::ranges::any_of(operands, [&](const Operand& operand) {
      return operand.is_vector && operand.slide && operand.load > target_.machine.unaligned_load;
    });
    const int spare = (target_.has_fma ? 1 : 3) + (shuffles && plan.taps > 3 ? 2 : 0);
    return plan.vectors * plan.height + held + spare <= target_.vector_registers;
  }

  /// Whether `axis` is symbolic, and the outermost of three or more. A batch is often 1, so a tile
  /// must not count on it.
  [[nodiscard]] bool is_batch(const Index& axis) const {
    return outer_.size() > 2 && axis == batch_ && !extent_of(axis).constant();
  }

  /// Whether `axis` runs down a band of a symbolic number of lines. A band of an innermost axis is
  /// instead made long enough for vectors and tiles.
  [[nodiscard]] bool is_thin_band(const Index& axis) const {
    const auto is_within = [&](const Index& other) {
      const bool is_column = fold_.is_product && moves(fold_.accesses.back(), other);
      return !is_column && stride_in_inputs(fold_, other) < stride_in_inputs(fold_, axis);
    };
    return is_band(axis) && interval_of(extent_of(axis)).max == Interval::kNoMax &&
           std::ranges::any_of(outer_, is_within);
  }

  /// The length that a tile can count on along `axis`.
  [[nodiscard]] double length_of(const Index& axis) const {
    if (is_batch(axis)) return 1;
    if (!is_thin_band(axis)) return typical_extent(axis);
    double results = 1;
    for (const Index& other : outer_)
      results *= other == axis || is_batch(other) ? 1 : typical_extent(other);
    return std::clamp(kBandResults / results, kThinnestBand,
                      std::max(typical_extent(axis), kThinnestBand));
  }

  [[nodiscard]] double cycles_of(const TilePlan& plan, const std::vector<Operand>& operands) const {
    const MachineModel& machine = target_.machine;
    // The tiles at the ends are smaller, so price the mean tile.
    const auto mean_share = [](double count, int most) { return count / std::ceil(count / most); };
    const double length = length_of(axis_);
    const double all_vectors =
        length < typical_extent(axis_) ? std::ceil(length / lanes_) : vector_count(axis_, lanes_);
    const double all_rows = plan.row_axis ? length_of(*plan.row_axis) : 1;
    const double vectors = mean_share(all_vectors, plan.vectors);
    // Along a symbolic axis, part of the last tile is wasted.
    const bool has_fixed_rows = !plan.row_axis || plan.height == 1 ||
                                interval_of(extent_of(*plan.row_axis)).max <= all_rows;
    const double rows = mean_share(all_rows, plan.height);
    const double waste = has_fixed_rows || runs_along_columns() ? 1 : 1 + (rows - 1) / 4 / all_rows;

    double sharing_rows = runs_along_columns() ? 1 : all_rows;
    for (const Index& other : outer_) {
      if (runs_along_columns() && !moves(fold_.accesses.back(), other))
        sharing_rows *= length_of(other);
    }

    double loads = 0;
    double lines = 0;
    double penalty = runs_along_columns() && scatters_depth() ? kScatteredDepthPenalty : 1;
    for (const Operand& operand : operands) {
      const double taps = operand.moves_with_taps ? plan.taps : 1;
      double count = operand.moves_with_rows ? rows * taps : taps;
      if (operand.slide)
        count = std::min(count, (rows - 1) * static_cast<double>(*operand.slide) + taps);
      const bool is_copied = plan.copies && operand.copy;
      const double each =
          is_copied ? machine.vector_load + *operand.copy * rows / sharing_rows : operand.load;
      loads += count * (operand.is_vector ? vectors : 1) * each;
      if (!is_copied)
        lines += operand.runs * count / taps * (vectors * target_.vector_bytes / kLineBytes + 1);
      if (operand.copy) penalty = kUnpackedPenalty;
    }
    const double each = std::max<double>(fold_.instructions - std::ssize(operands), 1);
    const double arithmetic =
        plan.taps *
        std::max(machine.cycles({.instructions = vectors * rows * each}), machine.latency);
    const double step = std::max(loads, arithmetic) + kUnhidden * std::min(loads, arithmetic) + 1;
    const double tile = step * estimate_points(fold_.reduced) / plan.taps + kTileOverhead +
                        (lines > kCachedLines ? lines * kMissCycles : 0);
    const double results = rows * vectors * length / all_vectors;
    return penalty * waste * tile * estimate_points(outer_) / results;
  }

  const Axes& outer_;
  const Sweep& fold_;
  const Index& axis_;
  int lanes_;
  const Target& target_;
  Index batch_;
};

}  // namespace

int panel_vectors_for(const Index& columns, int lanes, const Target& target) {
  constexpr int64_t kFewVectors = 16;
  const int64_t vectors = ceil_div(extent_of(columns), lanes).constant().value_or(0);
  return target.has_fma && vectors < kFewVectors && vectors % 2 == 1 && vectors % 3 != 1 ? 3 : 2;
}

std::vector<TilePlan> tile_plans(const Axes& outer, const std::vector<Sweep>& sweeps, int lanes,
                                 const Target& target) {
  const auto is_fold = [&](const Sweep& sweep) { return sweep.axes.size() > outer.size(); };
  const auto fold = std::ranges::find_if(sweeps, is_fold);
  if (fold == sweeps.end() || fold->axes.size() != outer.size() + fold->reduced.size()) return {};
  // Elementwise work may share a fold's loops, and then stores at every tap.
  if (std::ranges::any_of(fold->accesses, &Access::is_store)) return {};
  const auto folds = std::ranges::count_if(sweeps, is_fold);
  if (!fold->is_product && (folds > 1 || !is_sliding_window(outer, *fold))) return {};

  std::vector<TilePlan> plans;
  for (const Index& axis : outer) {
    if (bounds_another(axis, sweeps)) continue;
    TilePlan plan = TileSearch(outer, *fold, axis, lanes, target).best();
    plan.cycles *= static_cast<double>(folds);
    for (const Sweep& sweep : sweeps) {
      if (!is_fold(sweep)) plan.cycles += sweep_cycles(sweep, axis, lanes, target.machine);
    }
    // On a tie the later axis wins, since it has the shorter strides.
    plans.insert(std::ranges::lower_bound(plans, plan.cycles, {}, &TilePlan::cycles), plan);
  }
  return plans;
}

}  // namespace braze
