#include "frontend/importers/onnx/call.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "frontend/importers/within.h"
#include "ir/diagnostics.h"
#include "ir/dtype.h"

namespace braze::onnx {
namespace {

std::vector<int> as_axes(const std::vector<int64_t>& numbers) {
  std::vector<int> axes;
  for (int64_t number : numbers) {
    if (!std::in_range<int>(number)) refuse("axis {} is out of range", number);
    axes.push_back(static_cast<int>(number));
  }
  return axes;
}

/// A list's length is a rank, or a count of axes.
Value of_fixed_length(const Value& list, std::string_view name) {
  const Index length = product(list.shape());
  if (!length.constant())
    refuse_until_fixed("{}, or pin its length of {} with --dim", needs_a_constant(name), length);
  return list;
}

}  // namespace

std::string needs_a_constant(std::string_view input) {
  return fmt::format(
      "input '{}' decides a shape that has to be known when compiling: "
      "fix the inputs that it comes from with --const",
      input);
}

std::vector<Value> tensors_of(const Data& data) {
  std::vector<Value> tensors;
  for (const Datum& datum : data) {
    if (datum.tensor() == nullptr)
      refuse("a tensor was expected, not {}",
             datum.is_nothing() ? "an empty optional" : "a sequence");
    tensors.push_back(*datum.tensor());
  }
  return tensors;
}

Call::Call(const NodeProto& node, Data inputs, int64_t opset, Builder& builder,
           const TensorReader& tensors, Inliner inliner)
    : node_(node),
      inputs_(std::move(inputs)),
      opset_(opset),
      builder_(builder),
      tensors_(tensors),
      inliner_(std::move(inliner)),
      input_read_(inputs_.size()),
      attribute_read_(node.attributes.size()) {}

bool Call::wants_output(int position) const {
  return position < output_count() && !node_.outputs[position].empty();
}

Value Call::input(int position) {
  if (auto value = optional_input(position)) return *value;
  refuse("input {} is missing", position);
}

std::optional<Value> Call::optional_input(int position) {
  const Datum given = datum(position);
  if (given.sequence() != nullptr) refuse("input {} must be a tensor, not a sequence", position);
  return given.tensor() != nullptr ? std::optional(*given.tensor()) : std::nullopt;
}

Datum Call::datum(int position) {
  if (position >= std::ssize(inputs_)) return {};
  input_read_[position] = true;
  return inputs_[position];
}

Data Call::data_from(int first) {
  Data data;
  for (int position = first; position < std::ssize(inputs_); ++position)
    data.push_back(datum(position));
  return data;
}

std::vector<Value> Call::sequence(int position) {
  const Datum given = datum(position);
  if (given.sequence() == nullptr) refuse("input {} must be a sequence", position);
  return *given.sequence();
}

std::vector<Value> Call::inputs() {
  std::vector<Value> values = {input(0)};
  for (int position = 1; position < std::ssize(inputs_); ++position) {
    values.push_back(input(position));
  }
  return values;
}

const NarrowType* Call::narrow_type(int position) {
  type_read_.insert(position);
  const auto found = narrow_types_.find(position);
  return found == narrow_types_.end() ? nullptr : found->second;
}

Value Call::numbers_of(int position, int packed_axis) {
  const Value x = input(position);
  const NarrowType* type = narrow_type(position);
  return type == nullptr ? x : decoded(x, *type, packed_axis < 0 ? x.rank() - 1 : packed_axis);
}

std::vector<Index> Call::sizes(int position, Interval range) {
  const Value list = of_fixed_length(input(position), node_.inputs[position]);
  if (!builder_.contents(list)) computed_.push_back(node_.inputs[position]);
  return sizes_of(list, range);
}

std::vector<int64_t> Call::numbers(int position) {
  std::vector<int64_t> numbers;
  const Value list = of_fixed_length(input(position), node_.inputs[position]);
  for (const std::optional<Index>& element : known_sizes(list)) {
    if (!element) refuse_until_fixed("{}", needs_a_constant(node_.inputs[position]));
    const auto number = element->constant();
    if (!number) {
      refuse_until_fixed("input '{}' must be constant, but holds {}: pin that with --dim",
                         node_.inputs[position], *element);
    }
    numbers.push_back(*number);
  }
  return numbers;
}

std::vector<double> Call::reals(int position) {
  const Node& node = builder_.node(input(position));
  if (!is_float(node.dtype)) refuse("input '{}' must hold floats", node_.inputs[position]);
  if (node.op != Op::Constant) refuse_until_fixed("{}", needs_a_constant(node_.inputs[position]));
  std::vector<double> reals(node.tensor.size());
  for (int64_t i = 0; i < node.tensor.size(); ++i) reals[i] = node.tensor.real(i);
  return reals;
}

std::optional<Value> Call::moved_input(std::string_view name, int64_t since, int position) {
  if (opset_ >= since) {
    const std::optional<Value> given = optional_input(position);
    return given ? std::optional(of_fixed_length(*given, node_.inputs[position])) : given;
  }
  const auto* list = find<std::vector<int64_t>>(name);
  if (list == nullptr) return std::nullopt;
  const Tensor tensor(DType::I64, {std::ssize(*list)});
  std::ranges::copy(*list, tensor.elements<int64_t>().begin());
  return builder_.constant(tensor);
}

std::optional<std::vector<int>> Call::axes(int64_t since, int position) {
  if (opset_ < since) return axis_list("axes");
  return optional_input(position) ? std::optional(as_axes(numbers(position))) : std::nullopt;
}

int64_t Call::integer(std::string_view name, std::optional<int64_t> fallback) {
  if (const auto* value = find<int64_t>(name)) return *value;
  if (!fallback) refuse("attribute '{}' is missing", name);
  return *fallback;
}

double Call::real(std::string_view name, double fallback) {
  const auto* value = find<float>(name);
  return value != nullptr ? *value : fallback;
}

bool Call::flag(std::string_view name, bool fallback) {
  const int64_t value = integer(name, fallback ? 1 : 0);
  if (value != 0 && value != 1) refuse("attribute '{}' must be 0 or 1, not {}", name, value);
  return value == 1;
}

int Call::axis(int rank, std::optional<int64_t> fallback) {
  return normalize_axis(integer("axis", fallback), rank);
}

std::optional<std::vector<int>> Call::axis_list(std::string_view name) {
  const auto* list = find<std::vector<int64_t>>(name);
  return list != nullptr ? std::optional(as_axes(*list)) : std::nullopt;
}

std::string_view Call::choice(std::string_view name,
                              std::initializer_list<std::string_view> choices) {
  const auto* value = find<std::string_view>(name);
  if (value == nullptr) return *choices.begin();
  if (std::ranges::count(choices, *value) == 0) {
    refuse("attribute '{}' must be '{}', not '{}'", name,
           fmt::join(choices.begin(), choices.end(), "' or '"), *value);
  }
  return *value;
}

std::optional<DType> Call::dtype(std::string_view name) {
  const auto* data_type = find<int64_t>(name);
  return data_type != nullptr ? std::optional(dtype_of(*data_type)) : std::nullopt;
}

std::optional<Tensor> Call::tensor(std::string_view name) {
  const auto* proto = find<TensorProto>(name);
  return proto != nullptr ? std::optional(tensors_.read(*proto)) : std::nullopt;
}

Data Call::subgraph_data(std::string_view name, const Data& inputs) {
  const auto* graph = find<Subgraph>(name);
  if (graph == nullptr) refuse("attribute '{}' is missing", name);
  if ((*graph)->inputs.size() != inputs.size()) {
    if (inputs.empty()) refuse("{} must have no inputs", name);
    refuse("{} has {} inputs, but is given {}", name, (*graph)->inputs.size(), inputs.size());
  }
  return within(name, [&] { return inliner_(**graph, inputs); });
}

void Call::check_all_read() const {
  for (size_t i = 0; i < attribute_read_.size(); ++i) {
    if (!attribute_read_[i]) refuse("attribute '{}' is not supported", node_.attributes[i].name);
  }
  for (size_t i = 0; i < input_read_.size(); ++i) {
    if (!inputs_[i].is_nothing() && !input_read_[i])
      refuse("input {} ('{}') is not supported", i, node_.inputs[i]);
  }
  for (const auto& [position, type] : narrow_types_) {
    if (type_read_.contains(position)) continue;
    refuse("input {} ('{}'): element type {} is not supported", position, node_.inputs[position],
           type->name);
  }
}

const AttributeProto* Call::find_attribute(std::string_view name) {
  const auto found = std::ranges::find(node_.attributes, name, &AttributeProto::name);
  if (found == node_.attributes.end()) return nullptr;
  attribute_read_[found - node_.attributes.begin()] = true;
  return &*found;
}

void Call::refuse_type_of(std::string_view name) {
  refuse("attribute '{}' has the wrong type", name);
}

}  // namespace braze::onnx
