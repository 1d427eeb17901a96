#include "frontend/importers/onnx/operators.h"
#include "frontend/ops/control_flow.h"

namespace braze::onnx {
namespace {

std::vector<Value> branch(Call& call) {
  // Mark both attributes as read, since a branch that cannot run is never built.
  call.ignore("then_branch");
  call.ignore("else_branch");
  return choose(
      call.input(0), [&] { return call.subgraph("then_branch"); },
      [&] { return call.subgraph("else_branch"); });
}

constexpr Operator kOperators[] = {{"If", branch}};

}  // namespace

std::span<const Operator> control_operators() { return kOperators; }

}  // namespace braze::onnx
