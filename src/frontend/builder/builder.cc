#include "frontend/builder/builder.h"

#include <algorithm>
#include <utility>

#include "braze/primitives.h"
#include "frontend/builder/contents.h"
#include "ir/diagnostics.h"
#include "ir/dtype.h"
#include "ir/graph/regions.h"
#include "ir/graph/symbols.h"
#include "ir/interruption.h"
#include "ir/limits.h"

namespace braze {
namespace {

/// Whether `Node::within` can affect `node`: a cast to a half, or float arithmetic that may fuse.
bool may_round_less(const Node& node) {
  if (node.op == Op::Cast) return is_half(node.dtype);
  const Op op = node.op == Op::Reduce ? node.combiner : node.op;
  return is_float(node.dtype) && (op == Op::Add || op == Op::Sub || op == Op::Mul);
}

}  // namespace

DType Value::dtype() const { return builder_->node(*this).dtype; }

Shape Value::shape() const { return builder_->facts().resolve(builder_->node(*this).shape); }

int Value::rank() const { return static_cast<int>(builder_->node(*this).shape.size()); }

Dim Value::dim(int axis) const { return shape()[normalize_axis(axis, rank())]; }

Model::Model() : builder_(std::make_shared<Builder>()) {}

Value Model::input(const std::string& name, DType dtype, const Shape& shape) {
  return builder_->input(name, dtype, shape);
}

Value Model::constant(const Tensor& tensor) {
  // Copy the tensor, since the caller may change its elements later.
  const Tensor copy(tensor.dtype(), tensor.shape());
  std::ranges::copy(tensor.bytes(), copy.bytes().begin());
  return builder_->constant(copy);
}

void Model::output(const std::string& name, const Value& value) { builder_->output(name, value); }

Model Builder::model_of(Graph graph) {
  const Model model;
  for (const Port& input : graph.inputs) of(model).input_names_.insert(input.name);
  for (const Port& output : graph.outputs) of(model).output_names_.insert(output.name);
  for_each_node(graph, [&](const Node& node) {
    of(model).operator_count_ = std::max(of(model).operator_count_, node.within);
  });
  for (const Index& symbol : computed_symbols(graph)) of(model).facts_.declare(symbol, true);
  of(model).graph_ = std::move(graph);
  return model;
}

Value Builder::add(Node node) {
  poll_interruption();
  if (graph_.size() >= kMostNodes) refuse("the model has more than {} primitive ops", kMostNodes);
  if (node.shape.size() > kMostAxes)
    refuse("a tensor has {} axes, and the most is {}", node.shape.size(), kMostAxes);
  node.shape = facts_.resolve(node.shape);
  node.indices = facts_.resolve(node.indices);
  node.origin = facts_.origin();
  node.within = may_round_less(node) ? within_ : 0;
  for (const Index& size : node.shape) {
    if (!facts_.assume_at_most(0, size)) refuse("{} is not a size, in {}", size, type_of(node));
  }
  if (node.op != Op::Input && node.op != Op::Setting) {
    // A region writes its results in sizes of its own, before any later check could fail.
    for (const Index& symbol : exported_symbols(node))
      facts_.declare(symbol, node.op != Op::SizeOf);
  }
  graph_.nodes.push_back(fold_small(graph_, std::move(node)));
  return value(graph_.size() - 1);
}

Value Builder::input(const std::string& name, DType dtype, const Shape& shape) {
  if (input_names_.contains(name)) refuse("two inputs are named '{}'", name);
  for (const Index& size : shape) {
    const Atom* symbol = as_atom(size);
    if (!symbol || symbol->kind != AtomKind::Symbol) continue;
    // Compare the resolved sizes: the symbol's range may have narrowed since its first use.
    const Index& first = symbols_.emplace(symbol->name, size).first->second;
    if (facts_.resolve(first) != facts_.resolve(size)) {
      refuse("input '{}': dimension '{}' already has another range", name, symbol->name);
    }
  }
  const Value value = add({.op = Op::Input, .dtype = dtype, .shape = shape});
  graph_.inputs.push_back({name, id(value)});
  input_names_.insert(name);
  return value;
}

Value Builder::input_of_sizes(const std::string& name, std::vector<Index> symbols) {
  Value value = input(name, DType::I64, {std::ssize(symbols)});
  for (const Index& symbol : symbols) facts_.declare_given(symbol);
  graph_.nodes.back().defines = std::move(symbols);
  return value;
}

void Builder::output(const std::string& name, const Value& value) {
  if (has_output(name)) refuse("two outputs are named '{}'", name);
  graph_.outputs.push_back({name, id(value)});
  output_names_.insert(name);
}

void Builder::update(const std::string& input, const std::string& output) {
  if (!has_output(output)) refuse("no output is named '{}'", output);
  declare_update(graph_, input, *std::ranges::find(graph_.outputs, output, &Port::name));
}

Value Builder::constant(const Tensor& tensor) {
  return add({.op = Op::Constant,
              .dtype = tensor.dtype(),
              .shape = {tensor.shape().begin(), tensor.shape().end()},
              .tensor = tensor});
}

Value Builder::real_scalar(DType dtype, double value) {
  Tensor tensor(dtype, {});
  tensor.set_real(0, value);
  return constant(tensor);
}

Value Builder::integer_scalar(DType dtype, int64_t value) {
  Tensor tensor(dtype, {});
  tensor.set_integer(0, value);
  return constant(tensor);
}

Value Builder::sizes(std::vector<Index> elements, const Shape& shape) {
  return add(
      {.op = Op::Sizes, .dtype = DType::I64, .shape = shape, .indices = std::move(elements)});
}

Value Builder::iota(const Index& length) {
  return add({.op = Op::Iota, .dtype = DType::I64, .shape = {length}});
}

NodeId Builder::id(const Value& value) const {
  if (value.builder_.get() != this) refuse("a value from another model was used");
  if (is_sealed(value.node_))
    refuse("a value was used outside the branch or loop that made it: return it from there");
  return value.node_;
}

std::optional<std::vector<Index>> Builder::contents(const Value& value) const {
  const auto contents = contents_of(node(value));
  return contents ? std::optional(facts_.resolve(*contents)) : std::nullopt;
}

Index Builder::new_symbol(std::string_view hint, Interval range) {
  return symbol(fmt::format("${}#{}", hint, ++symbol_count_), range);
}

Index Builder::setting(Setting which) {
  if (const auto found = settings_.find(which); found != settings_.end()) return found->second;
  Node node = host_node(Op::Setting);
  node.number = static_cast<int>(which);
  node.defines = {new_symbol(which == Setting::Entropy ? "entropy" : "run")};
  settings_.emplace(which, node.defines[0]);
  add(std::move(node));
  return settings_.at(which);
}

Value Builder::result(const Value& source, int number, DType dtype, Shape shape) {
  return add({.op = Op::Result,
              .dtype = dtype,
              .shape = std::move(shape),
              .operands = {id(source)},
              .number = number});
}

Value Builder::stack_of(const Value& loop, NodeId id) {
  Node& node = graph_.nodes[this->id(loop)];
  const auto body = std::make_shared<Graph>(*node.regions[0]);
  const auto number = static_cast<int>(body->outputs.size());
  body->outputs.push_back({std::to_string(number), id});
  node.regions[0] = body;
  Shape shape = (*body)[id].shape;
  shape.insert(shape.begin(), trip_count(node).value());
  return result(loop, number, (*body)[id].dtype, std::move(shape));
}

Builder::OneOperator::OneOperator(Builder& builder)
    : builder_(builder), outer_(std::exchange(builder.within_, ++builder.operator_count_)) {}

Value Builder::as_written(const std::function<Value()>& build) {
  const OneOperator restores(*this);
  within_ = 0;
  return build();
}

std::string type_of(const Value& x) {
  return fmt::format("{}{}", name_of(x.dtype()), to_string(x.shape()));
}

int normalize_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) refuse("axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::vector<int> normalize_axes(const std::vector<int>& axes, int rank) {
  std::vector<int> result;
  for (int given : axes) {
    const int axis = normalize_axis(given, rank);
    if (std::ranges::count(result, axis) != 0) refuse("axis {} is named twice", axis);
    result.push_back(axis);
  }
  return result;
}

Shape broadcast_shapes(Builder& builder, const Shape& a, const Shape& b) {
  Shape result(std::max(a.size(), b.size()));
  for (size_t i = 1; i <= result.size(); ++i) {
    const auto size = builder.facts().broadcast(i <= a.size() ? a[a.size() - i] : 1,
                                                i <= b.size() ? b[b.size() - i] : 1);
    if (!size) refuse("shapes {} and {} do not broadcast", to_string(a), to_string(b));
    result[result.size() - i] = *size;
  }
  return builder.facts().resolve(result);
}

}  // namespace braze
