#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <variant>
#include <vector>

#include "frontend/builder/builder.h"
#include "frontend/importers/onnx/proto.h"
#include "frontend/importers/onnx/tensor_reader.h"

namespace braze::onnx {

/// What a name holds: a tensor, a sequence of a fixed length, or nothing. An optional is what it
/// contains, and an input that is left out is nothing.
struct Datum : std::variant<std::monostate, Value, std::vector<Value>> {
  using variant::variant;

  [[nodiscard]] const Value* tensor() const { return std::get_if<Value>(this); }
  [[nodiscard]] const std::vector<Value>* sequence() const {
    return std::get_if<std::vector<Value>>(this);
  }
  [[nodiscard]] bool is_nothing() const { return index() == 0; }
};
using Data = std::vector<Datum>;

/// The refusal for an `input` whose elements only a run can know, where that is too late.
std::string needs_a_constant(std::string_view input);

/// Throws unless each of `data` is a tensor.
std::vector<Value> tensors_of(const Data& data);

/// One node, as its operator's formula sees it.
///
/// A call notes which inputs and attributes the formula reads. One that is left unread would change
/// the node's meaning in a way that the formula does not know, so `check_all_read` refuses it.
class Call {
 public:
  /// Builds a graph in the node's place, given its inputs, and returns its outputs.
  using Inliner = std::function<Data(const GraphProto&, const Data&)>;

  Call(const NodeProto& node, Data inputs, int64_t opset, Builder& builder,
       const TensorReader& tensors, Inliner inliner);

  [[nodiscard]] int64_t opset() const { return opset_; }
  [[nodiscard]] Builder& builder() const { return builder_; }
  [[nodiscard]] int output_count() const { return static_cast<int>(node_.outputs.size()); }
  [[nodiscard]] bool wants_output(int position) const;

  Value input(int position);
  std::optional<Value> optional_input(int position);
  /// Every input. There must be at least one.
  std::vector<Value> inputs();
  /// The inputs from `first` on, of any kind.
  Data data_from(int first);
  Datum datum(int position);
  std::vector<Value> sequence(int position);

  /// Makes the input at `position` another value, so that another operator's formula can take over.
  void replace_input(int position, const Value& value) { inputs_.at(position) = value; }

  // Tensors of narrow types. An input of one is refused unless the formula asks for its type.

  void set_narrow_type(int position, const NarrowType* type) { narrow_types_[position] = type; }
  /// Null if the input has a dtype.
  const NarrowType* narrow_type(int position);
  /// The input, as `decoded` gives it if it has a narrow type.
  Value numbers_of(int position, int packed_axis = -1);
  /// The type of the first output, if the formula gives codes.
  const NarrowType* narrow_result = nullptr;

  // Inputs that decide a shape.

  /// The elements. A run reads those that sizes do not decide, and fails unless they are in
  /// `range`.
  std::vector<Index> sizes(int position, Interval range = {0});
  /// The elements, which must be constant integers.
  std::vector<int64_t> numbers(int position);
  /// The elements of a float tensor, which must be a constant.
  std::vector<double> reals(int position);
  /// A list that was the attribute `name` until opset `since`, and then became an input.
  std::optional<Value> moved_input(std::string_view name, int64_t since, int position);
  /// The inputs whose elements the formula took for sizes, although only a run can know them.
  [[nodiscard]] const std::vector<std::string_view>& computed_inputs() const { return computed_; }
  /// As `moved_input`, for the list named "axes", which must be constant.
  std::optional<std::vector<int>> axes(int64_t since, int position);

  // Attributes. With no fallback, one is required.

  /// `T` is one of the alternatives of `AttributeProto::value`. Null if the attribute is absent.
  template <typename T>
  const T* find(std::string_view name) {
    const AttributeProto* attribute = find_attribute(name);
    if (attribute == nullptr) return nullptr;
    if (!std::holds_alternative<T>(attribute->value)) refuse_type_of(name);
    return &std::get<T>(attribute->value);
  }
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = std::nullopt);
  double real(std::string_view name, double fallback);
  bool flag(std::string_view name, bool fallback = false);
  /// The attribute "axis" of a tensor of `rank`, counted from the front.
  int axis(int rank, std::optional<int64_t> fallback);
  std::optional<std::vector<int>> axis_list(std::string_view name);
  /// One of `choices`, of which the first is the default.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> choices);
  std::optional<DType> dtype(std::string_view name);
  std::optional<Tensor> tensor(std::string_view name);
  /// Builds the graph in the attribute `name`, and returns its outputs.
  Data subgraph_data(std::string_view name, const Data& inputs = {});
  /// The same, for a graph that takes and gives only tensors.
  std::vector<Value> subgraph(std::string_view name, const std::vector<Value>& inputs = {}) {
    return tensors_of(subgraph_data(name, {inputs.begin(), inputs.end()}));
  }
  /// Marks as read an attribute that cannot affect any result that braze computes.
  void ignore(std::string_view name) { find_attribute(name); }

  void check_all_read() const;

 private:
  const AttributeProto* find_attribute(std::string_view name);
  [[noreturn]] static void refuse_type_of(std::string_view name);

  const NodeProto& node_;
  Data inputs_;
  int64_t opset_;
  Builder& builder_;
  const TensorReader& tensors_;
  Inliner inliner_;
  std::vector<bool> input_read_;
  std::vector<bool> attribute_read_;
  std::map<int, const NarrowType*> narrow_types_;
  std::set<int> type_read_;
  std::vector<std::string_view> computed_;
};

}  // namespace braze::onnx
