// Sine and cosine of any float. The angle becomes a fixed-point count of turns, in integer
// arithmetic whose overflow drops the whole turns (Payne and Hanek's reduction).

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <vector>

#include "lowering/math/floats.h"
#include "lowering/math/functions.h"

namespace braze::math {
namespace {

using std::numbers::pi;

/// A long number in uint32 digits, the most significant first.
using Words = std::vector<Expr>;

/// `count` words of `table`, starting `offset` bits in. A barrel shifter, so that it needs no load.
Words window(const std::vector<uint32_t>& table, const Expr& offset, size_t count) {
  Words words;
  for (const uint32_t word : table) words.push_back(integer_literal(DType::U32, word));
  for (size_t step = std::bit_floor(table.size() - count - 1); step > 0; step /= 2) {
    const Expr stays = equal(offset & (32 * step), 0);
    const size_t needed = std::min(count + step, words.size() - step);
    for (size_t i = 0; i < needed; ++i) words[i] = select(stays, words[i], words[i + step]);
  }
  const Expr shift = offset & 31;
  for (size_t i = 0; i < count; ++i) words[i] = words[i] << shift | words[i + 1] >> (32 - shift);
  words.resize(count);
  return words;
}

/// The fractional part of `integer * fraction`.
Words multiply(const Words& integer, const Words& fraction) {
  const auto wide = [](const Expr& word) { return cast(word, DType::U64); };
  Words product(fraction.size(), integer_literal(DType::U32, 0));
  for (size_t place = 0; place < integer.size(); ++place) {
    const Expr digit = wide(integer[integer.size() - 1 - place]);
    Expr carry = integer_literal(DType::U64, 0);
    for (size_t i = fraction.size(); i-- > place;) {
      const Expr sum = digit * wide(fraction[i]) + wide(product[i - place]) + carry;
      product[i - place] = cast(sum, DType::U32);
      carry = sum >> 32;
    }
  }
  return product;
}

/// The fractional part of `angle / (2 pi)`, for an angle of at least 1/2.
Words turns_of(const Expr& angle) {
  const Format format = format_of(angle->dtype);
  const int64_t leading_one = int64_t{1} << format.fraction_bits;
  const Expr significand = (bits_of(angle) & (leading_one - 1)) | leading_one;
  Words digits = {cast(significand, DType::U32)};
  if (angle->dtype == DType::F64)
    digits.insert(digits.begin(), cast(significand >> 32, DType::U32));
  const Expr exponent =
      cast(bits_of(angle) >> format.fraction_bits, DType::U32) - (format.bias - 1);
  // Take three words for each digit. Truncating the table spoils the last third of the product, and
  // up to another third cancels when the angle is close to a multiple of pi / 2.
  Words turns = multiply(digits, window(format.fitted.turn_words, exponent, 3 * digits.size()));
  turns.resize(2 * digits.size());
  return turns;
}

/// An angle as `quadrant * pi / 2 + rest`, with a uint32 quadrant and |rest| <= pi / 4.
struct Angle {
  Expr quadrant;
  Expr rest;
};

Angle reduce(const Expr& magnitude) {
  Words turns = turns_of(magnitude);
  const Expr quadrant = (turns[0] + (1 << 29)) >> 30;
  turns[0] = bitcast(turns[0] - (quadrant << 30), DType::I32);
  const auto pair = [&](size_t i) {
    return fma(cast(turns[i], DType::F64), 0x1p32, cast(turns[i + 1], DType::F64));
  };
  const Expr fraction = turns.size() == 2 ? pair(0) : fma(pair(2), 0x1p-64, pair(0));
  const Expr rest = cast(fraction * std::ldexp(2 * pi, -64), magnitude->dtype);
  const Expr is_small = less(magnitude, pi / 4);
  return {select(is_small, 0, quadrant), select(is_small, magnitude, rest)};
}

/// sin(|x| + quarter_turns * pi / 2)
Expr shifted_sine(const Expr& x, int quarter_turns) {
  const Coefficients& fitted = format_of(x->dtype).fitted;
  const auto [start, r] = reduce(abs(x));
  const Expr quadrant = start + quarter_turns;
  const Expr sine = fma(r * r * r, polynomial(r * r, fitted.sin), r);
  const Expr cosine = fma(r * r, polynomial(r * r, fitted.cos), 1);
  const Expr value = select(equal(quadrant & 1, 0), sine, cosine);
  return select(less(abs(x), kInfinity), select(equal(quadrant & 2, 0), value, -value), kNaN);
}

}  // namespace

Expr sin(const Expr& x) { return times_sign_of(shifted_sine(x, 0), x); }
Expr cos(const Expr& x) { return shifted_sine(x, 1); }

}  // namespace braze::math
