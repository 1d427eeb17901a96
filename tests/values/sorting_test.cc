#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "braze/ops.h"
#include "frontend/builder/builder.h"
#include "frontend/ops/sorting.h"
#include "ir/dtype.h"
#include "values/reference.h"

namespace braze::test {
namespace {

/// A row that is mostly ties. A row of floats also has NaNs and infinities.
Tensor awkward_row(DType dtype, int64_t length, int64_t kinds, Random& random) {
  Tensor x = random_integers(dtype, {length}, 0, kinds, random);
  constexpr std::array kSpecials = {NAN, INFINITY, -INFINITY};
  for (int64_t i = 0; i < length && is_float(dtype); ++i) {
    if (x.real(i) < 3) x.set_real(i, kSpecials.at(static_cast<size_t>(x.real(i))));
  }
  return x;
}

std::vector<int64_t> stable_order(const Tensor& x, bool descending) {
  std::vector<int64_t> order(x.size());
  std::iota(order.begin(), order.end(), 0);
  const auto key = [&](int64_t i) {
    return std::isnan(x.real(i)) ? std::pair(1, 0.0) : std::pair(0, x.real(i));
  };
  std::ranges::sort(order, [&](int64_t a, int64_t b) {
    return key(a) == key(b) ? a < b : (key(a) < key(b)) != descending;
  });
  return order;
}

TEST(FirstInOrder, IsTheStartOfAStableSortAtEveryLength) {
  constexpr int kCount = 6;
  Random random;
  for (const auto& [dtype, descending] :
       {std::pair{DType::F32, true}, {DType::F16, false}, {DType::U8, true}, {DType::I32, false}}) {
    Model model;
    model.output("y",
                 first_in_order(model.input("x", dtype, {"N"}), 0, kCount, descending).indices);
    const CompiledModel compiled(model);
    for (const int length : {kCount, 41, 2003}) {
      for (const int kinds : {0, 2, 250}) {
        const Tensor x = awkward_row(dtype, length, kinds, random);
        const Tensor y = compiled.run({{"x", x}})[0].second;
        EXPECT_THAT(y.elements<int64_t>(),
                    testing::ElementsAreArray(stable_order(x, descending).data(), kCount));
      }
    }
  }
}

TEST(FirstInOrder, SortsWholeRowsOfEitherKeyWidth) {
  Random random;
  for (const DType dtype : {DType::F32, DType::F64}) {
    Model model;
    const Value row = model.input("x", dtype, {"N"});
    model.output("y", first_in_order(row, 0, row.dim(0), true).indices);
    const CompiledModel compiled(model);
    for (const int length : {0, 1, 300}) {
      const Tensor x = awkward_row(dtype, length, 70, random);
      const Tensor y = compiled.run({{"x", x}})[0].second;
      EXPECT_THAT(y.elements<int64_t>(), testing::ElementsAreArray(stable_order(x, true)));
    }
  }
}

TEST(FirstInOrder, ComparesFewPairsOfALongRow) {
  constexpr int64_t kLength = 1'000'000;
  Model model;
  first_in_order(model.input("x", DType::F32, {kLength}), 0, 100, true);
  for (const Node& node : Builder::of(model).graph().nodes)
    EXPECT_TRUE(prove_at_most(product(node.shape), 2 * kLength)) << type_of(node);
}

}  // namespace
}  // namespace braze::test
