#pragma once

#include <string>

#include "values/reference.h"

namespace braze::test {

/// As "float32[3, 37]".
std::string type_of(const Tensor& tensor);
/// As "has 1, not 2, at element 0 of int8[4]". Empty if there is none.
std::string first_difference(const Tensor& actual, const Tensor& expected, Tolerance tolerance);

}  // namespace braze::test
