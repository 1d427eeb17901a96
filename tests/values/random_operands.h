#pragma once

// What the steps of a random graph draw on: chance, the sizes of its runs, and operands whose
// elements are small enough for every result to be exact.

#include <algorithm>
#include <cmath>
#include <limits>

#include "braze/primitives.h"
#include "frontend/builder/builder.h"
#include "ir/dtype.h"
#include "values/reference.h"

namespace braze::test {

constexpr int kRuns = 6;
constexpr int kMaxRank = 5;
constexpr int64_t kMaxElements = 100'000;
/// The largest magnitude in a random input or constant.
constexpr int kSmall = 6;
constexpr double kUnbounded = std::numeric_limits<double>::infinity();

/// A value and, if it is a float, a bound on the size of its elements.
struct Bounded {
  Value value;
  double bound;

  const Value* operator->() const { return &value; }
  [[nodiscard]] Bounded with(const Value& other) const { return {other, bound}; }
};

/// The limit up to which `dtype` holds every whole number exactly. It is infinite unless a float.
inline double exact_limit(DType dtype) {
  return is_float(dtype) ? 1 / ulp(dtype, 1) * 2 : kUnbounded;
}

inline Shape replaced(Shape shape, int axis, const Dim& size) {
  shape[axis] = size;
  return shape;
}

/// The base of the graph generator. It chooses the sizes of every run first, so that a step can see
/// whether it suits them all.
class RandomOperands {
 protected:
  explicit RandomOperands(uint64_t seed) : random_(seed) { choose_sizes(); }

  // Chance. No expression draws twice, since C++ would leave the order to the compiler.

  int between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }
  bool one_in(int n) { return random_() % n == 0; }
  template <typename T>
  T pick(const std::vector<T>& choices) {
    return choices[random_() % choices.size()];
  }
  int any_axis(const Bounded& x) { return between(0, x->rank() - 1); }
  DType any_dtype() { return one_in(2) ? DType::F32 : kAllDTypes[random_() % kAllDTypes.size()]; }
  Dim any_dim() {
    if (one_in(40)) return pick<Dim>({0, 64, 130});
    if (one_in(2)) return pick(symbols_);
    // Sizes in the first list leave the last vector with just one lane on, or just one off.
    return one_in(4) ? pick<Dim>({7, 9, 15, 17, 33}) : pick<Dim>({1, 2, 3, 4, 6, 8, 16, 35});
  }

  Shape any_shape() {
    Shape shape(between(1, 4));
    std::ranges::generate(shape, [&] { return any_dim(); });
    return is_affordable(shape) ? shape : any_shape();
  }

  // Sizes.

  void choose_sizes() {
    for (Sizes& sizes : sizes_) {
      for (const char* name : {"A", "B", "C"}) sizes[name] = pick<int>({1, 2, 3, 5, 8, 9, 16, 21});
    }
    const std::vector<std::string> names = {"A", "B", "C"};
    sizes_[0][pick(names)] = 0;
    sizes_[1] = {{"A", 1}, {"B", 1}, {"C", 1}};
    const int long_size = pick<int>({64, 67, 300, 1031, 5003});
    sizes_[2][pick(names)] = long_size;
    if (one_in(3)) sizes_[3][pick(names)] = 0;
    if (one_in(2)) sizes_[4][pick(names)] = 48;
    for (const std::string& name : names) {
      DimRange range = {.min = long_size, .max = 0};
      for (const Sizes& sizes : sizes_)
        range = {std::min(range.min, sizes.at(name)), std::max(range.max, sizes.at(name))};
      symbols_.push_back(Dim::named(name, one_in(4) ? range : DimRange()));
    }
  }

  [[nodiscard]] double largest(const Dim& dim) const {
    int64_t size = 0;
    for (const Sizes& sizes : sizes_) size = std::max(size, size_at(dim, sizes));
    return static_cast<double>(size);
  }

  [[nodiscard]] bool is_affordable(const Shape& shape) const {
    return shape.size() <= kMaxRank && largest(product(shape)) <= kMaxElements;
  }

  [[nodiscard]] bool broadcasts_to(const Shape& from, const Shape& to) const {
    const auto stretches = [&](const Dim& a, const Dim& b) {
      return std::ranges::all_of(sizes_, [&](const Sizes& sizes) {
        return size_at(a, sizes) == 1 || size_at(a, sizes) == size_at(b, sizes);
      });
    };
    return from.size() <= to.size() &&
           std::equal(from.rbegin(), from.rend(), to.rbegin(), stretches);
  }

