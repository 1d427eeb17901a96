#include "fusion/attention.h"

#include <algorithm>

#include "fusion/attention_form.h"
#include "ir/kernel/attention.h"

namespace braze {
namespace {

constexpr size_t kMostStages = 16;
/// On a GPU, the most bytes in one query and its result. A block holds many of each on chip.
constexpr int64_t kMostHeadBytes = 1024;

/// Finds the stages between two products.
class AttentionFinder {
 public:
  AttentionFinder(const Dataflow& flow, const Uses& uses, int last)
      : flow_(flow), uses_(uses), last_(last) {}

  /// The stage of the product whose scores feed the second product, or -1 if there is none.
  int first_product() {
    const Stage& second = flow_.stages[last_];
    if (!second.is_contraction()) return -1;
    const std::vector<Expr> left = loads_of(second.value[0]);
    if (left.size() != 1) return -1;
    scores_ = elements(static_cast<TensorId>(left[0]->number));
    return find_first(uses_.producer[left[0]->number], 0);
  }

  /// The attention's stages, from the product `first` on. Empty if they are too many, or if the
  /// scores are needed elsewhere.
  [[nodiscard]] std::set<int> stages_from(int first) const {
    // Take in every reader of a full matrix of scores. A smaller result, such as a row's maximum,
    // brings in only its readers up to the second product.
    std::set<int> members = {first};
    for (auto member = members.begin(); member != members.end(); ++member) {
      const TensorId result = flow_.stages[*member].buffer;
      if (*member == last_) continue;
      const bool is_whole =
          elements(result) == scores_ && (*member == first || !flow_.stages[*member].combiner);
      if (members.size() > kMostStages ||
          (is_whole && flow_.tensors[result].kind == Slot::Kind::Output))
        return {};
      for (const int reader : uses_.readers[result]) {
        if (is_whole || reader <= last_) members.insert(reader);
      }
    }
    return members.contains(last_) && is_read_only_after(members) ? members : std::set<int>();
  }

 private:
  [[nodiscard]] Index elements(TensorId tensor) const {
    return product(flow_.tensors[tensor].shape);
  }

  /// The product that `stage` comes from, by way of tensors as large as the scores.
  [[nodiscard]] int find_first(int stage, int depth) const {
    constexpr int kMostDepth = 5;
    if (stage < 0 || depth > kMostDepth || elements(flow_.stages[stage].buffer) != scores_)
      return -1;
    if (flow_.stages[stage].is_contraction()) return stage;
    int first = -1;
    for (const Expr& read : loads_of(flow_.stages[stage].value))
      first = std::max(first, find_first(uses_.producer[read->number], depth + 1));
    return first;
  }

  [[nodiscard]] bool is_read_only_after(const std::set<int>& members) const {
    return std::ranges::all_of(members, [&](int member) {
      return std::ranges::all_of(uses_.readers[flow_.stages[member].buffer], [&](int reader) {
        return members.contains(reader) || reader > *members.rbegin();
      });
    });
  }

  const Dataflow& flow_;
  const Uses& uses_;
  int last_;
  Index scores_;
};

bool suits_a_gpu(const Draft& draft) {
  const Axes outer = common_axes(draft);
  const Axes& depth = draft[kProduct].reduced;
  Axes width = draft[kMix].axes;
  std::erase_if(width, [&](const Index& axis) { return contains(outer, axis); });
  const auto query = find_query_axis(draft, outer);
  if (!query || depth.size() != 1 || width.size() != 1) return false;
  const auto reads = [](const Expr& operand, const Index& across, const Index& along) {
    return mentions(operand, across) && mentions(operand, along);
  };
  const Index& key = draft[kPeak].reduced[0];
  const Index bytes =
      (extent_of(depth[0]) + extent_of(width[0])) *
      std::max(size_of(draft[kProduct].value->dtype), size_of(draft[kMix].value->dtype));
  return bytes.constant() && prove_at_most(bytes, kMostHeadBytes) &&
         reads(draft[kProduct].value[0], *query, depth[0]) &&
         reads(draft[kProduct].value[1], key, depth[0]) &&
         reads(draft[kMix].value[1], key, width[0]);
}

}  // namespace

std::variant<Group, Refusal> find_attention(const Dataflow& flow, const Uses& uses, int last,
                                            const Target& target) {
  AttentionFinder search(flow, uses, last);
  const int first = search.first_product();
  if (first < 0) return Refusal{};
  const std::set<int> stages = search.stages_from(first);
  if (stages.empty())
    return Refusal{"what lies between the products is needed elsewhere, or is long"};
  auto group = group_together(flow, {stages.begin(), stages.end()}, false);
  if (!group) return Refusal{"a result is read at other points than its own"};
  for (GroupedStage& member : *group) {
    member.is_nested = member.stage != last;
    member.matmul_dtype.reset();
  }
  const auto is_stored = [&](TensorId tensor) {
    return flow.tensors[tensor].kind == Slot::Kind::Output ||
           !std::ranges::includes(stages, uses.readers[tensor]);
  };
  const auto draft = in_attention_form(draft_of(flow, *group, is_stored), target);
  if (!draft) return Refusal{"what lies between the products is not a softmax"};
  if (target.is_gpu() && !suits_a_gpu(*draft))
    return Refusal{"a block needs several queries, and a head of a fixed size that fits on chip"};
  return *std::move(group);
}

}  // namespace braze
