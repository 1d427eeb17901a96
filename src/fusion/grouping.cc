#include "fusion/grouping.h"

#include <algorithm>
#include <set>
#include <unordered_set>
#include <utility>

#include "fusion/back_to_back.h"
#include "fusion/group_cost.h"
#include "fusion/narrow_products.h"
#include "ir/interruption.h"

namespace braze {
namespace {

/// How many earlier readers of a tensor are tried as siblings.
constexpr int kMostSiblings = 8;

/// How many reads are followed in search of a path between two groups.
constexpr int kLongestSearch = 2048;

/// A gain or loss of less than this share of two groups' time is within the cost model's error.
constexpr double kCloseCall = 0.3;

/// The key under which tuning records the merge of `part` with the rest of `merged`.
TuningKey tuning_key_of(const Group& merged, const Group& part) {
  TuningKeyBuilder key;
  key.add("merge");
  for (const GroupedStage& member : merged) {
    key.add(std::ranges::count(part, member.stage, &GroupedStage::stage));
    key.add(member.instructions);
    key.add_axes(member.axes);
    key.add_axes(member.reduced);
    for (const Access& read : member.reads) {
      key.add(read.element_bytes);
      key.add_strides(read.offset);
    }
    key.add_strides(member.store.offset);
  }
  return key.finish();
}

/// A group is identified by the number of one of its stages.
using GroupId = int;

class Grouper {
 public:
  Grouper(const Dataflow& flow, const std::vector<bool>& unfused, const Target& target,
          std::string* decisions, const Overrule& overrule)
      : flow_(flow),
        unfused_(unfused),
        target_(target),
        decisions_(decisions),
        overrule_(overrule),
        groups_(flow.stages.size()),
        cycles_(flow.stages.size()),
        owner_(flow.stages.size(), -1),
        uses_(find_uses(flow)) {}

  Grouping run() && {
    for (int stage = 0; stage < std::ssize(groups_); ++stage) {
      poll_interruption();
      if (uses_.producer[flow_.stages[stage].buffer] == stage)
        groups_[stage] = group_of(flow_, stage);
    }
    gather_products();
    gather_fallbacks();
    gather_blocks();
    // A stage that reads an early member of a gathered group has to wait for that group.
    std::vector<GroupId> waiting;
    for (taken_ = 0; taken_ < std::ssize(groups_); ++taken_) {
      if (!groups_[taken_].empty()) waiting.push_back(taken_);
      for (auto next = waiting.end() - (groups_[taken_].empty() ? 0 : 1); next != waiting.end();) {
        if (!visit(*next)) {
          ++next;
          continue;
        }
        waiting.erase(next);
        next = waiting.begin();
      }
    }
    Grouping grouping;
    for (GroupId id = 0; decisions_ && id < std::ssize(groups_); ++id) add_reasons(id, grouping);
    grouping.groups = in_running_order();
    return grouping;
  }

 private:
  [[nodiscard]] bool is_unfused(int stage) const {
    return unfused_[flow_.tensors[flow_.stages[stage].buffer].node];
  }

  /// Merges group `id` with its neighbours. Returns false if a producer is yet to be visited.
  bool visit(GroupId id) {
    const auto set_owner = [&](GroupId owner) {
      for (const GroupedStage& member : groups_[id]) owner_[member.stage] = owner;
    };
    set_owner(id);
    if (producers(id).contains(-1)) {
      set_owner(-1);
      return false;
    }
    if (is_unfused(id)) return true;
    cycles_[id] = cycles(groups_[id]);
    while (merge_best(id)) {
    }
    return true;
  }

  void gather_products() {
    std::map<int, GroupId> gathered;
    for (int stage = 0; stage < std::ssize(groups_); ++stage) {
      if (groups_[stage].size() != 1) continue;
      auto found = gather_back_to_back(flow_, uses_, stage, target_);
      if (const auto* refusal = std::get_if<Refusal>(&found);
          refusal && decisions_ && !refusal->reason.empty()) {
        *decisions_ += fmt::format("{{%{}}} stays apart from the products before it: {}\n",
                                   flow_.tensors[flow_.stages[stage].buffer].node, refusal->reason);
      }
      auto* group = std::get_if<Group>(&found);
      if (!group ||
          std::ranges::any_of(*group,
                              [&](auto& m) {
                                return groups_[m.stage].size() != 1 || is_unfused(m.stage) ||
                                       flow_.epochs[m.stage] != flow_.epochs[stage];
                              }) ||
          feeds_itself(*group, gathered))
        continue;
      const GroupId id = group->back().stage;
      for (const GroupedStage& member : *group) {
        groups_[member.stage].clear();
        gathered.emplace(member.stage, id);
      }
      groups_[id] = std::move(*group);
    }
  }

