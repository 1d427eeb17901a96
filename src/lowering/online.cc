#include "lowering/online.h"

#include <algorithm>

#include "ir/diagnostics.h"
#include "ir/kernel/online_fold.h"
#include "lowering/idle_blocks.h"

namespace braze {

void make_online(Nest& nest, size_t place, const Index& blocks) {
  std::vector<Stage> stages;
  std::ranges::transform(nest.stages, std::back_inserter(stages), &ScheduledStage::stage);
  const auto fold = find_online_fold(stages, place, blocks);
  if (!fold) refuse("it is not the peak of an online fold over {}", blocks);
  nest.stages[place].is_running = true;
  nest.stages[place].weight = stages[fold->weight].value;
  for (const size_t sum : fold->sums) nest.stages[sum].relative_to = stages[place].buffer;
  mark_idle_blocks(nest, blocks);
}

void check_online(const Nest& nest) {
  const auto& all = nest.stages;
  const auto peak = std::ranges::find_if(all, &ScheduledStage::is_running);
  if (peak == all.end()) return;
  const int depth = peak->first_reduced();
  for (auto other = peak; other != all.end(); ++other) {
    if (other != peak && !other->relative_to) continue;
    const auto inner =
        std::span(other->loops).subspan(std::min<size_t>(depth + 1, other->loops.size()));
    const auto keys = std::ranges::find_if(inner, &NestLoop::is_reduced);
    const auto subtotals = std::ranges::count(other->loops, true, &NestLoop::subtotals);
    // Threads combine their parts of the peak, and must all get there.
    const bool is_misplaced = keys == inner.end() || (other->folding_threads().is_bound() &&
                                                      other == peak && keys != inner.begin());
    if (nest.common_depth(peak - all.begin(), other - all.begin()) <= depth || is_misplaced ||
        subtotals != (keys->subtotals ? 1 : 0) || (other == peak && subtotals == 0)) {
      refuse("{} does not take one subtotal of each of the peak's blocks", nest.name_of(*other));
    }
  }
}

}  // namespace braze
