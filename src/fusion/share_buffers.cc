#include "fusion/share_buffers.h"

#include <algorithm>

#include "ir/kernel/timeline.h"

namespace braze {
namespace {

class BufferSharing {
 public:
  explicit BufferSharing(Program& program) : program_(program), timeline_(program) {}

  /// Returns which launches have become needless.
  std::vector<bool> run(bool may_update_inputs) {
    std::vector<bool> is_needless(program_.launches.size());
    for (size_t position = 0; position < is_needless.size(); ++position) {
      const auto copy = copy_at(position);
      is_needless[position] = copy && !copy->may_pad && try_to_share(*copy);
    }
    for (size_t position = 0; position < is_needless.size(); ++position) {
      const auto copy = is_needless[position] ? std::nullopt : copy_at(position);
      if (copy && slot(copy->to).updates < 0 && kind(copy->from) == Slot::Kind::Input &&
          kind(copy->to) == Slot::Kind::Output && program_.launches[position].depth == 0 &&
          (timeline_.touches[copy->to].size() == 1 || (may_update_inputs && is_last_read(*copy))))
        program_.aliases.push_back({slot(copy->to).port, slot(copy->from).port});
    }
    for (TensorId id = 0; id < std::ssize(program_.tensors); ++id) {
      if (slot(id).updates >= 0 && can_update_in_place(id))
        program_.aliases.push_back({slot(id).port, slot(slot(id).updates).port});
    }
    return is_needless;
  }

 private:
  /// A launch that is the first to touch `to`, and fills it with the whole of `from`.
  struct Copy {
    TensorId from;
    TensorId to;
    size_t moment;
    /// Whether `to` may be the larger, as a cache is that has to grow.
    bool may_pad;
  };

  [[nodiscard]] Slot& slot(TensorId id) const { return program_.tensors[id]; }
  [[nodiscard]] Slot::Kind kind(TensorId id) const { return slot(id).kind; }

  [[nodiscard]] std::optional<Copy> copy_at(size_t position) const {
    const Launch& launch = program_.launches[position];
    const Kernel& kernel = program_.kernels[launch.kernel];
    const std::optional<Index> padding = padding_of_copy(kernel);
    if (!padding || range_holding(program_.chains, position) != nullptr) return std::nullopt;
    const Index written = product(extents_of(kernel.stages[0].axes));
    const auto is_whole = [&](TensorId id, const Index& elements) {
      return place_of(program_.tensors, id).second == 0 && product(slot(id).shape) == elements;
    };
    const TensorId from = launch.arguments[0], to = launch.arguments[1];
    if (!is_whole(from, written - *padding) || !is_whole(to, written)) return std::nullopt;
    const Copy copy{owner_of(program_, from), owner_of(program_, to), timeline_.launches[position],
                    *padding != 0};
    return timeline_.touches[copy.to][0] == copy.moment ? std::optional(copy) : std::nullopt;
  }

  /// The Swap at `moment`, between the owners of the memory; or nothing.
  [[nodiscard]] std::optional<host::Swap> swap_at(size_t moment) const {
    const auto* swap = std::get_if<host::Swap>(timeline_.moments[moment].step);
    if (swap == nullptr) return std::nullopt;
    return {{owner_of(program_, swap->state), owner_of(program_, swap->next)}};
  }

  [[nodiscard]] bool is_last_read(const Copy& copy) const {
    const std::vector<size_t>& touches = timeline_.touches[copy.from];
    const auto later = std::ranges::upper_bound(touches, copy.moment);
    const int loop = timeline_.moments[copy.moment].loop;
    if (loop < 0 || touches[0] >= timeline_.loops[loop].first) {
      if (later == touches.end()) return true;
      if (loop < 0) return false;
    }
    // The next step of the loop reads the tensor again, unless it is carried, and so replaced.
    const auto swap = later == touches.end() ? std::nullopt : swap_at(*later);
    return swap && timeline_.moments[*later].loop == loop && swap->state == copy.from &&
           swap->next != copy.from;
  }

