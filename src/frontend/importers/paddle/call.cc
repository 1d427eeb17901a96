#include "frontend/importers/paddle/call.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "braze/grad.h"
#include "frontend/builder/contents.h"
#include "frontend/builder/private_primitives.h"
#include "frontend/ops/random.h"
#include "frontend/ops/rounding.h"

namespace braze::paddle {
namespace {

/// The elements of `x`, if constants and sizes decide them and they are whole. Paddle passes some
/// sizes as floats.
std::optional<std::vector<Index>> whole_elements(const Value& x) {
  const Builder& builder = Builder::of(x);
  if (auto contents = builder.contents(x)) return contents;
  const Node* node = &builder.node(x);
  if (node->op == Op::Constant) {
    std::vector<Index> elements;
    for (int64_t i = 0; i < node->tensor.size(); ++i) {
      const double number = node->tensor.real(i);
      if (number != std::trunc(number) || std::abs(number) > 0x1p62)
        refuse("{} is not a whole number", number);
      elements.emplace_back(node->tensor.integer(i));
    }
    return elements;
  }
  const auto keeps_sizes = [](const Node& step) {
    return step.op == Op::Reshape || (step.op == Op::Cast && size_of(step.dtype) >= 4);
  };
  while (keeps_sizes(*node)) node = &builder.graph()[node->operands[0]];
  const auto contents = contents_of(*node);
  return contents ? std::optional(builder.facts().resolve(*contents)) : std::nullopt;
}

void set_saturating(Tensor& tensor, int64_t position, double value) {
  const DType dtype = tensor.dtype();
  if (is_signed(dtype) && value >= static_cast<double>(highest_integer(dtype))) {
    tensor.set_integer(position, highest_integer(dtype));
  } else if (is_signed(dtype) && value <= static_cast<double>(lowest_integer(dtype))) {
    tensor.set_integer(position, lowest_integer(dtype));
  } else {
    tensor.set_real(position, value);
  }
}

}  // namespace

Call::Call(const Operation& operation, Scope& scope)
    : operation_(operation), scope_(scope), operands_read_(operation.operands.size()) {}

int64_t Call::declared_length() const {
  return operation_.results.empty() ? 0 : std::ssize(operation_.results[0].type.elements);
}

bool Call::has_input(int position) const {
  return position < std::ssize(operation_.operands) && operation_.operands[position] != kNoValue;
}

bool Call::is_list(int position) const {
  return has_input(position) && scope_.is_list(operation_.operands[position]);
}

ValueId Call::operand(int position) {
  if (!has_input(position)) refuse("operand {} is missing", position);
  operands_read_[position] = true;
  return operation_.operands[position];
}

Value Call::input(int position) { return scope_.tensor(operand(position)); }

std::optional<Value> Call::optional_input(int position) {
  return has_input(position) ? std::optional(input(position)) : std::nullopt;
}

std::vector<Value> Call::list(int position) {
  std::vector<Value> values = scope_.list(operand(position));
  if (values.empty()) refuse("operand {} is an empty list", position);
  return values;
}

Value Call::fixed_input(int position) { return stop_gradient(input(position)); }

Value Call::scalar(int position, DType dtype) {
  const auto known = constants(position);
  if (known && known->size() == 1 && is_float(input(position).dtype()))
    return constant(dtype, known->front());
  return cast(reshape(fixed_input(position), {}), dtype);
}

void Call::ignore_input(int position) {
  if (has_input(position)) operand(position);
}

Value Call::size_list(int position) {
  const ValueId id = operand(position);
  std::vector<Value> parts = {builder().sizes({}, {0})};
  for (const Value& part : is_list(position) ? scope_.list(id) : std::vector{input(position)}) {
    const auto known = whole_elements(part);
    parts.push_back(known ? builder().sizes(*known, {std::ssize(*known)})
                          : reshape(cast(part, DType::I64), {product(part.shape())}));
  }
  return parts.size() == 2 ? parts[1] : concat(parts, 0);
}

bool Call::is_known(int position) {
  return std::ranges::all_of(known_sizes(size_list(position)), &std::optional<Index>::has_value);
}

Index Call::size(int position, Interval range) {
  const std::vector<Index> elements = sizes(position, range);
  if (elements.size() != 1)
    refuse("operand {} must hold one number, not {}", position, elements.size());
  return elements[0];
}

std::vector<int64_t> Call::numbers(int position) {
  std::vector<int64_t> numbers;
  if (!is_known(position))
    refuse("operand {} must be constant, but depends on tensor data", position);
  for (const Index& element : sizes(position)) {
    const auto number = element.constant();
    if (!number) refuse("operand {} must be constant, but holds {}", position, element);
    numbers.push_back(*number);
  }
  return numbers;
}

int64_t Call::number(int position) {
  const std::vector<int64_t> all = numbers(position);
  if (all.size() != 1) refuse("operand {} must hold one number, not {}", position, all.size());
  return all[0];
}

std::optional<std::vector<double>> Call::constants(int position) {
  const Node& node = builder().node(input(position));
  if (node.op != Op::Constant) return std::nullopt;
  std::vector<double> reals(node.tensor.size());
  for (int64_t i = 0; i < node.tensor.size(); ++i) reals[i] = node.tensor.real(i);
  return reals;
}

bool Call::has(std::string_view name) const { return operation_.attributes.contains(name); }

const Attribute& Call::attribute(std::string_view name) {
  const auto found = operation_.attributes.find(name);
  if (found == operation_.attributes.end()) refuse("attribute '{}' is missing", name);
  ignore(name);
  return found->second;
}

template <typename T>
const T& Call::typed(std::string_view name) {
  const T* value = std::get_if<T>(&attribute(name));
  if (value == nullptr) refuse("attribute '{}' has the wrong type", name);
  return *value;
}

bool Call::flag(std::string_view name, std::optional<bool> fallback) {
  return fallback && !has(name) ? *fallback : typed<bool>(name);
}

int64_t Call::integer(std::string_view name, std::optional<int64_t> fallback) {
  return fallback && !has(name) ? *fallback : typed<int64_t>(name);
}

int64_t Call::positive(std::string_view name) {
  const int64_t number = integer(name);
  if (number < 1) refuse("attribute '{}' must be at least 1, not {}", name, number);
  return number;
}

double Call::real(std::string_view name, std::optional<double> fallback) {
  if (fallback && !has(name)) return *fallback;
  if (const auto* whole = std::get_if<int64_t>(&attribute(name)))
    return static_cast<double>(*whole);
  if (const auto* truth = std::get_if<bool>(&attribute(name))) return *truth ? 1 : 0;
  return typed<double>(name);
}

const std::vector<int64_t>& Call::integers(std::string_view name) {
  return typed<std::vector<int64_t>>(name);
}

std::vector<double> Call::reals(std::string_view name) {
  if (const auto* whole = std::get_if<std::vector<int64_t>>(&attribute(name)))
    return {whole->begin(), whole->end()};
  return typed<std::vector<double>>(name);
}

const std::string& Call::text(std::string_view name) { return typed<std::string>(name); }

std::string_view Call::choice(std::string_view name,
                              std::initializer_list<std::string_view> choices) {
  const std::string& value = text(name);
  if (std::ranges::count(choices, value) == 0)
    refuse("attribute '{}' must be '{}', not '{}'", name,
           fmt::join(choices.begin(), choices.end(), "' or '"), value);
  return value;
}

int Call::axis(std::string_view name, int rank) { return normalize_axis(integer(name), rank); }

DType Call::dtype(std::string_view name, std::optional<DType> fallback) {
  if (fallback && (!has(name) || text(name).starts_with("Undefined"))) return *fallback;
  const auto dtype = find_dtype([&](const DTypeInfo& row) { return row.name == text(name); });
  if (!dtype) refuse("the dtype '{}' is not supported", text(name));
  return *dtype;
}

Value Call::listed_values(DType dtype) {
  const std::vector<double> values = reals("values");
  const auto* exact = std::get_if<std::vector<int64_t>>(&attribute("values"));
  Tensor tensor(dtype, {std::ssize(values)});
  for (int64_t i = 0; i < tensor.size(); ++i) {
    if (exact != nullptr) {
      tensor.set_integer(i, (*exact)[i]);
    } else {
      set_saturating(tensor, i, values[i]);
    }
  }
  const std::vector<int64_t>& shape = integers("shape");
  return reshape(builder().constant(tensor), {shape.begin(), shape.end()});
}

Value Call::constant(DType dtype, double value) const {
  Tensor tensor(dtype, {});
  set_saturating(tensor, 0, value);
  return builder().constant(tensor);
}

Value Call::draw_bits(const Shape& shape, int64_t fixed_seed) {
  if (operation_.results.empty()) refuse("it has no result");
  // Each draw of each operation has a stream. Streams are far apart, so that neighbouring seeds
  // share none.
  constexpr uint64_t kSpacing = 0x9E3779B97F4A7C15;
  const uint64_t place = fixed_seed != 0 ? 0 : operation_.results[0].id;
  const uint64_t stream = (place << 24) + draws_++;
  const Value seed =
      fixed_seed != 0 ? builder().integer_scalar(DType::U64, fixed_seed) : scope_.seed();
  Value key = seed + stream * kSpacing;
  for (const Index& step : fixed_seed != 0 ? Shape() : builder().steps())
    key = random_bits(cast(builder().sizes({step}, {}), DType::U64), key);
  return random_field(key, shape);
}

void Call::check_all_read() const {
  for (const auto& [name, value] : operation_.attributes) {
    if (!attributes_read_.contains(name)) refuse("attribute '{}' is not supported", name);
  }
  for (int i = 0; i < std::ssize(operands_read_); ++i) {
    if (has_input(i) && !operands_read_[i]) refuse("operand {} is not supported", i);
  }
}

}  // namespace braze::paddle
