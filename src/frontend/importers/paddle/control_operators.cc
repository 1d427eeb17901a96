// Branches, loops, and lists of tensors.

#include "frontend/importers/paddle/operators.h"
#include "frontend/ops/control_flow.h"

namespace braze::paddle {
namespace {

Values branch(Call& call) {
  const auto& blocks = call.operation().blocks;
  if (blocks.size() != 2) refuse("it needs two branches, not {}", blocks.size());
  return cond(
      call.input(0), [&] { return call.scope().build_block(blocks[0]); },
      [&] { return call.scope().build_block(blocks[1]); });
}

/// The first operand, and the first value that the body yields, say whether to take a step.
Values repeat(Call& call) {
  const Operation& operation = call.operation();
  if (operation.blocks.size() != 1) refuse("it needs one body, not {}", operation.blocks.size());
  const Index starts = truth_of(call.input(0));
  Values initial;
  for (int i = 1; i < std::ssize(operation.operands); ++i) initial.push_back(call.input(i));
  return loop(call.builder(), {.starts = starts}, initial,
              [&](const Index&, const Values& carried) {
                const Values yielded =
                    call.scope().build_block(operation.blocks[0], operation.parameters, carried);
                if (yielded.empty()) refuse("its body yields no condition");
                return Iteration{{yielded.begin() + 1, yielded.end()}, {}, truth_of(yielded[0])};
              });
}

Value list_element(Call& call) {
  const Values list = call.list(0);
  const int64_t index = call.integer("index");
  if (index < 0 || index >= std::ssize(list))
    refuse("a list of {} has no element {}", list.size(), index);
  return list[index];
}

constexpr Operator kControlOperators[] = {{"if", branch}, {"while", repeat}};

constexpr Operator kListOperators[] = {
    {"slice", list_element},
    {"split", [](Call& call) { return call.list(0); }},
};

}  // namespace

std::span<const Operator> control_operators() { return kControlOperators; }
std::span<const Operator> list_operators() { return kListOperators; }

}  // namespace braze::paddle
