#include "fusion/axes.h"

#include <algorithm>

#include "ir/kernel/estimate.h"

namespace braze {
namespace {

/// Whether `e`, a factor of a stride, is a size rather than its negative. A size such as `N - 2`
/// cannot be proved so from its symbols' ranges, but a run that would make it negative is refused.
bool is_size(const Index& e) {
  constexpr int64_t kLarge = 1 << 20;
  return prove_nonnegative(e) || estimate(e, kLarge) > 0;
}

/// A factoring that takes an axis out of some division in `stage`.
std::optional<Substitution> find_factoring(const Stage& stage) {
  std::optional<Substitution> found;
  const auto consider = [&](const AtomRef& atom) {
    if (atom->kind != AtomKind::Div && atom->kind != AtomKind::Mod) return;
    // A scan or a sort keeps its one axis whole.
    for (const Index& axis : stage.is_scan() || stage.is_sort() ? stage.axes : stage.all_axes()) {
      const auto stride = coefficient_of(atom->args[0], axis);
      if (found || !stride || *stride == 0) continue;
      const auto factor =
          divide_exactly(atom->args[1], prove_at_most(*stride, 0) ? -*stride : *stride);
      if (factor) found = factor_axis(axis, *factor);
    }
  };
  for (const Index& e : indices_of(stage)) for_each_atom(e, consider);
  return found;
}

bool walks_as_one(const Stage& stage, const std::vector<Index>& indices, const Index& high,
                  const Index& low) {
  if (contains(stage.axes, high) != contains(stage.axes, low) ||
      contains(stage.reduced, high) != contains(stage.reduced, low)) {
    return false;
  }
  return std::ranges::all_of(indices, [&](const Index& e) {
    const auto long_step = coefficient_of(e, high);
    const auto short_step = coefficient_of(e, low);
    return long_step && short_step && *long_step == *short_step * extent_of(low);
  });
}

std::optional<Substitution> find_coalescing(const std::vector<Stage>& stages) {
  Axes axes;
  std::vector<std::vector<Index>> indices;
  for (const Stage& stage : stages) {
    axes = joined(std::move(axes), stage.all_axes());
    indices.push_back(indices_of(stage));
  }
  axes = substitute_axes(axes, {});
  for (const Index& high : axes) {
    for (const Index& low : axes) {
      bool fits = high != low;
      for (size_t i = 0; fits && i < stages.size(); ++i) {
        fits = walks_as_one(stages[i], indices[i], high, low);
      }
      if (!fits) continue;
      return Substitution{{name_of(high), 0},
                          {name_of(low), variable(name_of(low), extent_of(high) * extent_of(low))}};
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Substitution> factor_axis(const Index& axis, const Index& factor) {
  if (factor == 1 || mentions_variables(factor) || !is_size(factor)) return std::nullopt;
  const auto count = divide_exactly(extent_of(axis), factor);
  if (!count || *count == 1 || *count == 0 || !is_size(*count)) return std::nullopt;
  const std::string& name = name_of(axis);
  return Substitution{{name, variable(name + "h", *count) * factor + variable(name + "l", factor)}};
}

void coalesce_axes(std::vector<Stage>& stages) {
  while (const auto change = find_coalescing(stages)) {
    for (Stage& stage : stages) stage = substitute(stage, *change);
  }
}

Stage simplify_axes(Stage stage) {
  while (const auto change = find_factoring(stage)) stage = substitute(stage, *change);
  std::vector<Stage> alone = {std::move(stage)};
  coalesce_axes(alone);
  return std::move(alone[0]);
}

}  // namespace braze
