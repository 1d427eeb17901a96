#include "ir/index/index.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>

namespace braze {

void PrintTo(const Index& e, std::ostream* out) { *out << to_string(e); }

namespace {

class IndexAlgebra : public testing::Test {
 protected:
  const Index M = "M", N = "N";
  const Index i = variable("i", M), j = variable("j", N), k = variable("k", 8);
};

TEST_F(IndexAlgebra, KeepsPolynomialsCanonical) {
  EXPECT_EQ((M + N) * (M - N), M * M - N * N);
  EXPECT_EQ(min(M, N), min(N, M));
  EXPECT_EQ((M + 3 - M).constant(), 3);
  EXPECT_NE(M, N);
}

TEST_F(IndexAlgebra, UndoesFlattening) {
  EXPECT_EQ((i * N + j) / N, i);
  EXPECT_EQ((i * N + j) % N, j);
  EXPECT_EQ(((i * N + j) * 8 + k) / (N * 8), i);
  EXPECT_EQ(((i * N + j) * 8 + k) % (N * 8), j * 8 + k);
  EXPECT_EQ((i * 8 + k) / 32, i / 4);
}

TEST_F(IndexAlgebra, NeedsABoundToUndoFlattening) { EXPECT_NE((j * N + i) / N, j); }

TEST_F(IndexAlgebra, RoundsDown) {
  EXPECT_EQ(Index(-7) / 2, -4);
  EXPECT_EQ(Index(-7) % 2, 1);
  EXPECT_EQ(ceil_div(N * 8 + 1, 8), N + 1);
}

TEST_F(IndexAlgebra, ProvesSymbolicBounds) {
  EXPECT_TRUE(prove_at_most(i * N + j, M * N - 1));
  EXPECT_FALSE(prove_at_most(i * N + j, M * N - 2));
  EXPECT_TRUE(prove_at_most(N / 8 * 8, N));
  EXPECT_EQ(min(j, N), j);
}

TEST_F(IndexAlgebra, FindsStrides) {
  EXPECT_EQ(coefficient_of(i * N * 8 + j / 2, i), N * 8);
  EXPECT_EQ(coefficient_of(i * N * 8 + j / 2, j), std::nullopt);
}

TEST_F(IndexAlgebra, BroadcastsZeroWithOneToZero) {
  EXPECT_EQ(substitute(broadcast_size(M, N), {{"M", 0}, {"N", 1}}), 0);
  EXPECT_EQ(substitute(broadcast_size(M, N), {{"M", 1}, {"N", 5}}), 5);
}

TEST_F(IndexAlgebra, RefusesToOverflow) {
  const Index huge = int64_t{1} << 40;
  EXPECT_THROW(N * huge * huge, IndexOverflow);
}

// Properties. Each random index is built beside its values at several points, in plain arithmetic.

constexpr int kPoints = 24;

struct Sampled {
  Index index;
  /// The index as it was written, before any simplification.
  std::string text;
  std::array<int64_t, kPoints> values = {};
};

template <typename Arithmetic>
Sampled combine(const Sampled& a, const char* name, const Sampled& b, Index index,
                Arithmetic arithmetic) {
  Sampled result{std::move(index), "(" + a.text + " " + name + " " + b.text + ")"};
  std::ranges::transform(a.values, b.values, result.values.begin(), arithmetic);
  return result;
}

int64_t modulo(int64_t a, int64_t b) { return (a % b + b) % b; }

Sampled operator+(const Sampled& a, const Sampled& b) {
  return combine(a, "+", b, a.index + b.index, std::plus{});
}
Sampled operator-(const Sampled& a, const Sampled& b) {
  return combine(a, "-", b, a.index - b.index, std::minus{});
}
Sampled operator*(const Sampled& a, const Sampled& b) {
  return combine(a, "*", b, a.index * b.index, std::multiplies{});
}
Sampled operator/(const Sampled& a, const Sampled& b) {
  return combine(a, "/", b, a.index / b.index,
                 [](int64_t x, int64_t y) { return (x - modulo(x, y)) / y; });
}
Sampled operator%(const Sampled& a, const Sampled& b) {
  return combine(a, "%", b, a.index % b.index, modulo);
}
Sampled min(const Sampled& a, const Sampled& b) {
  return combine(a, "min", b, min(a.index, b.index), std::ranges::min);
}
Sampled max(const Sampled& a, const Sampled& b) {
  return combine(a, "max", b, max(a.index, b.index), std::ranges::max);
}

Sampled number(int64_t value) {
  Sampled result{value, std::to_string(value)};
  result.values.fill(value);
  return result;
}

class RandomIndices : public testing::Test {
 protected:
  static constexpr int kTrials = 4000;

  RandomIndices() {
    add_symbol("A", {.min = 1});
    add_symbol("B", {.min = 2, .max = 9});
    add_symbol("C", {});
    add_variable("i", leaf("A"));
    add_variable("j", leaf("B"));
    add_variable("k", number(4));
    add_variable("triangular", leaf("i") + number(1));
    add_variable("ragged", leaf("C") / number(4) + number(1));
    // "flat" equals i*B + j at every point, so that one may be substituted for the other.
    leaves_["flat"] = {variable("flat", (leaf("A") * leaf("B")).index), "flat", flattened().values};
  }

