#include "fusion/uses.h"

#include "ir/interruption.h"

namespace braze {

Uses find_uses(const Dataflow& flow) {
  Uses uses{std::vector(flow.tensors.size(), -1), std::vector<std::set<int>>(flow.tensors.size())};
  for (int stage = static_cast<int>(flow.stages.size()) - 1; stage >= 0; --stage) {
    poll_interruption();
    const TensorId result = flow.stages[stage].buffer;
    if (uses.readers[result].empty() && flow.tensors[result].kind != Slot::Kind::Output &&
        !flow.definers.contains(result))
      continue;
    uses.producer[result] = stage;
    for (const TensorId operand : operands_of(flow, stage)) uses.readers[operand].insert(stage);
  }
  return uses;
}

std::vector<TensorId> operands_of(const Dataflow& flow, int stage) {
  const Stage& source = flow.stages[stage];
  const auto awaited = flow.awaited.find(source.buffer);
  std::vector<TensorId> operands;
  if (awaited != flow.awaited.end()) operands = awaited->second;
  for (const Expr& read : loads_of(source.value))
    operands.push_back(static_cast<TensorId>(read->number));
  return operands;
}

}  // namespace braze
