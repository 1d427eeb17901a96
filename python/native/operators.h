#pragma once

// What the generated bindings of the operator library need. tools/op_bindings.py writes them.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "braze/primitives.h"

namespace braze::python {

/// A number takes the dtype of the value beside it.
inline Operand operand_of(nanobind::handle x) {
  if (nanobind::isinstance<Value>(x)) return nanobind::cast<Value>(x);
  if (nanobind::isinstance<nanobind::float_>(x)) return nanobind::cast<double>(x);
  return nanobind::cast<int64_t>(nanobind::int_(x));
}

/// Adds each of the library's functions to `value`, and its enums and structs to `module`.
void bind_operators(nanobind::module_& module, nanobind::class_<Value>& value);

}  // namespace braze::python
