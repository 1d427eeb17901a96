#include "frontend/importers/inputs.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "braze/primitives.h"
#include "ir/diagnostics.h"
#include "ir/dtype.h"

namespace braze {
namespace {

/// `given` as `dtype`. A float may round, but no other value may change.
Tensor converted(const Tensor& given, DType dtype) {
  if (given.dtype() == dtype) return given;
  Tensor result(dtype, given.shape());
  for (int64_t i = 0; i < given.size(); ++i) {
    const double value = given.real(i);
    if (is_float(given.dtype()) || is_float(dtype)) {
      result.set_real(i, is_float(dtype) || std::abs(value) < 0x1p63 ? value : 0);
    } else {
      result.set_integer(i, given.integer(i));
    }
    if (!is_float(dtype) && result.real(i) != value)
      refuse("{} is not a value of {}", value, name_of(dtype));
  }
  return result;
}

/// The constant for an input of this type. One number serves for any shape of one element.
Value constant_for(Builder& builder, const Tensor& given, DType dtype, const Shape& shape) {
  Value value = builder.constant(converted(given, dtype));
  if (value.rank() == 0) value = reshape(value, Shape(shape.size(), 1));
  const auto may_equal = [&](const Index& a, const Index& b) {
    return builder.facts().assume_equal(a, b);
  };
  if (!std::ranges::equal(shape, value.shape(), may_equal))
    refuse("it has the shape {}, but its constant has [{}]", to_string(shape),
           fmt::join(given.shape(), ", "));
  return value;
}

}  // namespace

Value Inputs::add(const std::string& name, DType dtype, const std::vector<InputAxis>& axes) {
  Shape shape;
  for (const InputAxis& axis : axes) {
    if (axis.size >= 0) {
      shape.emplace_back(axis.size);
    } else if (axis.name.empty()) {
      shape.push_back(symbol(fmt::format("{}.{}", name, shape.size())));
    } else {
      shape.push_back(symbol(axis.name));
    }
  }
  names_.insert(name);
  const auto given = options_.constants.find(name);
  return given == options_.constants.end() ? builder_.input(name, dtype, shape)
                                           : constant_for(builder_, given->second, dtype, shape);
}

void Inputs::check_options_are_used() const {
  for (const auto& [name, value] : options_.constants) {
    if (!names_.contains(name))
      refuse("there is no input '{}' to fix: the model has '{}'", name, fmt::join(names_, "', '"));
  }
  for (const auto& [name, range] : options_.dims) {
    if (symbols_.contains(name)) continue;
    if (symbols_.empty()) refuse("there is no dimension '{}': every input size is fixed", name);
    refuse("there is no dimension '{}': the model has '{}'", name, fmt::join(symbols_, "', '"));
  }
}

Dim Inputs::symbol(const std::string& name) {
  symbols_.insert(name);
  const auto range = options_.dims.find(name);
  return Dim::named(name, range == options_.dims.end() ? DimRange() : range->second);
}

}  // namespace braze