  /// Whether `group` feeds itself by way of other stages. `gathered` gives the group of each stage
  /// that is in one already.
  [[nodiscard]] bool feeds_itself(const Group& group,
                                  const std::map<int, GroupId>& gathered) const {
    const int last = std::max(group.back().stage, gathered.empty() ? 0 : gathered.rbegin()->first);
    std::set<GroupId> seen;
    for (std::vector pending = {&group}; !pending.empty();) {
      const Group* current = pending.back();
      pending.pop_back();
      for (const GroupedStage& member : *current) {
        for (const int reader : uses_.readers[member.store.buffer]) {
          if (reader > last) break;
          if (std::ranges::count(group, reader, &GroupedStage::stage) > 0) {
            if (current != &group) return true;
            continue;
          }
          const GroupId next = gathered.contains(reader) ? gathered.at(reader) : reader;
          if (seen.insert(next).second) pending.push_back(&groups_[next]);
        }
      }
    }
    return false;
  }

  /// Joins each product that is only the fallback of a select with that select, whatever else the
  /// select might gain by. In one kernel, the product is skipped wherever it is not chosen.
  void gather_fallbacks() {
    for (int stage = 0; stage < std::ssize(groups_) && !target_.is_gpu(); ++stage) {
      const Expr& value = flow_.stages[stage].value;
      if (groups_[stage].size() != 1 || !value.is(Op::Select) || value[2]->kind != ExprKind::Load)
        continue;
      const int product = uses_.producer[value[2]->number];
      if (product < 0 || !flow_.stages[product].is_contraction() || groups_[product].size() != 1 ||
          uses_.readers[value[2]->number].size() != 1 ||
          flow_.epochs[product] != flow_.epochs[stage])
        continue;
      if (auto merged = merge(groups_[product], groups_[stage], target_);
          auto* group = std::get_if<Group>(&merged)) {
        groups_[stage] = std::move(*group);
        groups_[product].clear();
      }
    }
  }

  /// Joins each product of blocks with the sum over those blocks, so that no block's sums are
  /// stored.
  void gather_blocks() {
    for (int stage = 0; stage < std::ssize(groups_); ++stage) {
      const Stage& product = flow_.stages[stage];
      const std::set<int>& readers = uses_.readers[product.buffer];
      if (groups_[stage].size() != 1 || readers.size() != 1 ||
          groups_[*readers.begin()].size() != 1 ||
          flow_.epochs[stage] != flow_.epochs[*readers.begin()] ||
          flow_.tensors[product.buffer].kind == Slot::Kind::Output)
        continue;
      if (auto group = find_product_of_blocks(flow_, stage, *readers.begin(), target_)) {
        groups_[*readers.begin()] = *std::move(group);
        groups_[stage].clear();
      }
    }
  }

  bool merge_best(GroupId id) {
    poll_interruption();
    Group best;
    GroupId partner = -1;
    double most = 0;
    double best_cycles = 0;
    for (const GroupId other : neighbours(id)) {
      auto merged = try_merge(other, id);
      if (const auto* refusal = std::get_if<Refusal>(&merged)) {
        note(other, id, refusal->reason);
        continue;
      }
      const double apart = cycles_[id] + cycles_[other];
      const double together = cycles(std::get<Group>(merged));
      double gain = apart - together;
      note(other, id,
           fmt::format("{} {:.3g} cycles", gain > 0 ? "saves" : "loses", std::abs(gain)));
      if (overrule_ && std::abs(gain) < kCloseCall * apart &&
          overrule_(tuning_key_of(std::get<Group>(merged), groups_[id]))) {
        note(other, id, "overruled by a tuning record");
        gain = -gain;
      }
      if (gain <= most) continue;
      best = std::get<Group>(std::move(merged));
      partner = other;
      most = gain;
      best_cycles = together;
    }
    if (partner < 0) return false;
    note(partner, id, "merged");
    groups_[partner] = Group();
    groups_[id] = std::move(best);
    cycles_[id] = best_cycles;
    for (const GroupedStage& member : groups_[id]) owner_[member.stage] = id;
    return true;
  }

