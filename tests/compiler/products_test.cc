// The CPU's products: each way of blocking them, at sizes that leave every kind of remainder.

#include <gmock/gmock.h>

#include "frontend/builder/builder.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/rounding.h"
#include "values/dump.h"
#include "values/reference.h"

namespace braze::test {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr DType f32 = DType::F32;

Value weight(Model& model, const std::vector<int64_t>& shape, DType dtype = f32) {
  Random random(shape[0] + shape[1] + static_cast<int>(Builder::of(model).graph().size()));
  return model.constant(random_tensor(dtype, shape, random));
}

void expect_right(const Model& model, size_t kernels, const std::vector<Sizes>& cases = {Sizes()}) {
  for (const std::string& target : targets()) {
    const CompiledModel compiled(model, target);
    EXPECT_EQ(compiled.artifact().kernels().size(), kernels) << target;
    for (Sizes sizes : cases) {
      for (const int rows : {0, 1, 2, 3, 4, 27}) {
        sizes["M"] = rows;
        EXPECT_TRUE(compiled.agrees(compiled.random_inputs(sizes), {.relative = 1e-5}))
            << target << ", " << rows << " rows";
      }
    }
  }
}

TEST(Products, ReadTransposedOperandsInPlace) {
  for (const bool left : {false, true}) {
    for (const bool right : {false, true}) {
      Model model;
      const auto operand = [&](const char* name, const Dim& rows, const Dim& columns, bool turned) {
        return turned ? swap_axes(model.input(name, f32, {2, columns, rows}), 1, 2)
                      : model.input(name, f32, {2, rows, columns});
      };
      model.output("y", relu(matmul(operand("a", "M", "K", left), operand("b", "K", "N", right))));
      expect_right(model, 1, {{{"K", 1030}, {"N", 19}}, {{"K", 9}, {"N", 45}}});
    }
  }
}

TEST(Products, CutLongDepths) {
  for (const int64_t depth : {1, 7, 1024, 2051}) {
    Model model;
    const Value product = matmul(model.input("x", f32, {"M", depth}), weight(model, {depth, 35}));
    model.output("y", product + model.input("residual", f32, {"M", 35}));
    expect_right(model, 1);
  }
}

TEST(Products, CoverSeveralBlocksOfRowsAndGroupsOfPanels) {
  Model model;
  model.output("y", matmul(swap_axes(model.input("a", f32, {5, "M"}), 0, 1),
                           model.input("b", f32, {5, "N"})));
  for (const std::string& target : targets()) {
    const CompiledModel compiled(model, target);
    EXPECT_TRUE(
        compiled.agrees(compiled.random_inputs({{"M", 803}, {"N", 531}}), {.relative = 1e-5}))
        << target;
  }
}

TEST(Products, SiblingsShareAKernelWithWhatCombinesThem) {
  Model model;
  const Value x = model.input("x", f32, {"M", 48});
  model.output("y", silu(matmul(x, weight(model, {48, 70}))) * matmul(x, weight(model, {48, 70})));
  model.output("z", matmul(x, weight(model, {48, 70})) + 1);
  expect_right(model, 1);
}

TEST(Products, NarrowWeightsStayNarrow) {
  constexpr int64_t kDepth = 256;
  constexpr int64_t kColumns = 512;
  for (const DType dtype : {DType::F16, DType::BF16, DType::I8}) {
    Model model;
    const Value wide =
        cast(weight(model, {kDepth, kColumns}, dtype), f32) * weight(model, {1, kColumns});
    model.output("y", matmul(model.input("x", f32, {"M", kDepth}), wide));
    expect_right(model, 1);
    EXPECT_LT(compile(model).bytes().size(), kDepth * kColumns * (size_of(dtype) + 1));
  }
}

TEST(Products, HaveAScheduleForFewRowsOnlyIfThereMayBeFew) {
  const auto loops = [](const Dim& rows) {
    Model model;
    model.output("y", matmul(model.input("x", f32, {rows, 64}), weight(model, {64, 96})));
    return Dump(model, "x86-64-v4")["code.s"];
  };
  EXPECT_THAT(loops("M"),
              AllOf(HasSubstr("dot0_few:"), HasSubstr("dot0:"), HasSubstr("prefetcht1")));
  EXPECT_THAT(loops(1), Not(HasSubstr("prefetcht1")));
  EXPECT_THAT(loops(40), Not(HasSubstr("dot0_few")));
}

TEST(Products, AnAttentionThatIsNotFusedSaysWhy) {
  Model model;
  const Value x = model.input("x", f32, {"M", 16});
  model.output("y", matmul(softmax(matmul(x, swap_axes(x, 0, 1)), 0), x));
  EXPECT_THAT(Dump(model, "x86-64-v3")["fusion_decisions.txt"], HasSubstr("each row by itself"));
}

TEST(Products, AttentionSkipsWhatACausalMaskHidesAndKeepsNoScores) {
  const auto dump = [](bool is_causal) {
    Model model;
    const auto input = [&](const char* name) { return model.input(name, f32, {8192, 64}); };
    Value scores = matmul(input("q"), swap_axes(input("k"), 0, 1));
    if (is_causal)
      scores = where(less(positions(scores, 0), positions(scores, 1)), -kInfinity, scores);
    model.output("y", matmul(softmax(scores, 1), input("v")));
    return Dump(model, "x86-64-v4");
  };
  EXPECT_THAT(dump(true)["loops.txt"], HasSubstr("for $live"));
  EXPECT_THAT(dump(false)["loops.txt"],
              AllOf(Not(HasSubstr("for $live")), Not(testing::ContainsRegex("float32.[0-9]{5}"))));
  EXPECT_THAT(dump(false)["memory_plan.txt"], HasSubstr("arena: 0 bytes"));
}

}  // namespace
}  // namespace braze::test
