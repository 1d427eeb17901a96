#pragma once

// The inverse trigonometric and hyperbolic functions.

#include "braze/model.h"

namespace braze {

Value acos(const Value& x);
Value acosh(const Value& x);
Value asin(const Value& x);
Value asinh(const Value& x);
Value atan(const Value& x);
Value atanh(const Value& x);
/// The angle of the point (x, y), from -pi to pi.
Value atan2(const Value& y, const Value& x);

}  // namespace braze