  /// Records why group `id` is apart from each of its producers. The merges are tried again,
  /// because the search judged them before the groups were final.
  void add_reasons(GroupId id, Grouping& grouping) const {
    std::map<GroupId, std::string> by_producer;
    for (const GroupId other : producers(id)) by_producer[other] = why_apart(other, id);
    for (const GroupedStage& member : groups_[id]) {
      for (const Access& read : member.reads) {
        const int stage = uses_.producer[read.buffer];
        if (stage >= 0 && owner_[stage] != id)
          grouping.reasons[{groups_[id].back().stage, read.buffer}] = by_producer[owner_[stage]];
      }
    }
  }

  [[nodiscard]] std::string why_apart(GroupId a, GroupId b) const {
    const auto merged = try_merge(a, b);
    if (const auto* refusal = std::get_if<Refusal>(&merged)) return refusal->reason;
    const double ratio = cycles(std::get<Group>(merged)) / (cycles_[a] + cycles_[b]);
    if (ratio >= 1.01)
      return fmt::format("by the cost model, one kernel would take {:.2f} times as long", ratio);
    if (!(ratio < 0.99)) return "by the cost model, one kernel would save nothing";
    return "the merge is a close call that tuning decided, or the search did not reach it";
  }

  [[nodiscard]] std::variant<Group, Refusal> try_merge(GroupId a, GroupId b) const {
    if (is_unfused(a) || is_unfused(b))
      return Refusal{"the model has so much code that this part of it runs op by op"};
    if (flow_.epochs[a] != flow_.epochs[b])
      return Refusal{"a size or a condition is read from a tensor between them"};
    const Detour detour = std::max(find_detour(a, b), find_detour(b, a));
    if (detour == Detour::Found) return Refusal{"another kernel has to run between them"};
    auto merged = merge(groups_[a], groups_[b], target_);
    if (detour == Detour::Unknown && std::holds_alternative<Group>(merged))
      return Refusal{"too many kernels might have to run between them"};
    return merged;
  }

  /// The groups visited so far that feed group `id`, are fed by it, or read a tensor that it reads.
  [[nodiscard]] std::set<GroupId> neighbours(GroupId id) const {
    std::set<GroupId> found = consumers(id);
    found.merge(producers(id));
    for (const GroupedStage& member : groups_[id]) {
      for (const Access& read : member.reads) {
        const std::set<int>& readers = uses_.readers[read.buffer];
        auto sibling = readers.lower_bound(id);
        for (int n = 0; n < kMostSiblings && sibling != readers.begin(); ++n) {
          if (const GroupId other = owner_[*--sibling]; other >= 0) found.insert(other);
        }
      }
    }
    found.erase(id);
    return found;
  }

  [[nodiscard]] std::set<GroupId> producers(GroupId id) const {
    std::set<GroupId> found;
    for (const GroupedStage& member : groups_[id]) {
      for (const Access& read : member.reads) {
        if (uses_.producer[read.buffer] >= 0) found.insert(owner_[uses_.producer[read.buffer]]);
      }
    }
    found.erase(id);
    return found;
  }

  /// Calls `visit` with the group of each visited reader of group `id`. Stops, and returns false,
  /// as soon as `visit` returns false.
  template <typename Visit>
  bool visit_consumers(GroupId id, const Visit& visit) const {
    for (const GroupedStage& member : groups_[id]) {
      for (const int reader : uses_.readers[member.store.buffer]) {
        if (reader > taken_) break;
        if (owner_[reader] >= 0 && owner_[reader] != id && !visit(owner_[reader])) return false;
      }
    }
    return true;
  }

  [[nodiscard]] std::set<GroupId> consumers(GroupId id) const {
    std::set<GroupId> found;
    visit_consumers(id, [&](GroupId next) {
      found.insert(next);
      return true;
    });
    return found;
  }

  enum class Detour : uint8_t { None, Unknown, Found };

  /// Whether `from` feeds `to` by way of a third group.
  [[nodiscard]] Detour find_detour(GroupId from, GroupId to) const {
    // There is no detour if `to` has no other producer, or if `to` feeds `from`. These shortcuts
    // avoid walking every branch of a wide fan-out, and walking a long chain to its end.
    if (const auto feeders = producers(to); feeders.size() == feeders.count(from))
      return Detour::None;
    if (producers(from).contains(to)) return Detour::None;
    std::unordered_set<GroupId> seen;
    int steps = 0;
    for (std::vector pending = {from}; !pending.empty();) {
      const GroupId current = pending.back();
      pending.pop_back();
      const bool goes_on = visit_consumers(current, [&](GroupId next) {
        if (next != to && seen.insert(next).second) pending.push_back(next);
        return ++steps < kLongestSearch && (next != to || current == from);
      });
      if (!goes_on) return steps < kLongestSearch ? Detour::Found : Detour::Unknown;
    }
    return Detour::None;
  }

