// Branches, and lists of tensors.

#include "frontend/importers/paddle/operators.h"
#include "frontend/ops/control_flow.h"

namespace braze::paddle {
namespace {

Values branch(Call& call) {
  const auto& blocks = call.operation().blocks;
  if (blocks.size() != 2) refuse("it needs two branches, not {}", blocks.size());
  return choose(
      call.input(0), [&] { return call.scope().build_branch(blocks[0]); },
      [&] { return call.scope().build_branch(blocks[1]); });
}

Value list_element(Call& call) {
  const Values list = call.list(0);
  const int64_t index = call.integer("index");
  if (index < 0 || index >= std::ssize(list))
    refuse("a list of {} has no element {}", list.size(), index);
  return list[index];
}

constexpr Operator kControlOperators[] = {{"if", branch}};

constexpr Operator kListOperators[] = {
    {"slice", list_element},
    {"split", [](Call& call) { return call.list(0); }},
};

}  // namespace

std::span<const Operator> control_operators() { return kControlOperators; }
std::span<const Operator> list_operators() { return kListOperators; }

}  // namespace braze::paddle
