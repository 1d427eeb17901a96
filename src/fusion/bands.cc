#include "fusion/bands.h"

#include <algorithm>
#include <numeric>

#include "fusion/layouts.h"

namespace braze {
namespace {

/// The scale of the last group while a cut grows. Earlier groups can be smaller by any factor of
/// this, and `Cut::groups` divides out what is left.
constexpr int64_t kFineScale = int64_t{1 << 10} * 27 * 25 * 7;
/// Bounds the scales and halos, far below where their arithmetic would overflow.
constexpr int64_t kMostRows = int64_t{1} << 40;

int64_t number(const Index& e) { return Polynomial::offset(e); }

/// The values of `e`, while `row` takes those of `rows` and other variables take all of theirs.
/// Nothing unless `e` is made of sums, and of products and quotients with constants.
std::optional<Reach> reach_of(const Index& e, const Index& row, const Reach& rows) {
  Reach sum{0, -number(e), number(e) + 1};
  for (const Term& term : Polynomial::terms(e)) {
    if (term.factors.size() != 1) return std::nullopt;
    const Atom& atom = *term.factors[0];
    std::optional<Reach> part;
    if (atom.name == name_of(row)) {
      part = rows;
    } else if (atom.kind == AtomKind::Div && mentions(atom.args[0], row)) {
      const int64_t d = atom.args[1].constant().value_or(0);
      part = reach_of(atom.args[0], row, rows);
      if (!part || d == 0 || part->scale % d != 0) return std::nullopt;
      part = {part->scale / d, number(ceil_div(part->before, d)), number(ceil_div(part->after, d))};
    } else if (atom.interval.min > -kMostRows && atom.interval.max < kMostRows) {
      part = {0, -atom.interval.min, atom.interval.max + 1};
    }
    const int64_t c = term.coefficient;
    if (!part || (c < 0 && part->scale != 0) ||
        std::max({part->scale, std::abs(part->before), std::abs(part->after)}) >
            kMostRows / std::abs(c))
      return std::nullopt;
    sum.scale += c * part->scale;
    sum.before += c > 0 ? c * part->before : -c * (part->after - 1);
    sum.after += c > 0 ? c * (part->after - 1) : -c * part->before;
  }
  return sum;
}

/// The least block of `row` that leaves the stage's divisions of it exact, or 0 if there is none.
int64_t unit_of(const Stage& formula, const Index& row, const std::vector<Slot>& tensors) {
  int64_t unit = 1;
  const auto consider = [&](const AtomRef& atom) {
    if (atom->kind != AtomKind::Div && atom->kind != AtomKind::Mod) return;
    const auto stride = coefficient_of(atom->args[0], row);
    if (stride == Index(0)) return;
    const int64_t d = atom->args[1].constant().value_or(0);
    const bool fits = stride && stride->constant() && d > 0 && d < INT32_MAX && unit < INT32_MAX;
    unit = fits ? std::lcm(unit, d / std::gcd(d, number(*stride))) : 0;
  };
  for (const Index& e : indices_of(with_flat_offsets(formula, tensors))) for_each_atom(e, consider);
  return unit;
}

}  // namespace

Cut::Cut(const Dataflow& flow, TensorId result, int axis)
    : flow_(flow), demands_{{result, Demand{axis, {kFineScale}}}} {}

void Cut::add_demands(const Stage& formula, int axis, const Reach& reach) {
  const Index& row = formula.subscripts[axis];
  for (const Expr& read : loads_of(formula.value)) {
    std::optional<Demand> found;
    for (int i = 0; !found && i < std::ssize(read->indices); ++i) {
      if (!mentions(read->indices[i], row)) continue;
      if (const auto rows = reach_of(read->indices[i], row, reach); rows && rows->scale > 0)
        found = {
            i,
            {rows->scale, std::max<int64_t>(rows->before, 0), std::max<int64_t>(rows->after, 0)}};
    }
    std::optional<Demand>& all =
        demands_.try_emplace(static_cast<TensorId>(read->number), found).first->second;
    if (!all || !found || all->axis != found->axis || all->reach.scale != found->reach.scale) {
      all.reset();
      continue;
    }
    all->reach.before = std::max(all->reach.before, found->reach.before);
    all->reach.after = std::max(all->reach.after, found->reach.after);
  }
}

bool Cut::prepend(const Group& group) {
  // Within a group, stages read each other at their own points. This pass finds their axes.
  std::map<int, Demand> own;
  int64_t scale = 0;
  for (auto member = group.rbegin(); member != group.rend(); ++member) {
    const Stage& formula = flow_.formulas[member->stage];
    const auto found = demands_.find(formula.buffer);
    if (found == demands_.end()) return false;
    const std::optional<Demand> demand = found->second;
    if (!demand || formula.subscripts[demand->axis] == 0) return false;
    const int64_t unit = unit_of(formula, formula.subscripts[demand->axis], flow_.tensors);
    if (unit == 0 || demand->reach.scale % unit != 0) return false;
    scale = std::gcd(scale, demand->reach.scale / unit);
    own.emplace(member->stage, *demand);
    add_demands(formula, demand->axis, demand->reach);
  }

  GroupCut cut{{}, 0, {scale}};
  for (const auto& [stage, demand] : own) {
    const int64_t unit = demand.reach.scale / scale;
    const auto extent =
        divide_exactly(extent_of(flow_.formulas[stage].subscripts[demand.axis]), unit);
    if (!extent || (!cut.stages.empty() && *extent != cut.extent)) return false;
    cut.extent = *extent;
    cut.stages.emplace(stage, GroupCut::Along{demand.axis, unit});
    cut.reach.before = std::max(cut.reach.before, number(ceil_div(demand.reach.before, unit)));
    cut.reach.after = std::max(cut.reach.after, number(ceil_div(demand.reach.after, unit)));
  }
  // All of the group's stages compute the same blocks, which may be more than one of them needs.
  for (const auto& [stage, along] : cut.stages) {
    const auto [axis, unit] = along;
    add_demands(flow_.formulas[stage], axis,
                {scale * unit, cut.reach.before * unit, cut.reach.after * unit});
  }
  groups_.push_back(std::move(cut));
  return true;
}

std::vector<GroupCut> Cut::groups() const {
  std::vector<GroupCut> groups(groups_.rbegin(), groups_.rend());
  int64_t common = 0;
  for (const GroupCut& group : groups) common = std::gcd(common, group.reach.scale);
  for (GroupCut& group : groups) group.reach.scale /= common;
  return groups;
}

Index step_count(std::span<const GroupCut> groups) {
  return ceil_div(groups.back().extent, groups.back().reach.scale);
}

}  // namespace braze
