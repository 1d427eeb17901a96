#include "target/kernel_cost.h"

#include <algorithm>
#include <cmath>

#include "ir/kernel/estimate.h"
#include "target/tile_plan.h"
#include "target/vector_plan.h"

namespace braze {
namespace {

/// Threads do not all finish together, which costs as much as this many extra pieces of work.
constexpr double kUnevenPieces = 0.1;
/// The slowdown of a reduction that has several rows in each task. It runs on few threads when the
/// batch is small, and keeps arrays of results where it could keep scalars.
constexpr double kSerialRowsPenalty = 1.5;

constexpr int64_t kLongRow = 1 << 17;

/// The code, in instructions, for a stage's loops, and for a product's tiles and variants.
constexpr int64_t kLoopCode = 16;
constexpr int64_t kProductCode = 200;

}  // namespace

int own_instructions(const Expr& e) {
  switch (e->kind) {
    case ExprKind::Literal:
      return 0;
    case ExprKind::Apply:
      return info(e->op).cost;
    case ExprKind::SafeIndex:
    case ExprKind::SafeDivisor:
      return 4;
    case ExprKind::Position:
    case ExprKind::Holds:
    case ExprKind::Load:
    case ExprKind::Shuffle:
    case ExprKind::FoldLanes:
    case ExprKind::Update:
      break;
  }
  return 1;
}

int total_instructions(const Expr& e) {
  int cost = 0;
  for (const Expr& part : subexpressions(e)) cost += own_instructions(part);
  return cost;
}

double step_cycles(const Stage& stage, const MachineModel& machine) {
  // A product's operands stay in registers.
  if (stage.is_contraction()) return machine.cycles({.instructions = 1});
  if (stage.is_sort()) return machine.cycles({.instructions = info(Op::Sort).cost / 4.0});
  // Strides are not known here, so each access is priced as the dearest kind.
  const auto accesses = static_cast<double>(loads_of(stage.value).size() + 1);
  return machine.cycles({.instructions = static_cast<double>(total_instructions(stage.value))}) +
         accesses * machine.element_store;
}

VectorPlan best_plan(const KernelWork& kernel, const Target& target) {
  const int lanes = target.vector_bytes / 4;
  VectorPlan plan = plan_vectors(kernel.outer, kernel.sweeps, lanes, target.machine);
  const auto tile =
      target.is_gpu() ? std::nullopt : plan_tile(kernel.outer, kernel.sweeps, lanes, target);
  if (tile && tile->cycles < plan.cycles) return {tile->vector_axis, {}, tile->cycles, lanes};
  return plan;
}

bool presumes_few_rows(const Sweep& sweep, const Target& target) {
  constexpr int64_t kVeryLongRow = 65'537;
  return target.is_gpu() && std::ranges::any_of(sweep.reduced, [](const Index& axis) {
           return prove_at_most(kVeryLongRow, extent_of(axis));
         });
}

double launch_cycles(const KernelWork& kernel, const Target& target) {
  const MachineModel& machine = target.machine;
  const Axes& outer = kernel.outer;
  const VectorPlan plan = best_plan(kernel, target);
  const double working_set = kernel.reused_bytes / estimate_points(outer);
  const bool stays_cached = working_set <= static_cast<double>(target.l2_bytes);
  const double bytes = kernel.first_bytes + (stays_cached ? 0 : kernel.repeated_bytes);
  const double work = (plan.cycles + machine.cycles({.bytes = bytes})) *
                      std::lerp(1.0, kSerialRowsPenalty, kernel.serial_row_share) * kernel.growth;
  // Where rows are few, each has a whole multiprocessor.
  const double cores_each = target.is_gpu() && !plan.outer_axis ? 2 : 1;
  const auto cycles_in = [&](double pieces) {
    const double threads = std::min({pieces * cores_each, work / machine.cycles_per_core,
                                     machine.cores / (1 + kUnevenPieces / pieces)});
    return machine.launch + work / std::max(threads, 1.0);
  };
  const bool are_few = std::ranges::any_of(
      kernel.sweeps, [&](const Sweep& sweep) { return presumes_few_rows(sweep, target); });
  const double whole = cycles_in(estimate_parallelism(outer, plan, are_few ? 1 : machine.batch));
  // A lone sweep of reductions can be cut into pieces, for a second launch to finish. A CPU does
  // that only for a few rows, and this counts on it only if they are surely long.
  if (kernel.sweeps.empty()) return whole;
  const auto long_sweeps = std::ranges::count_if(
      kernel.sweeps, [&](const Sweep& sweep) { return sweep.axes.size() > outer.size(); });
  const Sweep& first = kernel.sweeps[0];
  const bool can_be_cut =
      long_sweeps == 1 && !first.reduced.empty() && !first.is_product &&
      (target.is_gpu() || (product(extents_of(outer)).constant() &&
                           prove_at_most(kLongRow, product(extents_of(first.reduced)))));
  return can_be_cut ? std::min(whole, machine.launch + cycles_in(machine.cores)) : whole;
}

int64_t code_size(const Kernel& kernel) {
  int64_t size = 0;
  for (const Stage& stage : kernel.stages)
    size += total_instructions(stage.value) + (stage.is_contraction() ? kProductCode : kLoopCode);
  return size;
}

}  // namespace braze