  /// Whether the program is done with each element of the input that `output` updates, by the time
  /// that it writes that element of `output`.
  [[nodiscard]] bool can_update_in_place(TensorId output) const {
    const TensorId input = slot(output).updates;
    if (timeline_.touches[input].empty() || timeline_.touches[output].empty()) return true;
    const size_t last_read = timeline_.last_need(input), first_write = timeline_.touches[output][0];
    const auto launch_from = [&](size_t moment) -> size_t {
      return std::ranges::lower_bound(timeline_.launches, moment) - timeline_.launches.begin();
    };
    const size_t position = launch_from(first_write);
    // The links of a chain run at the same time.
    const Chain* chain = range_holding(program_.chains, position);
    if (chain != nullptr) return launch_from(last_read) < chain->first;
    if (last_read != first_write) return last_read < first_write;
    if (const auto copy = copy_at(position); copy && !copy->may_pad) return true;
    const Launch& launch = program_.launches[position];
    const std::vector<Buffer>& buffers = program_.kernels[launch.kernel].buffers;
    for (size_t i = 0; i < launch.arguments.size(); ++i) {
      if (owner_of(program_, launch.arguments[i]) == output && buffers[i].overwrites < 0)
        return false;
    }
    return true;
  }

  bool try_to_share(const Copy& copy) {
    if (kind(copy.from) != Slot::Kind::Temporary || !is_last_read(copy)) return false;
    if (kind(copy.to) == Slot::Kind::Output) {
      const auto is_launch = [&](size_t moment) {
        return std::holds_alternative<host::Launches>(*timeline_.moments[moment].step);
      };
      if (!std::ranges::all_of(timeline_.touches[copy.from], is_launch)) return false;
      merge(copy.from, copy.to);
      return true;
    }
    // A carried value may become its own next value, but not another's.
    for (const size_t moment : timeline_.touches[copy.to]) {
      const auto swap = swap_at(moment);
      if (swap && swap->next == copy.to && swap->state != copy.from) return false;
    }
    merge(copy.to, copy.from);
    return true;
  }

  /// Puts `part` in the memory of `whole`.
  void merge(TensorId part, TensorId whole) {
    slot(part).kind = Slot::Kind::Part;
    slot(part).whole = whole;
    std::vector<size_t>& touches = timeline_.touches[whole];
    const std::vector<size_t>& more = timeline_.touches[part];
    const bool is_in_order = touches.back() <= more.front();
    touches.insert(touches.end(), more.begin(), more.end());
    if (!is_in_order) std::ranges::sort(touches);
  }

  Program& program_;
  Timeline timeline_;
};

/// For each item and for the end, how many items before it stay.
std::vector<size_t> new_positions(const std::vector<bool>& goes) {
  std::vector<size_t> positions = {0};
  for (const bool is_gone : goes) positions.push_back(positions.back() + (is_gone ? 0 : 1));
  return positions;
}

template <typename Item>
void erase_marked(std::vector<Item>& items, const std::vector<bool>& goes) {
  std::vector<Item> kept;
  for (size_t i = 0; i < items.size(); ++i) {
    if (!goes[i]) kept.push_back(std::move(items[i]));
  }
  items = std::move(kept);
}

void remove_launches(Program& program, const std::vector<bool>& goes) {
  const std::vector<size_t> positions = new_positions(goes);
  erase_marked(program.launches, goes);
  host::for_each_step(program.steps, [&](host::Step& step) {
    if (auto* stretch = std::get_if<host::Launches>(&step))
      *stretch = {positions[stretch->first], positions[stretch->end]};
  });
  for (Chain& chain : program.chains) {
    chain.first = positions[chain.first];
    chain.end = positions[chain.end];
  }
  std::vector<bool> is_unused(program.kernels.size(), true);
  for (const Launch& launch : program.launches) is_unused[launch.kernel] = false;
  const std::vector<size_t> numbers = new_positions(is_unused);
  erase_marked(program.kernels, is_unused);
  for (Launch& launch : program.launches) launch.kernel = static_cast<int>(numbers[launch.kernel]);
}

}  // namespace

Program share_buffers(Program program, bool may_update_inputs) {
  remove_launches(program, BufferSharing(program).run(may_update_inputs));
  return program;
}

}  // namespace braze
