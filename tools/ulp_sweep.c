// The comparison of ulp_sweep.py, without branches so that it is vectorised.

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

static uint64_t bits_of(double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

static double from_bits(uint64_t bits) {
  double value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

/// One over the gap between the float32s around `exact`.
static double inverse_ulp(double exact) {
  const uint64_t bias = DBL_MAX_EXP - 1, least = bias + FLT_MIN_EXP - 1;
  const uint64_t exponent = bits_of(fabs(exact)) >> (DBL_MANT_DIG - 1);
  const uint64_t gap = (exponent < least ? least : exponent) - (FLT_MANT_DIG - 1);
  return from_bits((2 * bias - gap) << (DBL_MANT_DIG - 1));
}

/// In ULPs, and never NaN. A wrong NaN, infinity, zero or sign is infinitely wrong.
static double error_of(double actual, double exact) {
  const double rounded = (float)exact;
  const bool is_identical = bits_of(actual) == bits_of(rounded);
  const bool must_be_identical = (fabs(rounded) == INFINITY) | (exact == 0);
  const bool has_wrong_sign = (bits_of(actual) ^ bits_of(exact)) >> 63;

  double error = fabs(actual - exact) * inverse_ulp(exact);
  error = must_be_identical ? (is_identical ? 0 : INFINITY) : error;
  error = (has_wrong_sign | isnan(actual)) ? INFINITY : error;
  return isnan(exact) ? (isnan(actual) ? 0 : INFINITY) : error;
}

/// Returns the largest error. If that is above `bar`, also stores its first index in `where`.
double largest_error(const float* actual, const double* exact, int64_t count, double bar,
                     int64_t* where) {
  // Errors are ordered as their bits are, and a maximum of integers may be taken in any order.
  uint64_t largest = 0;
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t error = bits_of(error_of(actual[i], exact[i]));
    largest = error > largest ? error : largest;
  }
  if (from_bits(largest) > bar) {
    int64_t i = 0;
    while (bits_of(error_of(actual[i], exact[i])) != largest) ++i;
    *where = i;
  }
  return from_bits(largest);
}
