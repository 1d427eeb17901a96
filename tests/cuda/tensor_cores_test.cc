// Which kernels multiply on tensor cores, their values, and the schedules that are refused.

#include <gmock/gmock.h>

#include <regex>

#include "braze/ops.h"
#include "cuda/emulator/control.h"
#include "frontend/ops/attention.h"
#include "frontend/ops/convolution.h"
#include "values/dump.h"
#include "values/reference.h"

namespace braze::test {
namespace {

using enum DType;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kMultiplication = "  MULTIPLY_FRAGMENTS(";
constexpr Tolerance kHalves = {.relative = 4e-3};

std::string source_of(const Model& model, const std::string& target = targets()[0]) {
  return Dump(model, target)["code.cu"];
}

void expect_right(const CompiledModel& compiled, const std::vector<Sizes>& cases,
                  Tolerance tolerance = kHalves) {
  for (const Sizes& sizes : cases)
    EXPECT_TRUE(compiled.agrees(compiled.random_inputs(sizes), tolerance));
}

Model dense_layer(const Dim& depth) {
  Model model;
  model.output(
      "y", relu(matmul(model.input("x", F16, {"M", depth}), model.input("w", F16, {depth, "N"}))));
  return model;
}

Model attention_of(DType dtype, const Dim& queries, int64_t head,
                   const AttentionOptions& options = {}) {
  Model model;
  const Value query = model.input("q", dtype, {1, 4, queries, head});
  const Value key = model.input("k", dtype, {1, 2, "S", head});
  const Value value = model.input("v", dtype, {1, 2, "S", head});
  model.output("y", cast(attention(query, key, value, options).result, dtype));
  return model;
}

TEST(TensorCores, TakeAShallowProductWithItsEpilogue) {
  const Model model = dense_layer(72);
  EXPECT_THAT(source_of(model), AllOf(HasSubstr(kMultiplication), HasSubstr("load_lines<true>("),
                                      HasSubstr("  start_copy(")));
  const CompiledModel compiled(model);
  EXPECT_EQ(compiled.artifact().kernels().size(), 1);
  expect_right(compiled, {{{"M", 1}, {"N", 1}}, {{"M", 130}, {"N", 136}}, {{"M", 17}, {"N", 131}}});
}

TEST(TensorCores, TakeFewerColumnsThanAVectorHolds) {
  Model model;
  const Dim columns = Dim::named("N", {0, 5});
  model.output("y", matmul(cast(model.input("a", I8, {"M", 16}), I32),
                           cast(model.input("b", I8, {16, columns}), I32)));
  expect_right(CompiledModel(model), {{{"M", 20}, {"N", 0}}, {{"M", 20}, {"N", 5}}}, {});
}

TEST(TensorCores, LeaveADeepProductToTheLibrary) {
  const int64_t before = braze_emulator_get_counts().products;
  expect_right(CompiledModel(dense_layer(2048)), {{{"M", 8}, {"N", 8}}});
  EXPECT_EQ(braze_emulator_get_counts().products, before + 1);
}

TEST(TensorCores, AreNotUsedBeforeSm80) {
  const Model model = attention_of(F16, "T", 128);
  EXPECT_THAT(source_of(model, "cuda:sm_75"), Not(HasSubstr(kMultiplication)));
  expect_right(CompiledModel(model, "cuda:sm_75"), {{{"T", 37}, {"S", 70}}});
}

TEST(TensorCores, ConvolveWithNoCopyOfTheWindows) {
  Model model;
  const Value x = model.input("x", F16, {"B", 16, 9, 11});
  const Window window = {{3, 5, 2, 1, 1, 1}, {3, 11, 1, 2, 2, 2}};
  model.output("y", relu(convolution(x, model.input("w", F16, {40, 16, 3, 3}), window, 1)));
  const Dump dump(model, targets()[0]);
  EXPECT_THAT(dump["code.cu"], HasSubstr(kMultiplication));
  EXPECT_THAT(dump["fusion.txt"],
              Not(testing::ContainsRegex(R"(float16\[[^]]*(3, 3|144), 5, 11)")));
  expect_right(CompiledModel(model), {{{"B", 1}}, {{"B", 3}}});
}

TEST(TensorCores, AttendUnderAnyScoreFunction) {
  const Model model =
      attention_of(F16, "T", 80, {.soft_cap = 3, .is_causal = true, .left_window = 70});
  EXPECT_THAT(source_of(model), HasSubstr(kMultiplication));
  const CompiledModel compiled(model);
  EXPECT_EQ(compiled.artifact().kernels().size(), 1);
  expect_right(compiled, {{{"T", 1}, {"S", 1}}, {{"T", 200}, {"S", 210}}, {{"T", 33}, {"S", 0}}});
}

TEST(Pieces, OfTheKeysFillTheCardWhenDecoding) {
  for (const auto& [dtype, queries] : {std::pair{F16, 1}, {BF16, 5}, {F32, 1}}) {
    const CompiledModel compiled(attention_of(dtype, queries, 64));
    EXPECT_EQ(compiled.artifact().kernels().size(), 2);
    expect_right(compiled, {{{"S", 0}}, {{"S", 1}}, {{"S", 256}}, {{"S", 601}}},
                 {.ulps = 2, .relative = dtype == F32 ? 1e-5 : 8e-3});
  }
}

TEST(Pieces, OfTheKeysMayBeWhollyMasked) {
  const CompiledModel compiled(
      attention_of(F16, 1, 32, {.past_length = 650, .is_causal = true, .left_window = 100}));
  expect_right(compiled, {{{"S", 1100}}, {{"S", 300}}});
}

TEST(Pieces, OfALongSumFillTheCardWhenAProductIsSmall) {
  Model model;
  const auto widened = [&](const char* name, const Shape& shape) {
    return cast(model.input(name, I8, shape), I32);
  };
  model.output("y", matmul(widened("a", {24, "K"}), widened("b", {"K", 40})) + 1);
  const CompiledModel compiled(model);
  EXPECT_EQ(compiled.artifact().kernels().size(), 2);
  expect_right(compiled, {{{"K", 0}}, {{"K", 7}}, {{"K", 1024}}, {{"K", 1301}}}, {});
}

TEST(Pieces, OfVeryLongRowsFillTheCardHoweverFewTheRowsAre) {
  Model model;
  model.output("y", softmax(model.input("x", F32, {"M", 128'256}), 1));
  const CompiledModel compiled(model);
  EXPECT_GT(compiled.artifact().kernels().size(), 2);
  expect_right(compiled, {{{"M", 1}}, {{"M", 3}}}, {.relative = 1e-5});
}

/// The error from compiling a dense layer, after an edit of its schedules.
std::string error_after_edit(const char* pattern, const char* replacement,
                             const std::string& target = targets()[0]) {
  const Model model = dense_layer(72);
  const std::string text = schedules_of(model, {.target = target});
  try {
    compile(model, {.target = target,
                    .schedules = std::regex_replace(text, std::regex(pattern), replacement)});
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

TEST(TensorCoreSteps, AreRefusedWhereTheyWouldChangeAResult) {
  EXPECT_THAT(error_after_edit("f32.f16.f16", "f32.bf16.bf16"),
              HasSubstr("does not compute what its instruction does"));
  EXPECT_THAT(error_after_edit("m16n8k16.*", "m16n8k32.row.col.s32.s8.s8.s32"),
              HasSubstr("lacks the loops of its instruction"));
  EXPECT_THAT(error_after_edit("m16n8k16", "m8n8k4"), HasSubstr("m8n8k4"));
  EXPECT_THAT(error_after_edit("publish, swizzled", "publish, padded by 1"),
              HasSubstr("aligned lines of 16 bytes"));
  EXPECT_THAT(error_after_edit(R"((pad \S+) to \d+)", "$1 to 2"), HasSubstr("longer"));
  EXPECT_THAT(error_after_edit(R"((pipeline \S+) by \d+)", "$1 by 8"),
              HasSubstr("bytes of shared memory"));
}

TEST(TensorCoreSteps, OnlyNameWhatTheirLoopsDefine) {
  const Model model = dense_layer(72);
  const std::string text = schedules_of(model, {.target = targets()[0]});
  const std::string plain =
      std::regex_replace(text, std::regex(".*(load fragments|pipeline).*\n"), "");
  ASSERT_NE(plain, text);
  expect_right(CompiledModel(model, targets()[0], plain), {{{"M", 130}, {"N", 136}}});
}

}  // namespace
}  // namespace braze::test
