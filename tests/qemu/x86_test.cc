// Artifacts on x86-64 CPUs that are older than this one.

#include <gmock/gmock.h>

#include "braze/ops.h"
#include "qemu/guest.h"
#include "runtime/support.h"
#include "sanitizers.h"
#include "values/reference.h"

namespace braze::test {
namespace {

// A CPU of each level. qemu's "max" has all that it can emulate.
const Machine kV1{.family = CpuFamily::X86, .cpu = "qemu64"};
const Machine kV2{.family = CpuFamily::X86, .cpu = "Nehalem"};
const Machine kV3{.family = CpuFamily::X86, .cpu = "max,-avx512f"};
const Machine kV3WithoutFma{.family = CpuFamily::X86, .cpu = "max,-avx512f,-fma"};

/// A model with a product, rounding, halves and a tail, for which each level uses different
/// instructions.
Artifact compiled_for(const std::string& targets) {
  Model model;
  const Value x = model.input("x", DType::F32, {"M", 37});
  const Value product = matmul(x, swap_axes(x, 0, 1));
  model.output("y", softmax(floor(cast(cast(product, DType::F16), DType::F32) / 16), 1));
  return compile(model, {.target = targets});
}

class OlderCpu : public testing::Test {
 protected:
  void SetUp() override {
    if (kHasAsan)
      GTEST_SKIP() << "the guest would need ASan's shadow memory, which qemu cannot map";
  }
};

TEST_F(OlderCpu, RefusesAnExtensionThatItLacksOrTakesAnotherTarget) {
  Model model;
  const auto bytes = [&](const char* name) {
    return cast(model.input(name, DType::U8, {32, 32}), DType::I32);
  };
  model.output("y", matmul(bytes("a"), bytes("b")));
  const Machine without{.family = CpuFamily::X86, .cpu = "max,-avx512f,-avx-vnni"};
  EXPECT_THAT([&] { Guest(compile(model, {.target = "x86-64-v3+avxvnni"}), without); },
              Refuses("compiled for x86-64-v3+avxvnni, but this CPU lacks avxvnni"));
  EXPECT_EQ(Guest(compile(model, {.target = "x86-64-v3+avxvnni,x86-64-v3"}), without).target(),
            "x86-64-v3");
}

TEST_F(OlderCpu, RefusesALevelThatItLacksAndSaysWhatIsMissing) {
  EXPECT_THAT([] { Guest(compiled_for("x86-64-v2"), kV1); },
              Refuses("compiled for x86-64-v2, but this CPU lacks sse4.2"));
  EXPECT_THAT(
      [] { Guest(compiled_for("x86-64-v3"), kV2); },
      Refuses("compiled for x86-64-v3, but this CPU lacks avx, avx2, fma, f16c, bmi, bmi2"));
  EXPECT_THAT([] { Guest(compiled_for("x86-64-v4"), kV3); },
              Refuses("compiled for x86-64-v4, but this CPU lacks avx512f"));
}

TEST_F(OlderCpu, RefusesABundleOfWhichNothingFits) {
  EXPECT_THAT([] { Guest(compiled_for("x86-64-v4,x86-64-v3"), kV2); },
              Refuses("compiled for x86-64-v3, but this CPU lacks avx"));
}

TEST_F(OlderCpu, RunsTheBestMemberOfABundleThatFits) {
  const Artifact bundle = compiled_for("x86-64-v2,x86-64-v3,x86-64-v4");
  Random random;
  const NamedTensors inputs = {{"x", random_integers(DType::F32, {21, 37}, -2, 2, random)}};
  const Tensor expected = Executable::load(bundle.bytes()).run(inputs)[0].second;
  for (const auto& [machine, target] :
       {std::pair{kV2, "x86-64-v2"}, {kV3WithoutFma, "x86-64-v2"}, {kV3, "x86-64-v3"}}) {
    const Guest guest(bundle, machine);
    EXPECT_EQ(guest.target(), target);
    const Tensor y = guest.run(inputs)[0].second;
    ASSERT_EQ(y.shape(), expected.shape());
    for (int64_t i = 0; i < y.size(); ++i) ASSERT_NEAR(y.real(i), expected.real(i), 1e-6) << target;
  }
}

}  // namespace
}  // namespace braze::test
