// What is particular to aarch64. The shared tests of values run for it too.

#include <elf.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <cstring>

#include "braze/ops.h"
#include "qemu/guest.h"
#include "runtime/support.h"
#include "values/dump.h"
#include "values/reference.h"

namespace braze::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

constexpr DType f32 = DType::F32;

/// A product with weights, a layer norm and a softmax.
Model block() {
  Model model;
  Random random;
  const Value weights = model.constant(random_tensor(f32, {40, 70}, random));
  const Value product = matmul(model.input("x", f32, {"M", 40}), weights);
  model.output("y", softmax(layer_norm(product, {1}, 1e-5), 1));
  return model;
}

Artifact block_for(const std::string& target) { return compile(block(), {.target = target}); }

NamedTensors rows(int64_t count) {
  Random random;
  return {{"x", random_tensor(f32, {count, 40}, random)}};
}

bool same_bits(const Executable::Outputs& a, const Executable::Outputs& b) {
  return std::ranges::equal(a.at(0).second.bytes(), b.at(0).second.bytes());
}

TEST(Aarch64, RunsABlockAtEverySize) {
  const CompiledModel compiled(block());
  for (const int count : {0, 1, 3, 4, 13, 131})
    EXPECT_TRUE(compiled.agrees(rows(count), {.relative = 1e-5}));
}

TEST(Aarch64, HelpersShareTheWorkInTheCallersRoundingMode) {
  const Artifact artifact = block_for("aarch64");
  const NamedTensors inputs = rows(500);
  const Guest alone(artifact, {.threads = 1, .rounds_upward = true});
  const Guest team(artifact, {.threads = 4, .rounds_upward = true});
  const Executable::Outputs nearest = alone.run(inputs), upward = alone.run(inputs);
  EXPECT_FALSE(same_bits(nearest, upward));
  EXPECT_TRUE(same_bits(team.run(inputs), nearest));
  EXPECT_TRUE(same_bits(team.run(inputs), upward));
  EXPECT_EQ(team.thread_count() - alone.thread_count(), 3);
}

TEST(Aarch64, LoadsWithPagesOfEverySize) {
  const Artifact artifact = block_for("aarch64");
  const Executable::Outputs expected = Guest(artifact).run(rows(5));
  for (const int page_bytes : {16 << 10, 64 << 10})
    EXPECT_TRUE(same_bits(Guest(artifact, {.page_bytes = page_bytes}).run(rows(5)), expected));

  // qemu also maps segments that Linux with such pages could not, so check the alignment directly.
  Elf64_Ehdr header;
  std::memcpy(&header, artifact.bytes().data(), sizeof header);
  std::vector<Elf64_Phdr> segments(header.e_phnum);
  std::memcpy(segments.data(), &artifact.bytes()[header.e_phoff], std::span(segments).size_bytes());
  std::erase_if(segments, [](const Elf64_Phdr& segment) { return segment.p_type != PT_LOAD; });
  ASSERT_FALSE(segments.empty());
  for (const Elf64_Phdr& segment : segments) {
    EXPECT_EQ(segment.p_align, 64 << 10);
    EXPECT_EQ((segment.p_vaddr - segment.p_offset) % segment.p_align, 0);
  }
}

TEST(Aarch64, ReportsABadIndexInAnyLaneAndAZeroDivisor) {
  Model model;
  const Value at = model.input("at", DType::I64, {"N"});
  model.output("y", gather(model.input("x", DType::I64, {5}), {at}, {"N"}) / at);
  const CompiledModel compiled(model);
  Random random;
  const Tensor x = random_tensor(DType::I64, {5}, random);
  const auto with = [&](int position, int64_t index) {
    Tensor indices = random_integers(DType::I64, {11}, 1, 4, random);
    indices.set_integer(position, index);
    return NamedTensors{{"x", x}, {"at", indices}};
  };
  for (int position = 0; position < 11; ++position) {
    EXPECT_THAT([&] { return compiled.run(with(position, 7)); },
                Refuses("index 7 is out of range for an axis of size 5"));
    EXPECT_THAT([&] { return compiled.run(with(position, 0)); }, Refuses("by zero"));
    EXPECT_TRUE(compiled.agrees(with(position, -5)));
  }
}

TEST(Aarch64, AProductSumsInNeonRegisters) {
  Model model;
  Random random;
  const Value weight = model.constant(random_tensor(f32, {256, 128}, random));
  model.output("y", matmul(model.input("x", f32, {96, 256}), weight));
  // A whole tile of multiplications, with no store between them.
  const std::string others = "(\t(ld|add|sub|mov\tx)[^\n]*\n)*";
  EXPECT_THAT(Dump(model, "aarch64")["code.s"],
              ContainsRegex("(" + others + "\tfmla\tv[0-9]+.4s[^\n]*\n){24}"));
}

TEST(Aarch64, HalvesAndMaximaTakeOneInstruction) {
  Model model;
  model.output(
      "y", maximum(model.input("a", DType::F16, {"N"}) + 1, model.input("b", DType::F16, {"N"})));
  EXPECT_THAT(Dump(model, "aarch64")["code.s"],
              AllOf(HasSubstr("\tfcvtl\t"), HasSubstr("\tfmax\tv"), HasSubstr("\tfcvtn\t"),
                    testing::Not(HasSubstr("\tfcvt\t"))));
}

TEST(Aarch64, AndX86RefuseEachOthersArtifacts) {
  EXPECT_THAT([] { Executable::load(block_for("aarch64").bytes()); },
              Refuses("compiled for aarch64, but this CPU is x86-64"));
  for (const char* target : {"x86-64-v2", "x86-64-v2,x86-64-v3"}) {
    EXPECT_THAT([&] { Guest{block_for(target)}; },
                Refuses("compiled for x86-64, but this CPU is aarch64"));
  }
}

TEST(Aarch64, SharesNoArtifactWithAnotherTarget) {
  for (const char* targets : {"aarch64,x86-64-v2", "native,aarch64", "cuda:sm_90,aarch64"})
    EXPECT_THAT([&] { block_for(targets); }, Refuses("aarch64 needs an artifact of its own"));
}

TEST(Aarch64, CannotBeCheckedOnThisCpu) {
  EXPECT_THAT([] { check(block(), rows(1), {.target = "aarch64"}); },
              Refuses("cannot check aarch64: a check runs the model, and this CPU is x86-64"));
}

}  // namespace
}  // namespace braze::test
