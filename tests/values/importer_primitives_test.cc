// The primitives that only importers use.

#include <gmock/gmock.h>

#include "braze/ops.h"
#include "frontend/builder/private_primitives.h"
#include "values/reference.h"

namespace braze::test {
namespace {

Tensor words(const std::vector<uint64_t>& elements) {
  Tensor tensor(DType::U64, {std::ssize(elements)});
  std::ranges::copy(elements, tensor.elements<uint64_t>().begin());
  return tensor;
}

/// The expected words are the known answers that come with Random123.
TEST(RandomBits, AreThreefry) {
  Model model;
  model.output("bits", random_bits(model.input("counter", DType::U64, {"N"}),
                                   model.input("key", DType::U64, {"N"})));
  const CompiledModel compiled(model);
  const NamedTensors known = {{"counter", words({0, ~0ULL, 0x85a308d3'243f6a88})},
                              {"key", words({0, ~0ULL, 0x03707344'13198a2e})}};
  const Tensor bits = compiled.run(known)[0].second;
  EXPECT_THAT(bits.elements<uint64_t>(),
              testing::ElementsAre(0x99ba4efe'6b200159, 0xbb002be7'1cb996fc, 0x483df7a0'c4923a9c));
  EXPECT_TRUE(compiled.agrees(compiled.random_inputs({{"N", 101}})));
}

TEST(Strided, ShowsOverlappingWindowsAndRepeats) {
  Model model;
  const Value x = model.input("x", DType::F32, {"M", "N"});
  const Value windows =
      strided(x, {{x.dim(0), 0, 1}, {(x.dim(1) - 1) / 2, 1, 2}, {3, 1, 1}, {2, 0, 0}});
  model.output("y", windows);
  model.output("peaks", reduce_max(windows, {2}));
  const CompiledModel compiled(model);
  for (const int n : {1, 3, 4, 67})
    EXPECT_TRUE(compiled.agrees(compiled.random_inputs({{"M", 3}, {"N", n}})));
}

TEST(Strided, MayNotReachPastTheEnd) {
  Model model;
  const Value x = model.input("x", DType::F32, {10});
  EXPECT_THAT([&] { strided(x, {{4, 0, 3}, {2, 0, 1}}); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("does not fit in float32[10]")));
}

}  // namespace
}  // namespace braze::test
