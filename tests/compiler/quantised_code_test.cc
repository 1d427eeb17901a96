// The instructions, kernels and tensors of quantised models.

#include <gmock/gmock.h>

#include <set>

#include "braze/ops.h"
#include "target/target.h"
#include "values/dump.h"
#include "values/reference.h"

namespace braze::test {
namespace {

using enum DType;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

/// Layers in QDQ form, whose scales all differ.
Model layers(int count, int largest_weight = 127) {
  Model model;
  Random random;
  Value x = model.input("x", U8, {"M", 128});
  for (int i = 0; i < count; ++i) {
    const Tensor steps = random_integers(I8, {128, 128}, -largest_weight, largest_weight, random);
    const Value weights = cast(model.constant(steps), F32) * (0.001 + i * 1e-4);
    const Value y = matmul((cast(x, F32) - (100 + i)) * (0.1 + i * 0.01), weights);
    x = cast(clamp(round(y / (0.11 + i * 0.01)) + (101 + i), 0, 255), U8);
  }
  model.output("y", x);
  return model;
}

TEST(QuantisedCode, UsesEachTargetsInstruction) {
  for (const auto& [target, instruction] : {std::pair{"x86-64-v2", "\tpmaddwd"},
                                            {"x86-64-v3", "vpmaddwd[^\n]*ymm"},
                                            {"x86-64-v3+avxvnni", "vex.\tvpdpbusd[^\n]*ymm"},
                                            {"x86-64-v4+avx512vnni", "vpdpbusd[^\n]*zmm"},
                                            {"aarch64+dotprod", "\tsdot\t"}}) {
    EXPECT_THAT(Dump(layers(1), target)["code.s"],
                AllOf(ContainsRegex(instruction), Not(HasSubstr("pmaddubsw"))));
  }
  EXPECT_THAT(Dump(layers(1, 64), "x86-64-v3")["code.s"], HasSubstr("vpmaddubsw"));
}

TEST(QuantisedCode, PassesBytesFromLayerToLayerAndSharesTheirKernel) {
  const std::string target = "x86-64-v4+avx512vnni";
  const Artifact artifact = compile(layers(4), {.target = target});
  std::set<std::string> names;
  for (const KernelSummary& kernel : artifact.kernels()) names.insert(kernel.name);
  EXPECT_EQ(artifact.kernels().size(), 4);
  EXPECT_LE(names.size(), 2);
  EXPECT_THAT(Dump(layers(4), target)["fusion.txt"], Not(ContainsRegex("out0: (float|int)32")));
}

TEST(QuantisedCode, NeedsAnExtensionOnlyIfItUsesIt) {
  Model floats;
  floats.output("y", relu(floats.input("x", F32, {"M"})));
  EXPECT_THAT(Dump(floats, "x86-64-v4+avx512vnni")["code.ll"], Not(HasSubstr(",avx512vnni")));
  EXPECT_THAT(Dump(layers(1), "x86-64-v4+avx512vnni")["code.ll"], HasSubstr(",avx512vnni"));
}

TEST(QuantisedCode, ExtensionsFitOnlyTheirOwnTargets) {
  EXPECT_EQ(find_target("x86-64-v4+avx512bf16+avx512vnni").name, "x86-64-v4+avx512vnni+avx512bf16");
  for (const char* name :
       {"x86-64-v3+avx512vnni", "aarch64+", "cuda:sm_90+dotprod", "native+avxvnni"})
    EXPECT_THROW(find_target(name), Error) << name;
}

}  // namespace
}  // namespace braze::test
