#pragma once

// Describing how two tensors differ, for the messages of failed tests.

#include <string>

#include "values/reference.h"

namespace braze::test {

/// The tensor's dtype and shape, as in "float32[3, 37]".
std::string type_of(const Tensor& tensor);
/// The first difference beyond `tolerance`, as in "has 1, not 2, at element 0 of int8[4]". It is
/// empty if there is none.
std::string first_difference(const Tensor& actual, const Tensor& expected, Tolerance tolerance);

}  // namespace braze::test
