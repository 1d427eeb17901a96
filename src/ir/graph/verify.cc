// Checks that each node has the operands, dtype, shape and attributes that its op needs.

#include <algorithm>
#include <numeric>

#include "ir/diagnostics.h"
#include "ir/dtype.h"
#include "ir/graph/node_rules.h"
#include "ir/graph/regions.h"
#include "ir/graph/symbols.h"

namespace braze {
namespace {

void expect(bool holds, const char* otherwise) {
  if (!holds) throw Error(otherwise);
}

bool are_axes_of(std::span<const int> axes, const Shape& shape) {
  return std::ranges::all_of(axes, [&](int axis) { return axis >= 0 && axis < std::ssize(shape); });
}

void check_one_axis(const Node& node) {
  expect(node.axes.size() == 1 && are_axes_of(node.axes, node.shape), "it needs one of its axes");
}

void check_combiner(const Node& node) {
  const Op op = node.combiner;
  expect(op == Op::Add || op == Op::Mul || op == Op::Min || op == Op::Max,
         "it combines only by add, mul, min or max");
  expect(accepts(op, node.dtype), "its combiner does not take this dtype");
}

void check_source(const Node& node) {
  if (node.op == Op::Constant) {
    expect(node.dtype == node.tensor.dtype() &&
               std::ranges::equal(node.shape, node.tensor.shape(), std::equal_to<Index>()),
           "its elements have another type");
  } else if (node.op == Op::Sizes) {
    expect(!is_float(node.dtype), "sizes are integers or bools");
    expect(
        std::ranges::all_of(node.shape, [](const Index& e) { return e.constant().has_value(); }) &&
            product(node.shape) == std::ssize(node.indices),
        "it needs a fixed shape, and an index for each element");
  } else if (node.op == Op::Iota) {
    expect(node.dtype == DType::I64 && node.shape.size() == 1, "it is int64, with one axis");
  }
}

void check_elementwise(const Graph& graph, const Node& node) {
  expect(node.op != Op::Fma, "only kernels have this op");
  const DType dtype = graph[node.operands.back()].dtype;
  for (size_t i = 0; i < node.operands.size(); ++i) {
    const Node& operand = graph[node.operands[i]];
    expect(operand.shape == node.shape, "an operand has another shape");
    expect(operand.dtype == (node.op == Op::Select && i == 0 ? DType::Bool : dtype),
           "an operand has the wrong dtype");
  }
  if (node.op == Op::Cast) return;
  if (node.op == Op::Bitcast) {
    const auto pairs = [&](DType a, DType b) {
      return (dtype == a && node.dtype == b) || (dtype == b && node.dtype == a);
    };
    return expect(pairs(DType::F32, DType::I32) || pairs(DType::F64, DType::I64),
                  "it reads float32 as int32, or float64 as int64, or the reverse");
  }
  expect(node.op == Op::Random ? dtype == DType::U64 : accepts(node.op, dtype),
         "the op does not take its operands' dtype");
  expect(node.dtype == (is_comparison(node.op) ? DType::Bool : dtype), "it has the wrong dtype");
}

void check_transpose(const Node& x, const Node& node) {
  std::vector<int> order(x.shape.size());
  std::iota(order.begin(), order.end(), 0);
  expect(std::ranges::is_permutation(node.axes, order), "it needs each axis once");
  Shape shape;
  for (const int axis : node.axes) shape.push_back(x.shape[axis]);
  expect(shape == node.shape, "its shape is not its operand's in that order");
}

void check_slice(const Node& x, const Node& node) {
  check_one_axis(node);
  expect(node.indices.size() == 1 && node.step != 0, "it needs a start, and a step that is not 0");
  Shape shape = node.shape;
  if (shape.size() == x.shape.size()) shape[node.axes[0]] = x.shape[node.axes[0]];
  expect(shape == x.shape, "its other axes are not its operand's");
}

void check_reduction(const Node& x, const Node& node) {
  check_combiner(node);
  expect(are_axes_of(node.axes, x.shape) &&
             std::ranges::adjacent_find(node.axes, std::greater_equal()) == node.axes.end(),
         "it needs axes of its operand, in rising order");
  Shape shape = x.shape;
  for (const int axis : node.axes) shape[axis] = 1;
  expect(shape == node.shape, "its shape is not its operand's with 1 on those axes");
}

/// Checks the subscripts of a gather or scatter: the operands from `first` on, each of `shape`.
void check_subscripts(const Graph& graph, const Node& node, size_t first, const Shape& shape) {
  const auto subscripts = std::span(node.operands).subspan(first);
  expect(node.axes.size() == graph[node.operands[0]].shape.size() &&
             std::ranges::all_of(node.axes,
                                 [&](int axis) { return axis >= -1 && axis < std::ssize(shape); }),
         "it needs an axis, or -1, for each axis of its first operand");
  expect(std::ranges::count(node.axes, -1) == std::ssize(subscripts),
         "it needs a subscript for each axis that is -1");
  for (const NodeId id : subscripts) {
    expect(is_integer(graph[id].dtype) && graph[id].shape == shape,
           "a subscript is not an integer for each position");
  }
}

void check_scatter(const Graph& graph, const Node& node) {
  expect(node.operands.size() >= 2 && graph[node.operands[1]].dtype == node.dtype,
         "it needs updates of its dtype");
  if (node.combiner != kReplace) {
    check_combiner(node);
    expect(size_of(node.dtype) >= 4, "it combines only elements of 4 bytes or more");
  }
  check_subscripts(graph, node, 2, graph[node.operands[1]].shape);
}

void check_product(const Node& a, const Node& b, const Node& node) {
  expect(b.dtype == node.dtype && accepts(Op::Dot, node.dtype), "it needs one numeric dtype");
  const int depth = depth_rank(node);
  expect(std::ssize(b.shape) > depth && b.shape.size() <= a.shape.size() + 1 &&
             std::ssize(a.shape) - depth + 1 == std::ssize(node.shape),
         "its operands' ranks do not fit");
  std::vector<int> last(depth > 1 ? depth : 0);
  std::iota(last.begin(), last.end(), std::ssize(a.shape) - depth);
  expect(node.axes == last, "it contracts the last axes of its first operand");
  expect(b.shape.back() == node.shape.back(), "its last axis is not its second operand's");
}

bool has_type(const Node& node, DType dtype, const Shape& shape) {
  return node.dtype == dtype && node.shape == shape;
}

/// Whether `x` is an int64 vector with an element for each of `symbols`.
bool holds_symbols(const Node& x, const std::vector<Index>& symbols) {
  return has_type(x, DType::I64, {std::ssize(symbols)});
}

const Node& output_of(const Graph& region, size_t number) {
  return region[region.outputs[number].node];
}

void check_regions(const Graph& graph, const Node& node, size_t count) {
  expect(node.regions.size() == count, "it has the wrong number of regions");
  size_t inputs = 0;
  for (const auto& region : node.regions) {
    inputs += region->inputs.size();
    expect(region->sizes.size() == exported_symbols(node).size(),
           "a region does not give each of its symbols a size");
    expect(region->outputs.size() == node.regions[0]->outputs.size(),
           "its regions differ in their number of outputs");
  }
  expect(inputs == node.operands.size(), "it needs an operand for each input of its regions");
  const Substitution initial = node.op == Op::While
                                   ? with_exported(node, std::span(node.indices).subspan(1))
                                   : Substitution();
  for (size_t r = 0; r < count; ++r) {
    for (int i = 0; const NodeId operand : region_operands(node, r)) {
      const Node& input = (*node.regions[r])[node.regions[r]->inputs[i].node];
      expect(has_type(graph[operand], input.dtype,
                      i++ < node.number ? substitute(input.shape, initial) : input.shape),
             "an input of a region is unlike its operand");
    }
  }
}

void check_loop(const Graph& graph, const Node& node) {
  expect(!node.defines.empty() && node.indices.size() == node.defines.size(),
         "it needs a step and a condition, and a start for each other symbol");
  check_regions(graph, node, 1);
  const Graph& body = *node.regions[0];
  expect(node.number >= 0 &&
             node.number <= std::min(std::ssize(body.inputs), std::ssize(body.outputs)),
         "its body lacks an input or an output for a carried value");
  const Substitution next = with_exported(node, body.sizes);
  for (int i = 0; i < node.number; ++i) {
    const Node& state = body[body.inputs[i].node];
    for (const Index& size : state.shape)
      expect(!mentions(size, node.defines[0]), "a carried value's shape depends on the step");
    expect(has_type(output_of(body, i), state.dtype, substitute(state.shape, next)),
           "its body changes the type of a carried value");
  }
}

void check_result(const Node& source, const Node& node) {
  expect(!source.regions.empty() && node.number >= 0 &&
             node.number < std::ssize(source.regions[0]->outputs),
         "its operand has no such result");
  const Graph& body = *source.regions[0];
  if (source.op == Op::While && node.number < source.number) {
    const Node& state = body[body.inputs[node.number].node];
    return expect(has_type(node, state.dtype, state.shape), "it is unlike the carried value");
  }
  Shape shape = node.shape;
  if (source.op == Op::While) {
    const auto counts_steps = [&](const Index& size) {
      const size_t i = std::ranges::find(source.defines, size) - source.defines.begin();
      return i > 0 && i < source.defines.size() && source.indices[i] == 0 &&
             body.sizes[i - 1] == source.defines[0] + 1;
    };
    expect(!shape.empty() && (trip_count(source) == shape[0] || counts_steps(shape[0])),
           "a stack needs a row for each step");
    shape.erase(shape.begin());
  }
  for (const auto& region : source.regions) {
    expect(has_type(output_of(*region, node.number), node.dtype,
                    substitute(shape, with_exported(source, region->sizes))),
           "it is unlike the output of a region");
  }
}

void check_host_op(const Graph& graph, const Node& node) {
  expect(node.op == Op::Result || has_type(node, DType::Bool, {}), "its type must be bool[]");
  if (node.op == Op::Setting) {
    expect(node.defines.size() == 1 && node.number >= 0 && node.number < kSettingCount,
           "it needs the number of a setting, and one symbol");
  } else if (node.op == Op::SizeOf) {
    expect(!node.defines.empty() && holds_symbols(graph[node.operands[0]], node.defines),
           "it needs an int64 vector, with an element for each of its symbols");
  } else if (node.op == Op::If) {
    expect(node.indices.size() == 1 && node.number == 0, "it needs one condition");
    check_regions(graph, node, 2);
  } else if (node.op == Op::While) {
    check_loop(graph, node);
  } else {
    check_result(graph[node.operands[0]], node);
  }
}

}  // namespace

void check_form(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const int arity = info(node.op).arity;
  expect(
      arity < 0 ? is_host(node.op) || !node.operands.empty() : arity == std::ssize(node.operands),
      "it has the wrong number of operands");
  for (const NodeId other : node.operands) {
    expect(other >= 0 && other < id, "an operand does not come before it");
    expect(node.op == Op::Result || has_elements(graph[other]), "an operand has no elements");
  }
  for (const Index& symbol : node.defines) {
    const Atom* atom = as_atom(symbol);
    expect(atom != nullptr && atom->kind == AtomKind::Symbol, "it can define only symbols");
  }
  if (is_host(node.op)) return check_host_op(graph, node);
  expect(node.defines.empty() || holds_symbols(node, node.defines),
         "it needs an int64 element for each of its symbols");
  if (node.operands.empty()) return check_source(node);
  if (is_elementwise(node.op)) return check_elementwise(graph, node);

  const Node& x = graph[node.operands[0]];
  expect(x.dtype == node.dtype, "its operand has another dtype");
  if (node.op == Op::Scatter || node.op == Op::Scan || node.op == Op::Sort)
    expect(x.shape == node.shape, "its first operand has another shape");
  switch (node.op) {
    case Op::Transpose:
      return check_transpose(x, node);
    case Op::Broadcast:
      return expect(x.shape.size() == node.shape.size(), "its operand has another rank");
    case Op::Slice:
      return check_slice(x, node);
    case Op::Strided:
      return expect(node.axes.size() == node.shape.size() && are_axes_of(node.axes, x.shape) &&
                        node.indices.size() == node.shape.size(),
                    "each of its axes needs an axis of its operand, and a step");
    case Op::Concat:
      for (const NodeId part : node.operands) {
        expect(graph[part].dtype == node.dtype && graph[part].shape.size() == node.shape.size(),
               "a part has another dtype or rank");
      }
      return check_one_axis(node);
    case Op::Gather:
      return check_subscripts(graph, node, 1, node.shape);
    case Op::Scatter:
      return check_scatter(graph, node);
    case Op::Scan:
      check_combiner(node);
      return check_one_axis(node);
    case Op::Sort:
      return expect(!node.shape.empty() && (node.dtype == DType::U32 || node.dtype == DType::U64),
                    "it needs rows of uint32 or uint64");
    case Op::Reduce:
      return check_reduction(x, node);
    case Op::Dot:
      return check_product(x, graph[node.operands[1]], node);
    case Op::Reshape:
    BRAZE_CASES(BRAZE_HOST_OPS)
    BRAZE_CASES(BRAZE_SOURCE_OPS)
    BRAZE_CASES(BRAZE_ELEMENTWISE_OPS)
      return;
  }
}

void verify(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    for (const auto& region : node.regions) verify(*region);
    try {
      check_form(graph, id);
    } catch (const Error& error) {
      internal_error("%{}: {} = {} from {} is malformed: {}", id, type_of(node), info(node.op).name,
                     node.origin, error.what());
    }
  }
}

}  // namespace braze
