#include "fusion/middle.h"

#include <algorithm>

namespace braze {
namespace {

/// These bound the searches.
constexpr int kMostDepth = 6;
constexpr size_t kMostStages = 48;

}  // namespace

Index MiddleFinder::elements_of(TensorId tensor) const {
  return product(flow_.tensors[tensor].shape);
}

bool MiddleFinder::is_map(int stage, const Index& elements) const {
  const Stage& source = flow_.stages[stage];
  return !source.combiner && !source.has_own_order() && !flow_.awaited.contains(source.buffer) &&
         elements_of(source.buffer) == elements;
}

/// Whether `stage` is an opener or a map that depends on one. If so, adds it to `middle`.
bool MiddleFinder::trace(int stage, int depth, Middle& middle) const {
  if (stage < 0 || depth > kMostDepth || elements_of(flow_.stages[stage].buffer) != middle.elements)
    return false;
  bool belongs = middle.stages.contains(stage);
  if (flow_.stages[stage].is_contraction()) {
    middle.openers.insert(stage);
    belongs = true;
  } else if (!belongs && is_map(stage, middle.elements)) {
    const std::vector<TensorId> operands = operands_of(flow_, stage);
    for (const TensorId operand : std::set(operands.begin(), operands.end()))
      belongs |= trace(uses_.producer[operand], depth + 1, middle);
  }
  if (belongs) middle.stages.insert(stage);
  return belongs;
}

std::optional<Middle> MiddleFinder::middle_of(int closer, int side) const {
  const Stage& stage = flow_.stages[closer];
  if (!stage.is_contraction() || !stage.value.is(Op::Mul)) return std::nullopt;
  for (const Expr& read : loads_of(stage.value[side])) {
    Middle middle{elements_of(static_cast<TensorId>(read->number)), {}, {}};
    if (!trace(uses_.producer[read->number], 0, middle)) continue;
    for (const Expr& other : loads_of(stage.value[side]))
      trace(uses_.producer[other->number], 0, middle);
    return middle;
  }
  return std::nullopt;
}

void MiddleFinder::extend(Middle& middle, int closer) const {
  for (const int side : {0, 1}) {
    const auto more = middle_of(closer, side);
    if (!more || std::ranges::find_first_of(more->stages, middle.stages) == more->stages.end())
      continue;
    middle.openers.insert(more->openers.begin(), more->openers.end());
    middle.stages.insert(more->stages.begin(), more->stages.end());
  }
}

Readers MiddleFinder::readers_of(const Middle& middle) const {
  Readers found{middle.stages, {}, {}};
  // A set's iterator goes on to the later stages that are added meanwhile.
  for (const int stage : found.maps) {
    for (const int reader : uses_.readers[flow_.stages[stage].buffer]) {
      const bool goes_on = is_map(reader, middle.elements) && found.maps.size() < kMostStages;
      if (found.maps.contains(reader)) continue;
      (goes_on                                 ? found.maps
       : flow_.stages[reader].is_contraction() ? found.closers
                                               : found.others)
          .insert(reader);
    }
  }
  return found;
}

Stages MiddleFinder::between(const Stages& openers, const Stages& closers) const {
  Stages reached = openers;
  for (const int stage : reached) {
    if (reached.size() > kMostStages) return {};
    if (closers.contains(stage)) continue;
    const std::set<int>& readers = uses_.readers[flow_.stages[stage].buffer];
    reached.insert(readers.begin(), readers.upper_bound(*closers.rbegin()));
  }
  Stages on_a_path = closers;
  for (auto stage = reached.rbegin(); stage != reached.rend(); ++stage) {
    if (std::ranges::any_of(uses_.readers[flow_.stages[*stage].buffer],
                            [&](int reader) { return on_a_path.contains(reader); }))
      on_a_path.insert(*stage);
  }
  return on_a_path;
}

Stages MiddleFinder::generators_for(const Stages& stages, const Index& elements,
                                    const Stages& readers) const {
  Stages generators;
  const auto is_scalar = [&](TensorId tensor) { return elements_of(tensor) == 1; };
  for (const int stage : stages) {
    for (const TensorId tensor : operands_of(flow_, stage)) {
      const int producer = uses_.producer[tensor];
      if (producer >= 0 && flow_.tensors[tensor].kind == Slot::Kind::Temporary &&
          is_map(producer, elements) && std::ranges::includes(readers, uses_.readers[tensor]) &&
          std::ranges::all_of(operands_of(flow_, producer), is_scalar))
        generators.insert(producer);
    }
  }
  return generators;
}

}  // namespace braze
