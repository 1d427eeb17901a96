#include "frontend/builder/builder.h"

#include <algorithm>
#include <utility>

#include "braze/primitives.h"
#include "frontend/builder/contents.h"
#include "ir/diagnostics.h"
#include "ir/dtype.h"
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
  for (const Node& node : graph.nodes)
    of(model).operator_count_ = std::max(of(model).operator_count_, node.within);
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

void Builder::output(const std::string& name, const Value& value) {
  if (has_output(name)) refuse("two outputs are named '{}'", name);
  graph_.outputs.push_back({name, id(value)});
  output_names_.insert(name);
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
  return value.node_;
}

std::optional<std::vector<Index>> Builder::contents(const Value& value) const {
  const auto contents = contents_of(node(value));
  return contents ? std::optional(facts_.resolve(*contents)) : std::nullopt;
}

std::vector<Value> Builder::only_if(const Value& condition,
                                    const std::function<std::vector<Value>()>& build) {
  const std::optional<NodeId> outer = condition_;
  condition_ = id(outer ? condition & value(*outer) : condition);
  std::vector<Value> results = build();
  condition_ = outer;
  return results;
}

Value Builder::guarded(const Value& x, int64_t harmless) {
  // A value that sizes decide stays unguarded, so that shape arithmetic still folds.
  if (!condition_ || contents(x)) return x;
  return where(value(*condition_), x, harmless);
}

Builder::OneOperator::OneOperator(Builder& builder)
    : builder_(builder), outer_(std::exchange(builder.within_, ++builder.operator_count_)) {}

Value Builder::as_written(const std::function<Value()>& build) {
  const OneOperator restores(*this);
  within_ = 0;
  return build();
}

const Derivative* Builder::derivative(NodeId id) const {
  const auto found = derivatives_.find(id);
  return found == derivatives_.end() ? nullptr : &found->second;
}

void Builder::set_derivative(const Value& value, Derivative derivative) {
  derivatives_.insert_or_assign(id(value), std::move(derivative));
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