  [[nodiscard]] double cycles(const Group& group) const {
    const auto is_stored = [&](const GroupedStage& member) {
      const TensorId result = member.store.buffer;
      return flow_.tensors[result].kind == Slot::Kind::Output ||
             std::ranges::any_of(uses_.readers[result], [&](int reader) {
               return std::ranges::count(group, reader, &GroupedStage::stage) == 0;
             });
    };
    // Nested stages take about the same time with or without an epilogue. Counting them as 0 makes
    // every legal merge with them a gain.
    return has_nested_stages(group) ? 0 : estimate_cycles(group, is_stored, target_);
  }

  /// The tensor whose memory the result of `member` could take, or -1: the source of the copy that
  /// a scatter changes, or the input that an output updates.
  [[nodiscard]] TensorId replaced_by(const GroupedStage& member) const {
    const TensorId result = member.store.buffer;
    if (flow_.avoidable_copies.contains(result) && !member.reads.empty())
      return member.reads[0].buffer;
    return flow_.tensors[place_of(flow_.tensors, result).first].updates;
  }

  /// Whether group `id` could work in place, if other groups that are yet to run went first.
  [[nodiscard]] bool had_better_wait(GroupId id) const {
    return std::ranges::any_of(groups_[id], [&](const GroupedStage& member) {
      const TensorId old = replaced_by(member);
      return old >= 0 && std::ranges::any_of(uses_.readers[old], [&](int reader) {
               return owner_[reader] != id && !groups_[owner_[reader]].empty();
             });
    });
  }

  /// The first of the groups that are `ready`, or a later one if the first had better wait.
  [[nodiscard]] GroupId next_to_run(const std::set<GroupId>& ready) const {
    const GroupId first = *ready.begin();
    for (const GroupId id : ready) {
      const TensorId result = groups_[id][0].store.buffer;
      if (flow_.epochs[id] != flow_.epochs[first] || flow_.definers.contains(result)) break;
      if (!had_better_wait(id)) return id;
    }
    return first;
  }

  std::vector<Group> in_running_order() {
    std::vector<size_t> waiting(groups_.size());
    std::set<GroupId> ready;
    for (GroupId id = 0; id < std::ssize(groups_); ++id) {
      waiting[id] = producers(id).size();
      if (!groups_[id].empty() && waiting[id] == 0) ready.insert(id);
    }
    std::vector<Group> order;
    while (!ready.empty()) {
      const GroupId id = ready.extract(next_to_run(ready)).value();
      for (const GroupId next : consumers(id)) {
        if (--waiting[next] == 0) ready.insert(next);
      }
      order.push_back(std::exchange(groups_[id], {}));
    }
    return order;
  }

  void note(GroupId a, GroupId b, std::string_view verdict) const {
    if (!decisions_) return;
    const auto results = [&](GroupId id) {
      std::string text;
      for (const GroupedStage& member : groups_[id]) {
        text +=
            fmt::format("{}%{}", text.empty() ? "" : " ", flow_.tensors[member.store.buffer].node);
      }
      return text;
    };
    *decisions_ += fmt::format("{{{}}} with {{{}}}: {}\n", results(a), results(b), verdict);
  }

  const Dataflow& flow_;
  const std::vector<bool>& unfused_;
  const Target& target_;
  std::string* decisions_;
  const Overrule& overrule_;
  /// Empty where a stage is dead, or has moved to another group.
  std::vector<Group> groups_;
  /// The estimated cycles of each group that the search has visited.
  std::vector<double> cycles_;
  /// The search has visited the groups up to this one.
  GroupId taken_ = -1;
  /// For each stage, its group, or -1 until the search has visited it.
  std::vector<GroupId> owner_;
  Uses uses_;
};

}  // namespace

Grouping group_stages(const Dataflow& flow, const std::vector<bool>& unfused, const Target& target,
                      std::string* decisions, const Overrule& overrule) {
  return Grouper(flow, unfused, target, decisions, overrule).run();
}

}  // namespace braze
