#include "frontend/ops/packing.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "frontend/builder/builder.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "ir/diagnostics.h"

namespace braze {
namespace {

int group_bits(const Packing& how) {
  if (how.radix < 2 || how.radix > 256)
    refuse("the radix must be from 2 to 256, not {}", how.radix);
  if (how.group < 1) refuse("a group must have at least 1 code, not {}", how.group);
  int64_t numbers = 1;
  for (int64_t i = 0; i < how.group; ++i) {
    if (numbers > INT64_MAX / how.radix)
      refuse("{} codes of radix {} do not fit in an int64", how.group, how.radix);
    numbers *= how.radix;
  }
  return std::bit_width(static_cast<uint64_t>(numbers - 1));
}

int word_bits(DType dtype) {
  if (dtype != DType::U8 && dtype != DType::U32)
    refuse("packed words must be uint8 or uint32, not {}", name_of(dtype));
  return 8 * size_of(dtype);
}

DType holding(int bits) { return bits <= 8 ? DType::U8 : bits <= 32 ? DType::U32 : DType::U64; }

/// The last axis as `[runs, length]`, with zeros to fill the last run.
Value in_runs(const Value& x, int64_t length) {
  const Index runs = ceil_div(x.dim(-1), length);
  return reshape_axes(pad(x, -1, 0, runs * length - x.dim(-1)), x.rank() - 1, x.rank(),
                      {runs, length});
}

/// The first `count` elements of all the runs in `x`.
Value from_runs(const Value& x, const Index& count) {
  return slice(merge_axes(x, x.rank() - 2, x.rank()), -1, 0, count);
}

/// `refielded`, where neither width divides the other. Each field gathers those that it overlaps.
Value straddling(const Value& x, int from, int to, const Index& count) {
  const Value start = Builder::of(x).iota(count) * to;
  const Value first = start / from;
  const Value skipped = cast(start % from, x.dtype());
  const Value last = size_scalar(x, x.dim(-1) - 1);
  Value field = take(x, first, -1) >> skipped;
  for (int i = 1; i * from < to + from - std::gcd(from, to); ++i) {
    const Value next = where(less_equal(first + i, last), take(x, minimum(first + i, last), -1), 0);
    field = field | next << (i * from - skipped);
  }
  return field;
}

/// Reads a stream of fields of `from` bits as `count` fields of `to` bits.
Value refielded(const Value& x, int from, int to, const Index& count) {
  const Value wide = cast(x, holding(std::max(from, to)));
  const auto mask = static_cast<int64_t>((uint64_t{1} << to) - 1);
  if (from % to == 0) {
    const Value shifts = cast(Builder::of(x).iota(from / to) * to, wide.dtype());
    return cast(from_runs(append_axes(wide, 1) >> shifts & mask, count), holding(to));
  }
  if (to % from != 0) return cast(straddling(wide, from, to, count) & mask, holding(to));
  const Value runs = in_runs(wide, to / from);
  Value field = at_position(runs, -1, 0);
  for (int i = 1; i < to / from; ++i) field = field | at_position(runs, -1, i) << i * from;
  return slice(field, -1, 0, count);
}

}  // namespace

Value pack_codes(const Value& codes, const Packing& how, DType dtype) {
  if (codes.dtype() != DType::U8) refuse("codes must be uint8, not {}", name_of(codes.dtype()));
  const int bits = group_bits(how);
  const Value digits = cast(in_runs(codes, how.group), holding(bits));
  Value numbers = at_position(digits, -1, how.group - 1);
  for (int64_t i = how.group - 2; i >= 0; --i)
    numbers = numbers * how.radix + at_position(digits, -1, i);
  const int word = word_bits(dtype);
  return refielded(numbers, bits, word, ceil_div(numbers.dim(-1) * bits, word));
}

Value unpack_codes(const Value& words, const Packing& how, const Index& count) {
  const int bits = group_bits(how);
  const int word = word_bits(words.dtype());
  const Index groups = ceil_div(count, how.group);
  const Index needed = ceil_div(groups * bits, word);
  if (!Builder::of(words).facts().assume_equal(words.dim(-1), needed))
    refuse("{} codes take {} words, not {}", count, needed, words.dim(-1));
  Value rest = refielded(words, word, bits, groups);
  std::vector<Value> digits;
  for (int64_t i = 1; i < how.group; ++i) {
    digits.push_back(cast(rest % how.radix, DType::U8));
    rest = rest / how.radix;
  }
  digits.push_back(cast(rest, DType::U8));
  return from_runs(stack(digits, words.rank()), count);
}

}  // namespace braze
