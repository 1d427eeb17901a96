#include "frontend/ops/fourier.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <functional>
#include <numbers>

#include "frontend/builder/private_primitives.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/rounding.h"
#include "frontend/ops/windows.h"
#include "ir/diagnostics.h"

namespace braze {
namespace {

/// A fixed length has tables of about its own size, which are made at compile time.
constexpr int64_t kLongest = int64_t{1} << 24;
/// One product beats several steps while it takes at most this many multiplications per element.
constexpr int64_t kMostPlainWork = 160;
/// Its matrix must also stay in a cache, even for a few terms that are padded to a great length.
constexpr int64_t kLargestMatrix = 1 << 17;
/// A larger radix makes fewer passes over memory, but more arithmetic.
constexpr double kUsualRadix = 32;
/// With a larger prime factor, a length is better replaced by a longer one that has none.
constexpr int64_t kLargestPrime = 512;

/// The sums `y[k] = x[0] + x[1] w^k + x[2] w^2k + ...` along the second last axis, where
/// `w = exp(sign * 2 pi i / length)`. There are at most `length` terms.
struct Sums {
  Index length;
  int sign;
  /// How many sums are wanted, and how many parts of each.
  Index count;
  int parts = 2;
  /// A real factor for each term.
  std::optional<Value> weights = {};
};

/// `exp(2 pi i power / length)`. It is exact on the axes, so that a real signal's first frequency
/// has no imaginary part.
std::complex<double> root_of_unity(int64_t power, int64_t length) {
  const int64_t quarters = 4 * (power % length + length);
  std::complex<double> root =
      std::polar(1.0, std::numbers::pi / 2 * static_cast<double>(quarters % length) /
                          static_cast<double>(length));
  for (int64_t turns = quarters / length % 4; turns > 0; --turns)
    root = {0 - root.imag(), root.real()};
  return root;
}

/// The constant `[count, 2]` whose row `i` is `root_of_unity(power(i), length)`.
Value table_of_roots(const Value& like, int64_t count, int64_t length,
                     const std::function<int64_t(int64_t)>& power) {
  Tensor table(like.dtype(), {count, 2});
  for (int64_t i = 0; i < count; ++i) {
    const std::complex<double> root = root_of_unity(power(i), length);
    table.set_real(2 * i, root.real());
    table.set_real(2 * i + 1, root.imag());
  }
  return Builder::of(like).constant(table);
}

/// `[rows, columns, 2]`, which holds `exp(sign * 2 pi i * row * column / length)`.
Value roots(const Value& like, const Index& rows, const Index& columns, const Index& length,
            int sign) {
  const auto count = (rows * columns).constant();
  const auto width = columns.constant();
  const auto period = length.constant();
  if (count && width && period) {
    const auto power = [&](int64_t i) { return sign * (i / *width) * (i % *width); };
    return reshape(table_of_roots(like, *count, *period, power), {rows, columns, 2});
  }
  Builder& builder = Builder::of(like);
  const Value whole = size_scalar(like, length);
  const Value angle =
      cast(builder.iota(length), DType::F64) / cast(whole, DType::F64) * (2 * std::numbers::pi);
  const Value sine = where(equal(2 * builder.iota(length), whole), 0, sin(angle) * sign);
  const Value power = append_axes(builder.iota(rows), 1) * builder.iota(columns) % whole;
  return take(cast(stack({cos(angle), sine}, 1), like.dtype()), power, 0);
}

Value times_i(const Value& z) { return concat({0 - slice(z, -1, 1, 1), slice(z, -1, 0, 1)}, -1); }

/// The real or complex `x`, times the complex `z`.
Value complex_product(const Value& x, const Value& z) {
  if (x.dim(-1) == 1) return x * z;
  return slice(x, -1, 0, 1) * z + slice(x, -1, 1, 1) * times_i(z);
}

Value weighted(const Value& x, const Sums& sums) {
  return sums.weights ? x * append_axes(*sums.weights, 1) : x;
}

/// Cuts or pads the terms of `x`.
Value with_terms(const Value& x, const Index& count) {
  const Index excess = x.dim(-2) - count;
  return prove_nonnegative(excess) ? slice(x, -2, 0, count) : pad(x, -2, 0, -excess);
}

/// The sums as one real product, whose matrix takes in the weights.
Value by_product(const Value& x, const Sums& sums) {
  const Value powers = roots(x, x.dim(-2), sums.count, sums.length, sums.sign);
  Value matrix = x.dim(-1) == 1 ? unsqueeze(powers, {1}) : stack({powers, times_i(powers)}, 1);
  matrix = merge_axes(slice(matrix, -1, 0, sums.parts), 2, 4);
  if (sums.weights) matrix = matrix * append_axes(*sums.weights, 2);
  const Value y = contract(x, matrix, 2);
  return reshape_axes(y, y.rank() - 1, y.rank(), {sums.count, sums.parts});
}

/// A few factors of `length` that are of about one size; or none, if it has a large prime factor.
std::vector<int64_t> radices_of(int64_t length) {
  const double steps = std::ceil(std::log2(length) / std::log2(kUsualRadix));
  std::vector<int64_t> primes;
  for (int64_t prime = 2; prime <= kLargestPrime; ++prime) {
    for (; length % prime == 0; length /= prime) primes.insert(primes.begin(), prime);
  }
  if (length > 1) return {};
  std::vector<int64_t> radices(std::max(static_cast<size_t>(steps), size_t{2}), 1);
  for (const int64_t prime : primes) *std::ranges::min_element(radices) *= prime;
  std::erase(radices, 1);
  return radices;
}

/// Stockham's form of the Cooley-Tukey algorithm, which needs no final permutation.
///
/// Between steps, `x` is `[..., rest, done, parts]`: for each start below `rest`, the transform of
/// the `done` terms that lie `rest` apart. A step merges `radix` of these transforms into one.
Value by_steps(Value x, const Sums& sums, const std::vector<int64_t>& radices) {
  const int axis = x.rank() - 2;
  Index rest = sums.length;
  Index done = 1;
  // The first step leaves out the terms that are all padding.
  const Index stride = rest / radices.front();
  x = unsqueeze(with_terms(weighted(x, sums), ceil_div(x.dim(-2), stride) * stride), {-2});
  for (const int64_t radix : radices) {
    rest = rest / radix;
    x = move_axis(reshape_axes(x, axis, axis + 1, {x.dim(axis) / rest, rest}), axis, axis + 2);
    if (done != 1) x = complex_product(x, roots(x, done, radix, done * radix, sums.sign));
    const Index count = rest == 1 ? ceil_div(sums.count, done) : radix;
    x = by_product(x, {radix, sums.sign, count, rest == 1 ? sums.parts : 2});
    x = merge_axes(swap_axes(x, axis + 1, axis + 2), axis + 1, axis + 3);
    done = done * radix;
  }
  return with_terms(squeeze(x, {axis}), sums.count);
}

/// The least length from `least` on that is 4, 5, 6 or 7 times a power of two.
int64_t smooth_length(int64_t least) {
  int64_t unit = 1;
  while (8 * unit < least) unit *= 2;
  return (least + unit - 1) / unit * unit;
}

/// Bluestein's algorithm. Since `2nk = n^2 + k^2 - (k - n)^2`, the sums are a convolution between
/// two chirps, and transforms of any longer length can compute that.
Value by_convolution(const Value& x, const Sums& sums, int64_t length) {
  const int64_t terms = Polynomial::offset(x.dim(-2));
  const int64_t count = Polynomial::offset(sums.count);
  const int64_t longer = smooth_length(terms + count - 1);
  const auto chirp = [&](int64_t size) {
    return table_of_roots(x, size, 2 * length, [&](int64_t n) { return sums.sign * n * n; });
  };
  const Value filter = table_of_roots(x, longer, 2 * length, [&](int64_t n) {
    const int64_t lag = n < count ? n : longer - n;
    return -sums.sign * lag * lag;
  });
  const std::vector<int64_t> radices = radices_of(longer);
  const Sums forward = {longer, -1, longer};
  const Value spectrum =
      complex_product(by_steps(complex_product(weighted(x, sums), chirp(terms)), forward, radices),
                      by_steps(filter, forward, radices) / longer);
  const Value y = complex_product(by_steps(spectrum, {longer, 1, count}, radices), chirp(count));
  return slice(y, -1, 0, sums.parts);
}

Value evaluate(const Value& x, const Sums& sums) {
  const auto length = sums.length.constant();
  const Index matrix_size = x.dim(-2) * x.dim(-1) * sums.count * sums.parts;
  if (!length || prove_at_most(matrix_size, min(kMostPlainWork * sums.length, kLargestMatrix)))
    return by_product(x, sums);
  const std::vector<int64_t> radices = radices_of(*length);
  if (radices.empty()) return by_convolution(x, sums, *length);
  return radices.size() == 1 ? by_product(x, sums) : by_steps(x, sums, radices);
}

void check_transform(const Value& x, const Fourier& how) {
  if (!is_float(x.dtype()) || x.rank() < 2 || (x.dim(-1) != 1 && x.dim(-1) != 2))
    refuse("it takes floats whose last axis has a size of 1 or 2, not {}", type_of(x));
  if (how.is_one_sided && x.dim(-1) != (how.is_inverse ? 2 : 1)) {
    refuse("a one-sided {}, not {}",
           how.is_inverse ? "inverse takes complex numbers" : "transform takes real numbers",
           type_of(x));
  }
  if (!Builder::of(x).facts().assume(how.length - 1, "a transform's length to be at least 1"))
    refuse("the transform's length must be at least 1, not {}", how.length);
  if (prove_at_most(kLongest + 1, how.length))
    refuse("the transform's length must be at most {}, not {}", kLongest, how.length);
}

/// The transform along the second last axis of the wide `x`. Only a forward one has a `window`.
Value transformed(const Value& x, const Fourier& how, const std::optional<Value>& window) {
  Builder& builder = Builder::of(x);
  const Index length = builder.facts().resolve(how.length);
  const Index spectrum = how.is_one_sided ? length / 2 + 1 : length;
  const Index most = how.is_inverse ? spectrum : length;
  // The tables of a fixed length need a fixed number of terms.
  const bool pads = length.constant() && (!x.dim(-2).constant() || x.dim(-2) == 0);
  const Value terms = with_terms(x, pads ? most : min(x.dim(-2), most));
  if (!how.is_inverse) return evaluate(terms, {length, -1, spectrum, 2, window});

  const Value whole = size_scalar(x, length);
  const Value share = 1 / cast(whole, x.dtype());
  if (!how.is_one_sided)
    return evaluate(terms, {length, 1, length, 2, broadcast_to(share, {terms.dim(-2)})});
  // Each frequency also stands for its conjugate, but for the one or two that are their own.
  const Value twice = 2 * builder.iota(terms.dim(-2));
  const Value weights = where(equal(twice, 0) | equal(twice, whole), share, 2 * share);
  return evaluate(terms, {length, 1, length, 1, weights});
}

}  // namespace

Value fourier_transform(const Value& x, int axis, const Fourier& how) {
  check_transform(x, how);
  axis = normalize_axis(axis, x.rank());
  if (axis == x.rank() - 1) refuse("the last axis holds a number's parts, and has no transform");
  const int last = x.rank() - 2;
  return rounded_once(x, [&](const Value& v) {
    return move_axis(transformed(move_axis(v, axis, last), how, std::nullopt), last, axis);
  });
}

Value short_time_transform(const Value& x, const Index& step, const std::optional<Value>& window,
                           const Fourier& how) {
  check_transform(x, how);
  if (x.rank() != 3) refuse("the signal must have 3 axes, not {}", to_string(x.shape()));
  SizeFacts& facts = Builder::of(x).facts();
  if (!facts.assume(step - 1, "a step of at least 1"))
    refuse("the step must be at least 1, not {}", step);
  if (window && (window->dtype() != x.dtype() || window->rank() != 1 ||
                 !facts.assume_equal(window->dim(0), how.length)))
    refuse("the window {} does not fit frames of {} in {}", type_of(*window), how.length,
           type_of(x));
  WindowAxis frames = {.size = how.length, .count = 0, .stride = facts.resolve(step)};
  frames.count = window_count(x, frames, x.dim(1), false);
  return rounded_once(x, [&](const Value& v) {
    const Value framed = transpose(windows(swap_axes(v, 1, 2), {frames}, 0), {0, 3, 2, 1});
    return transformed(framed, how, window ? std::optional(widen(*window)) : std::nullopt);
  });
}

}  // namespace braze
