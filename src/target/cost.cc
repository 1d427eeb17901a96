#include "target/cost.h"

#include <algorithm>
#include <cmath>

namespace braze {
namespace {

constexpr double kCyclesPerInstruction = 0.5;
/// To set up an accumulator and fold its lanes.
constexpr double kLaneFoldCycles = 12;
/// Lanes on an outer axis keep a row's values in memory, not in registers.
constexpr double kStripPenalty = 1.25;
/// Threads that split a contiguous axis take whole cache lines.
constexpr int kElementsPerLine = 16;

/// For each vector that is transposed or interleaved in registers.
constexpr double kShuffleCycles = 4;

/// Whether pointwise work over `axes` gets its vectors along `axis` by shuffles.
bool is_shuffled(const Access& access, const Axes& axes, const Index& axis, int lanes) {
  if (!access.gathered_by.empty()) return false;
  if (interleaved_axis(access, axes, axis)) return true;
  return !access.is_store && std::ranges::any_of(axes, [&](const Index& other) {
    return coefficient_of(access.offset, other) == Index(1) && estimate(extent_of(other)) >= lanes;
  });
}

double access_cycles(const Access& access, const Index& axis, int lanes) {
  switch (stride_along(access, axis)) {
    case Stride::Zero:
      return 0.25;
    case Stride::Unit:
      return access.is_store ? 1 : 0.5;
    case Stride::Other:
      break;
  }
  const double step = std::abs(
      static_cast<double>(coefficient_of(access.offset, axis).value_or(0).constant().value_or(0)));
  const bool is_picked =
      !access.is_store && access.is_exact && step > 1 && step <= kLongestShuffledStride;
  return is_picked ? std::min<double>(step, lanes) : lanes * (access.is_store ? 1.5 : 1);
}

double sweep_cycles(const Sweep& sweep, const std::optional<Index>& axis, int lanes,
                    bool is_pointwise = false) {
  const double points = estimate_points(sweep.axes);
  double per_step = sweep.instructions * kCyclesPerInstruction;
  if (!axis) return points * (per_step + static_cast<double>(sweep.accesses.size()));
  for (const Access& access : sweep.accesses) {
    const double cycles = access_cycles(access, *axis, lanes);
    const bool shuffles =
        is_pointwise && cycles > kShuffleCycles && is_shuffled(access, sweep.axes, *axis, lanes);
    per_step += shuffles ? kShuffleCycles : cycles;
  }
  const double extent = std::max(estimate(extent_of(*axis)), 1.0);
  const double per_run =
      std::ceil(extent / lanes) * per_step + (contains(sweep.reduced, *axis) ? kLaneFoldCycles : 1);
  return points / extent * per_run;
}

/// Lanes run inner loops together, so those must be equally long.
bool bounds_another(const Index& axis, const std::vector<Sweep>& sweeps) {
  return std::ranges::any_of(sweeps, [&](const Sweep& sweep) {
    return std::ranges::any_of(sweep.axes,
                               [&](auto& other) { return mentions(extent_of(other), axis); });
  });
}

VectorPlan plan_inner(const Axes& outer, const std::vector<Sweep>& sweeps, int lanes) {
  const auto has_inner_axes = [&](const Sweep& sweep) { return sweep.axes.size() > outer.size(); };
  const bool has_rows = std::ranges::any_of(sweeps, has_inner_axes);
  VectorPlan plan;
  for (const Sweep& sweep : sweeps) {
    std::optional<Index> best;
    double least = sweep_cycles(sweep, best, lanes);
    // A row's scalar work overlaps with its loops.
    if (has_rows && !has_inner_axes(sweep)) least /= 2 * lanes;
    for (const Index& axis : sweep.axes) {
      const double cycles = sweep_cycles(sweep, axis, lanes);
      if (contains(outer, axis) || cycles > least) continue;
      best = axis;
      least = cycles;
    }
    plan.axes.push_back(best);
    plan.cycles += least;
  }
  return plan;
}

}  // namespace

bool is_small_window(const Axes& axes) {
  constexpr int kMostTaps = 49;
  constexpr int kLongestSide = 9;
  return std::ranges::all_of(axes,
                             [](const Index& axis) {
                               return extent_of(axis).constant().value_or(kLongestSide + 1) <=
                                      kLongestSide;
                             }) &&
         estimate_points(axes) <= kMostTaps;
}

int own_cost(const Expr& e) {
  switch (e->kind) {
    case ExprKind::Literal:
      return 0;
    case ExprKind::Apply:
      return info(e->op).cost;
    case ExprKind::SafeIndex:
    case ExprKind::SafeDivisor:
      return 4;
    default:
      return 1;
  }
}

int total_cost(const Expr& e) {
  int cost = 0;
  for (const Expr& part : subexpressions(e)) cost += own_cost(part);
  return cost;
}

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
  // Reversed, or 0 or 1 as a run-time broadcast decides.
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

std::vector<VectorPlan> vector_plans(const Axes& outer, const std::vector<Sweep>& sweeps,
                                     int lanes) {
  std::vector<VectorPlan> plans = {plan_inner(outer, sweeps, lanes)};
  for (const Index& axis : outer) {
    if (bounds_another(axis, sweeps)) continue;
    VectorPlan plan{axis, {sweeps.size(), axis}};
    for (const Sweep& sweep : sweeps) {
      const bool has_inner_axes = sweep.axes.size() > outer.size();
      plan.cycles += sweep_cycles(sweep, axis, lanes, sweeps.size() == 1 && !has_inner_axes) *
                     (has_inner_axes ? kStripPenalty : 1);
    }
    // Of equals, the later axis has the shorter strides.
    plans.insert(std::ranges::lower_bound(plans, plan.cycles, {}, &VectorPlan::cycles), plan);
  }
  for (VectorPlan& plan : plans) plan.lanes = lanes;
  return plans;
}

double estimate_parallelism(const Axes& outer, const VectorPlan& plan, int64_t symbol_value) {
  double pieces = 1;
  for (const Index& axis : outer) {
    const double extent = estimate(extent_of(axis), symbol_value);
    const bool by_lines = axis == plan.outer_axis && extent_of(axis).constant();
    pieces *= std::max(by_lines ? extent / std::max(plan.lanes, kElementsPerLine) : extent, 1.0);
  }
  return pieces;
}

}  // namespace braze
