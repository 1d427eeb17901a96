#include "ir/kernel/timeline.h"

namespace braze {

Timeline::Timeline(const Program& program) : touches(program.tensors.size()) {
  add(program, program.steps, -1, false);
}

void Timeline::add(const Program& program, const host::Steps& steps, int loop, bool is_in_branch) {
  for (const host::Step& step : steps) {
    const auto add_moment = [&](std::vector<TensorId> tensors) {
      for (TensorId& id : tensors) touches[id = owner_of(program, id)].push_back(moments.size());
      moments.push_back({std::move(tensors), &step, loop, is_in_branch});
    };
    if (const auto* stretch = std::get_if<host::Launches>(&step)) {
      for (size_t position = stretch->first; position < stretch->end; ++position) {
        launches.push_back(moments.size());
        add_moment(program.launches[position].arguments);
      }
    } else if (const auto* repeat = std::get_if<host::Repeat>(&step)) {
      const size_t number = loops.size();
      loops.push_back({moments.size(), 0, loop});
      add(program, repeat->body, static_cast<int>(number), is_in_branch);
      loops[number].end = moments.size();
    } else if (const auto* fork = std::get_if<host::Fork>(&step)) {
      for (const host::Steps* side : {&fork->if_true, &fork->if_false})
        add(program, *side, loop, is_in_branch || !fork->has_equal_sides);
    } else {
      host::Step copy = step;
      std::vector<TensorId> tensors;
      for (const TensorId* id : tensors_of(copy)) tensors.push_back(*id);
      add_moment(std::move(tensors));
    }
  }
}

size_t Timeline::last_need(TensorId tensor) const {
  size_t last = touches[tensor].back();
  // A tensor from before a loop is read again by every step, so it lives to the loop's end.
  for (int loop = moments[last].loop; loop >= 0 && touches[tensor][0] < loops[loop].first;
       loop = loops[loop].outer)
    last = loops[loop].end - 1;
  return last;
}

}  // namespace braze
