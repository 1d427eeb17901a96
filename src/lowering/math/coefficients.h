#pragma once

// What tools/fit_math.py computes. A polynomial lists its constant term first, and stands as P in
// the identity beside it.

#include <cstdint>
#include <vector>

namespace braze::math {

struct Coefficients {
  /// ln 2 in two parts. The product of the first and any exponent is exact.
  double ln2_high;
  double ln2_low;
  /// e^r = 1 + r P(r), for |r| <= ln 2 / 2.
  std::vector<double> exp;
  /// r coth(r) = 1 + r^2 P(r^2), for |r| <= ln 2 / 4.
  std::vector<double> tanh;
  /// r coth(r / 2) = 2 + r^2 P(r^2), for |r| <= ln 2 / 2.
  std::vector<double> sigmoid;
  /// log(m) = s + s^3 P(s^2), where s = 2 (m - 1) / (m + 1) and m is within a factor sqrt(2) of 1.
  std::vector<double> log;
  /// sin(r) = r + r^3 P(r^2) and cos(r) = 1 + r^2 P(r^2), for |r| <= pi / 4.
  std::vector<double> sin;
  std::vector<double> cos;
  /// The binary fraction 2^-precision / (2 pi), most significant word first.
  std::vector<uint32_t> turn_words;
  /// erf(x) = w (erf_cubic - w^2), where w = x numerator(x^2) / denominator(x^2), for |x| up to
  /// erf_limit. There it evaluates to exactly 1, whether or not Fma rounds twice.
  std::vector<double> erf_numerator;
  std::vector<double> erf_denominator;
  double erf_cubic;
  double erf_limit;
};

const Coefficients& float32_coefficients();
const Coefficients& float64_coefficients();

/// For a float64 power, which needs about ten more bits from both functions.
struct PowerCoefficients {
  /// log(m) = s + s^3 / 12 + s^5 P(s^2), with s as above.
  std::vector<double> log;
  /// e^r = 1 + r + r^2 / 2 + r^3 P(r).
  std::vector<double> exp;
};

const PowerCoefficients& power_coefficients();

}  // namespace braze::math
