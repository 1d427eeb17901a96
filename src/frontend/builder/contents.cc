#include "frontend/builder/contents.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "ir/dtype.h"
#include "ir/interpreter/interpreter.h"

namespace braze {
namespace {

/// The most elements that fold during building: enough for any shape, or list of pads or axes.
constexpr int64_t kSmall = 64;

using Contents = std::vector<Index>;

std::optional<std::vector<int64_t>> fixed(std::span<const Index> list) {
  std::vector<int64_t> numbers;
  for (const Index& e : list) {
    const auto number = e.constant();
    if (!number) return std::nullopt;
    numbers.push_back(*number);
  }
  return numbers;
}

/// 1 if `e` is positive, and otherwise 0.
Index is_positive(const Index& e) { return min(max(e, 0), 1); }

Index is_nonzero(const Index& e) { return is_positive(e) + is_positive(-e); }

/// C's `a / b`. Gives nothing if `b` may be 0, so that the run reports the fault; unless `b`
/// cancels, as in `batch*seq / batch`.
std::optional<Index> truncated_quotient(const Index& a, const Index& b) {
  if (!prove_nonnegative(b)) return std::nullopt;
  if (auto exact = divide_exactly(a, b)) return exact;
  if (!prove_at_most(1, b)) return std::nullopt;
  return max(a, 0) / b - max(-a, 0) / b;
}

std::optional<Index> combine(const Node& node, Op op, const Contents& x) {
  const bool logical = node.dtype == DType::Bool;
  switch (op) {
    case Op::Neg:
      return -x[0];
    case Op::Abs:
      return max(x[0], -x[0]);
    case Op::Cast:
      return logical ? is_nonzero(x[0]) : x[0];
    case Op::Add:
      return x[0] + x[1];
    case Op::Sub:
      return x[0] - x[1];
    case Op::Mul:
      return x[0] * x[1];
    case Op::Div:
      return truncated_quotient(x[0], x[1]);
    case Op::Rem: {
      const auto quotient = truncated_quotient(x[0], x[1]);
      if (!quotient) return std::nullopt;
      return prove_nonnegative(x[0]) ? x[0] % x[1] : x[0] - *quotient * x[1];
    }
    case Op::Min:
      return min(x[0], x[1]);
    case Op::Max:
      return max(x[0], x[1]);
    case Op::Not:
      return logical ? std::optional(1 - x[0]) : std::nullopt;
    case Op::And:
      return logical ? std::optional(min(x[0], x[1])) : std::nullopt;
    case Op::Or:
      return logical ? std::optional(max(x[0], x[1])) : std::nullopt;
    case Op::Xor:
      return logical ? std::optional(is_nonzero(x[0] - x[1])) : std::nullopt;
    case Op::Eq:
      return 1 - is_nonzero(x[0] - x[1]);
    case Op::Lt:
      return is_positive(x[1] - x[0]);
    case Op::Le:
      return 1 - is_positive(x[0] - x[1]);
    case Op::Select:
      return x[0] * x[1] + (1 - x[0]) * x[2];
    case Op::Floor:
    case Op::Ceil:
    case Op::Round:
    case Op::Sqrt:
    BRAZE_CASES(BRAZE_TRANSCENDENTAL_OPS)
    case Op::Bitcast:
    case Op::Pow:
    case Op::Shl:
    case Op::Shr:
    case Op::Random:
    case Op::Fma:
    BRAZE_CASES(BRAZE_STRUCTURAL_OPS)
      break;
  }
  return std::nullopt;
}

std::optional<Contents> fold_elementwise(const Node& node, const std::vector<Contents>& operands) {
  Contents result;
  for (size_t i = 0; i < operands[0].size(); ++i) {
    Contents elements;
    for (const Contents& operand : operands) elements.push_back(operand[i]);
    const auto value = combine(node, node.op, elements);
    if (!value) return std::nullopt;
    result.push_back(*value);
  }
  return result;
}

/// Folds only a reduction to one element, such as the product of a shape.
std::optional<Contents> fold_reduction(const Node& node, const Contents& operand) {
  if (product(node.shape) != 1 || operand.empty()) return std::nullopt;
  std::optional<Index> total = operand[0];
  for (size_t i = 1; total && i < operand.size(); ++i) {
    total = combine(node, node.combiner, {*total, operand[i]});
  }
  return total ? std::optional(Contents{*total}) : std::nullopt;
}

/// Folds a view, a concat or a gather. The interpreter cannot hold symbols, so it runs the op on
/// the elements' positions, which then select the symbolic elements.
std::optional<Contents> fold_movement(const Graph& graph, Node node,
                                      const std::vector<Contents>& operands) {
  if (!fixed(node.indices)) return std::nullopt;
  Contents pool;
  std::vector<Tensor> positions;
  for (size_t i = 0; i < operands.size(); ++i) {
    const Node& operand = graph[node.operands[i]];
    if (node.op == Op::Gather && i > 0) {
      if (operand.op != Op::Constant) return std::nullopt;
      positions.push_back(operand.tensor);
      continue;
    }
    const Tensor& tensor = positions.emplace_back(DType::I64, fixed(operand.shape).value());
    const auto elements = tensor.elements<int64_t>();
    std::iota(elements.begin(), elements.end(), std::ssize(pool));
    pool.insert(pool.end(), operands[i].begin(), operands[i].end());
  }
  node.dtype = DType::I64;
  const Tensor moved = evaluate_node(node, positions);
  Contents result;
  for (const int64_t position : moved.elements<int64_t>()) result.push_back(pool[position]);
  return result;
}

std::optional<Contents> fold_contents(const Graph& graph, const Node& node) {
  if (node.op == Op::Sizes) return node.indices;
  if (!has_foldable_contents(node)) return std::nullopt;
  std::vector<Contents> operands;
  for (const NodeId id : node.operands) {
    auto contents = contents_of(graph[id]);
    if (!contents) return std::nullopt;
    operands.push_back(std::move(*contents));
  }
  return contents_from(graph, node, operands);
}

Node constant_like(const Node& node, Tensor tensor) {
  return {.op = Op::Constant,
          .dtype = node.dtype,
          .shape = node.shape,
          .tensor = std::move(tensor),
          .origin = node.origin};
}

}  // namespace

bool is_small(const Node& node) {
  return fixed(node.shape) && prove_at_most(product(node.shape), kSmall);
}

bool has_foldable_contents(const Node& node) {
  // Narrower types could wrap. A size is taken to fit any signed type of 32 bits or more.
  const bool exact =
      node.dtype == DType::I64 || node.dtype == DType::I32 || node.dtype == DType::Bool;
  return exact && !node.operands.empty() && is_small(node) &&
         (node.op == Op::Reduce || !is_always_a_stage(node.op));
}

std::optional<Contents> contents_from(const Graph& graph, const Node& node,
                                      const std::vector<Contents>& operands) {
  try {
    if (is_elementwise(node.op)) return fold_elementwise(node, operands);
    if (node.op == Op::Reduce) return fold_reduction(node, operands[0]);
    return fold_movement(graph, node, operands);
  } catch (const Error&) {
    return std::nullopt;  // The run reports an overflow or a bad index.
  }
}

std::optional<Contents> contents_of(const Node& node) {
  if (node.op == Op::Sizes) return node.indices;
  if (node.op != Op::Constant || is_float(node.dtype) || !is_small(node)) return std::nullopt;
  Contents contents;
  for (int64_t i = 0; i < node.tensor.size(); ++i) {
    const int64_t value = node.tensor.integer(i);
    if (node.dtype == DType::U64 && value < 0) return std::nullopt;
    contents.emplace_back(value);
  }
  return contents;
}

std::optional<Node> fold_node(const Graph& graph, const Node& node) {
  if (node.op == Op::Input || node.op == Op::Constant || is_host(node.op) || !fixed(node.shape) ||
      !fixed(node.indices)) {
    return std::nullopt;
  }
  std::vector<Tensor> operands;
  for (const NodeId id : node.operands) {
    if (graph[id].op != Op::Constant) return std::nullopt;
    operands.push_back(graph[id].tensor);
  }
  try {
    return constant_like(node, evaluate_node(node, operands));
  } catch (const Error&) {
    return std::nullopt;  // The run reports the fault, if it ever needs the value.
  }
}

Node fold_small(const Graph& graph, Node node) {
  if (!is_small(node)) return node;
  if (auto constant = fold_node(graph, node)) return *constant;
  auto contents = fold_contents(graph, node);
  if (!contents) return node;
  Node sizes{.op = Op::Sizes,
             .dtype = node.dtype,
             .shape = node.shape,
             .indices = std::move(*contents),
             .origin = node.origin};
  return fold_node(graph, sizes).value_or(sizes);
}

NodeId append_value(Graph& values, const Graph& graph, NodeId id) {
  std::vector<NodeId> views;
  for (; graph[id].op != Op::Constant; id = graph[id].operands[0]) views.push_back(id);
  NodeId value = append(values, graph[id]);
  for (const NodeId view : std::views::reverse(views)) {
    Node node = graph[view];
    node.operands = {value};
    value = append(values, fold_node(values, node).value_or(node));
  }
  return value;
}

bool is_fixed_constant(const Graph& graph, NodeId id) {
  const auto are_fixed = [](const std::vector<Index>& list) {
    return std::ranges::all_of(list, [](const Index& e) { return e.constant().has_value(); });
  };
  while (is_view(graph[id].op) && are_fixed(graph[id].shape) && are_fixed(graph[id].indices))
    id = graph[id].operands[0];
  return graph[id].op == Op::Constant;
}

Tensor constant_value(const Graph& graph, NodeId id) {
  Graph values;
  return values[append_value(values, graph, id)].tensor;
}

}  // namespace braze