  /// A new name for `dim`, which may stand for 1 instead in some runs.
  Dim alias(const Dim& dim, bool may_be_one) {
    const std::string name = "S" + std::to_string(sizes_[0].size());
    for (Sizes& sizes : sizes_) {
      const int64_t size = may_be_one && one_in(2) ? 1 : size_at(dim, sizes);
      sizes[name] = size;
    }
    return Dim::named(name);
  }

  // Operands.

  Tensor small_numbers(DType dtype, const std::vector<int64_t>& shape) {
    const int high = dtype == DType::Bool ? 1 : kSmall;
    return random_integers(dtype, shape, is_float(dtype) || is_signed(dtype) ? -high : 0, high,
                           random_);
  }

  /// A new constant or input.
  Bounded source(DType dtype, Shape shape) {
    const bool is_fixed =
        std::ranges::all_of(shape, [](const Dim& d) { return d.constant().has_value(); });
    if (is_fixed && !pool_.empty() && one_in(2)) {
      return {model_.constant(small_numbers(dtype, shape_at(shape, {}))), kSmall};
    }
    for (Dim& dim : shape) {
      const Atom* atom = as_atom(dim);
      if (!dim.constant() && (atom == nullptr || atom->kind != AtomKind::Symbol))
        dim = alias(dim, false);
    }
    const std::string name = "x" + std::to_string(runs_[0].size());
    for (int run = 0; run < kRuns; ++run) {
      runs_[run][name] = small_numbers(dtype, shape_at(shape, sizes_[run]));
    }
    return {model_.input(name, dtype, shape), kSmall};
  }

  /// Something that broadcasts to `shape`: an earlier value, positions along an axis, or a source.
  Bounded partner(DType dtype, Shape shape) {
    std::vector<Bounded> earlier;
    for (const Bounded& x : pool_) {
      if (broadcasts_to(x->shape(), shape)) earlier.push_back(x);
    }
    if (!earlier.empty() && one_in(2)) return convert(pick(earlier), dtype);
    if (!shape.empty() && one_in(6)) {
      const int axis = between(0, static_cast<int>(shape.size()) - 1);
      const Value positions = Builder::of(model_).iota(shape[axis]);
      return convert(
          {reshape(positions, replaced(Shape(shape.size(), 1), axis, shape[axis])), kUnbounded},
          dtype);
    }
    for (Dim& dim : shape) {
      if (one_in(3)) dim = one_in(3) ? alias(dim, true) : 1;
    }
    if (!shape.empty() && one_in(3)) shape.erase(shape.begin());
    return source(dtype, shape);
  }

  /// `x`, clamped or wrapped if its magnitude may exceed `limit`, which must be at least 1.
  Bounded within(const Bounded& x, double limit) {
    if (!is_float(x->dtype()) || x.bound <= limit) return x;
    const double bound = std::floor(std::min<double>(limit, kSmall));
    if (x.bound == kUnbounded || one_in(3))
      return {minimum(maximum(x.value, -bound), bound), bound};
    const double modulus = bound + 1;
    return {cast(cast(x.value, DType::I64) % modulus, x->dtype()), bound};
  }

  Bounded convert(const Bounded& x, DType dtype) {
    if (x->dtype() == dtype) return x;
    if (x->dtype() == DType::Bool || dtype == DType::Bool) return {cast(x.value, dtype), 1};
    if (is_integer(x->dtype())) return {cast(is_float(dtype) ? x.value & 15 : x.value, dtype), 15};
    const Bounded fitted = within(x, is_float(dtype) ? exact_limit(dtype) : 127);
    return fitted.with(cast(is_unsigned(dtype) ? abs(fitted.value) : fitted.value, dtype));
  }

  Bounded as_number(const Bounded& x) {
    return x->dtype() == DType::Bool ? convert(x, DType::F32) : x;
  }

  Random random_;
  Model model_;
  std::array<Sizes, kRuns> sizes_;
  std::vector<Dim> symbols_;
  std::vector<NamedTensors> runs_ = std::vector<NamedTensors>(kRuns);
  /// The values so far.
  std::vector<Bounded> pool_;
};

}  // namespace braze::test
