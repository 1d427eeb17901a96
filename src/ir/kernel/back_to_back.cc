#include "ir/kernel/back_to_back.h"

#include <algorithm>
#include <numeric>

#include "ir/kernel/estimate.h"

namespace braze {

Axes middle_axes(std::span<const Stage> stages) {
  Axes given;
  for (const Stage& stage : stages) {
    if (!stage.is_contraction()) continue;
    if (!stage.reduced.empty() && contains(given, stage.reduced[0])) return stage.reduced;
    given = joined(std::move(given), stage.axes);
  }
  return {};
}

std::vector<int> passes_over(std::span<const Stage> stages, const Index& middle) {
  std::vector<int> passes;
  for (const Stage& stage : stages) {
    if (!contains(stage.all_axes(), middle)) break;
    int pass = 0;
    for (size_t earlier = 0; earlier < passes.size(); ++earlier) {
      if (reads(stage, stages[earlier].buffer))
        pass =
            std::max(pass, passes[earlier] + (contains(stages[earlier].reduced, middle) ? 1 : 0));
    }
    passes.push_back(pass);
  }
  return passes;
}

std::optional<BackToBack> find_back_to_back(std::span<const Stage> stages) {
  const Axes middle = middle_axes(stages);
  if (middle.size() != 1) return std::nullopt;
  BackToBack form{middle[0], {}, {}, passes_over(stages, middle[0]), {}};
  for (size_t place = 0; place < form.tile_stages(); ++place) {
    if (stages[place].is_contraction())
      (stages[place].reduced == middle ? form.closers : form.openers).push_back(place);
    if (!form.online) form.online = find_online_fold(stages, place, form.middle);
  }
  std::inclusive_scan(form.passes.begin(), form.passes.end(), form.passes.begin(),
                      std::ranges::max);
  if (form.online) std::ranges::fill(form.passes, 0);
  return form;
}

bool is_row_axis(std::span<const Stage> stages, const Index& axis) {
  return std::ranges::none_of(stages, [&](const Stage& stage) {
    return stage.is_contraction() && mentions(stage.value[1], axis);
  });
}

std::optional<Index> find_row_axis(std::span<const Stage> stages, const Axes& outer) {
  std::optional<Index> longest;
  for (const Index& axis : outer) {
    if (!is_row_axis(stages, axis)) continue;
    if (!longest || estimate(extent_of(axis)) >= estimate(extent_of(*longest))) longest = axis;
  }
  return longest;
}

}  // namespace braze