  const Sampled& leaf(const std::string& name) { return leaves_.at(name); }
  Sampled flattened() { return leaf("i") * leaf("B") + leaf("j"); }

  int64_t value_at(const Index& e, int point) {
    return evaluate(e, [&](const Atom& atom) { return leaf(atom.name).values[point]; });
  }

  testing::AssertionResult has_values_of(const Index& e, const Sampled& expected) {
    for (int point = 0; point < kPoints; ++point) {
      if (value_at(e, point) == expected.values[point]) continue;
      auto failure = testing::AssertionFailure() << expected.text << " is not " << to_string(e);
      for (const auto& [name, leaf] : leaves_) failure << ", " << name << "=" << leaf.values[point];
      return failure;
    }
    return testing::AssertionSuccess();
  }

  Sampled any(int depth = 3) {
    if (depth == 0) return between(0, 3) == 0 ? number(between(-4, 8)) : any_leaf();
    Sampled a = any(depth - 1);
    switch (between(0, 9)) {
      case 0:
        return a + any(depth - 1);
      case 1:
        return a - any(depth - 1);
      case 2:
        return a * any(depth / 2);
      case 3:
        return a / positive(depth - 1);
      case 4:
        return a % positive(depth - 1);
      case 5:
        return min(a, any(depth - 1));
      case 6:
        return max(a, any(depth - 1));
      // Flattened subscripts, which is what most rules are about.
      case 7:
        return a * leaf("B") + leaf("j");
      case 8:
        return a * number(4) + leaf("k");
      default:
        return a;
    }
  }

  Sampled positive(int depth) {
    switch (between(0, depth > 0 ? 5 : 2)) {
      case 0:
        return number(between(1, 12));
      case 1:
        return leaf("A");
      case 2:
        return leaf("B");
      case 3:
        return leaf("C") + positive(0);
      case 4:
        return max(any(depth - 1), number(1));
      default: {
        const Sampled factor = positive(0);
        return factor * positive(depth - 1);
      }
    }
  }

 private:
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % (high - low + 1));
  }

  Sampled any_leaf() {
    return std::next(leaves_.begin(), between(0, std::ssize(leaves_) - 1))->second;
  }

  /// A number from `low` to `high` that favours the ends, where bounds go wrong.
  int64_t sample(int64_t low, int64_t high) {
    return std::clamp(between(low - 2, high + 2), low, high);
  }

  void add_symbol(const std::string& name, DimRange range) {
    Sampled& symbol = leaves_[name] = {Dim::named(name, range), name};
    for (int64_t& value : symbol.values)
      value = sample(range.min, std::min<int64_t>(range.max, 13));
  }

  void add_variable(const std::string& name, const Sampled& extent) {
    Sampled& counter = leaves_[name] = {variable(name, extent.index), name};
    for (int p = 0; p < kPoints; ++p) counter.values[p] = sample(0, extent.values[p] - 1);
  }

  std::mt19937_64 random_{1};
  std::map<std::string, Sampled> leaves_;
};

TEST_F(RandomIndices, KeepTheirValuesWhenSimplified) {
  for (int trial = 0; trial < kTrials; ++trial) {
    const Sampled e = any(4);
    ASSERT_TRUE(has_values_of(e.index, e));
  }
}

TEST_F(RandomIndices, KeepTheirValuesUnderSubstitution) {
  for (int trial = 0; trial < kTrials; ++trial) {
    const Sampled e = any();
    ASSERT_TRUE(has_values_of(substitute(e.index, {{"flat", flattened().index}}), e));

    const int point = trial % kPoints;
    Substitution sizes;
    for (const char* name : {"A", "B", "C"}) sizes[name] = leaf(name).values[point];
    ASSERT_EQ(value_at(substitute(e.index, sizes), point), e.values[point]) << e.text;
  }
}

TEST_F(RandomIndices, StayInTheirIntervals) {
  for (int trial = 0; trial < kTrials; ++trial) {
    const Sampled e = any();
    const Interval bounds = interval_of(e.index);
    ASSERT_LE(bounds.min, std::ranges::min(e.values)) << e.text;
    ASSERT_GE(bounds.max, std::ranges::max(e.values)) << e.text;
  }
}

TEST_F(RandomIndices, AreNeverProvedToHaveABoundThatAPointBreaks) {
  int proved = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    const Sampled a = any(), b = any(2);
    const Sampled gap = b - a;
    const int64_t least = std::ranges::min(gap.values);
    ASSERT_FALSE(prove_at_most(a.index + least + 1, b.index)) << gap.text;
    proved += prove_nonnegative(gap.index - least) ? 1 : 0;
  }
  // A prover that always gave up would be sound too.
  EXPECT_GT(proved, kTrials / 50);
}

TEST_F(RandomIndices, DivideExactlyOnlyWithNoRemainder) {
  int divided = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    const Sampled divisor = positive(1);
    const Sampled e = trial % 2 == 0 ? any(2) * divisor : any();
    if (const auto quotient = divide_exactly(e.index, divisor.index)) {
      ASSERT_TRUE(has_values_of(*quotient * divisor.index, e));
      ++divided;
    }
  }
  EXPECT_GT(divided, kTrials / 4);
}

}  // namespace
}  // namespace braze
