// What the dumps and the x86 assembly contain.

#include <gmock/gmock.h>

#include "braze/ops.h"
#include "frontend/builder/builder.h"
#include "values/dump.h"
#include "values/trial.h"

namespace braze::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

constexpr DType f32 = DType::F32;

Model softmax_along(int axis) {
  Model model;
  model.output("y", softmax(model.input("x", f32, {"M", "N"}), axis));
  return model;
}

TEST(GeneratedCode, EveryStageIsDumped) {
  const Dump dump(softmax_along(1), "x86-64-v3");
  EXPECT_THAT(dump["shapes.txt"], HasSubstr("float32[M, N]"));
  EXPECT_THAT(dump["fusion.txt"], HasSubstr("kernel reduce0"));
  EXPECT_THAT(dump["fusion_decisions.txt"], HasSubstr("merged"));
  EXPECT_THAT(dump["schedule.txt"], HasSubstr("parallel $i0"));
  EXPECT_THAT(dump["loops.txt"], HasSubstr("parallel $i0 < M"));
  EXPECT_THAT(dump["vectorize.txt"], HasSubstr("$lane"));
  EXPECT_THAT(dump["code.ll"], HasSubstr("<8 x float>"));
  EXPECT_THAT(dump["times.txt"], HasSubstr("prove_legal"));
}

TEST(GeneratedCode, RowsAndColumnsUseEachTargetsWidestVectors) {
  for (const int axis : {0, 1}) {
    const auto assembly = [&](const char* target) {
      return Dump(softmax_along(axis), target)["code.s"];
    };
    EXPECT_THAT(assembly("x86-64-v2"), AllOf(HasSubstr("\tmulps"), Not(HasSubstr("ymm"))));
    EXPECT_THAT(assembly("x86-64-v3"),
                AllOf(ContainsRegex("vfmadd...ps[^\n]*ymm"), Not(HasSubstr("zmm"))));
    EXPECT_THAT(assembly("x86-64-v4"), ContainsRegex("vfmadd...ps[^\n]*zmm"));
  }
}

TEST(GeneratedCode, TheSplitTargetHasTheWidestSchedulesInNarrowerInstructions) {
  const Dump whole(softmax_along(1), "x86-64-v4"), split(softmax_along(1), "v4-split");
  EXPECT_EQ(split["vectorize.txt"], whole["vectorize.txt"]);
  EXPECT_THAT(split["code.ll"], HasSubstr("<16 x float>"));
  EXPECT_THAT(split["code.s"], Not(ContainsRegex("zmm|%k[0-7]")));
}

TEST(GeneratedCode, OnlyFastPrecisionContractsOrMultipliesByAReciprocal) {
  Model model;
  const Value x = model.input("x", f32, {"M", "N"}), y = model.input("y", f32, {"M", "N"});
  model.output("z", reduce_sum((x * y + x / 255) * y, {1}) / 4);
  EXPECT_THAT(Dump(model, "x86-64-v3")["code.s"],
              AllOf(HasSubstr("vdivps"), Not(HasSubstr("vfmadd"))));
  EXPECT_THAT(Dump(model, "x86-64-v3", Precision::Fast)["code.s"],
              AllOf(Not(HasSubstr("vdiv")), HasSubstr("vfmadd")));
}

TEST(GeneratedCode, TheStepsOfOneOperatorContract) {
  Model model;
  model.output("y", rms_norm(model.input("x", f32, {"M", 64}), {1}, 1e-5));
  EXPECT_THAT(Dump(model, "x86-64-v3")["code.s"], HasSubstr("vfmadd"));
}

TEST(GeneratedCode, MathIsInlineAndNeverScalar) {
  Model model;
  const Value x = model.input("x", f32, {"N"});
  model.output("y", exp(x) + log(x) + tanh(x) + erf(x) + sigmoid(x));
  const Dump dump(model, "x86-64-v3");
  EXPECT_THAT(dump["code.s"], Not(ContainsRegex("call[^\n]*(exp|log|tanh|erf)")));
  EXPECT_THAT(dump["code.s"], Not(ContainsRegex("(add|mul|div|add...)ss\t")));
}

TEST(GeneratedCode, RotaryEmbeddingSelectsNothing) {
  Model model;
  const Value x = model.input("x", f32, {"N", 64});
  const std::vector<Value> halves = split(x, 1, {32, 32});
  model.output("y", x + concat({-halves[1], halves[0]}, 1));
  EXPECT_THAT(Dump(model, "x86-64-v3")["vectorize.txt"], Not(HasSubstr("select")));
}

TEST(GeneratedCode, ATransposeGoesThroughRegisters) {
  Model model;
  model.output("y", swap_axes(model.input("x", f32, {512, 512}), 0, 1));
  const Dump dump(model, "x86-64-v3");
  EXPECT_THAT(dump["vectorize.txt"], HasSubstr("shuffle"));
  EXPECT_THAT(dump["code.s"], Not(ContainsRegex("gather|insertps")));
}

TEST(GeneratedCode, AProductPacksItsWeightsAndSumsInRegisters) {
  Model model;
  Random random;
  const Value weight = model.constant(random_tensor(f32, {256, 128}, random));
  model.output("y", matmul(model.input("x", f32, {96, 256}), weight));
  for (const auto& [target, sums] : {std::pair{"x86-64-v3", 12}, {"x86-64-v4", 24}}) {
    const Dump dump(model, target);
    EXPECT_THAT(dump["schedule.txt"], HasSubstr("pack w0"));
    // A whole tile of multiplications, with nothing between them but loads.
    const std::string loads = "(\t(vbroadcastss|vmovups)\t[^%][^\n]*\n)*";
    EXPECT_THAT(dump["code.s"], ContainsRegex("(" + loads + "\tvfmadd231ps\t%[^\n]*\n){" +
                                              std::to_string(sums) + "}"));
  }
}

TEST(MaskedLoads, WiderThanARegisterTouchNothingUnderLanesThatAreOff) {
  for (const DType dtype : {DType::F64, DType::I64}) {
    for (const int width : {34, 35, 37}) {
      Model model;
      const auto part = [&](const char* name, const Dim& rows) {
        return model.input(name, dtype, {"C", rows, width});
      };
      const Value joined = concat({part("a", "A"), part("b", "A"), part("c", 2)}, 1);
      model.output("y", cast(cast(cast(joined, DType::F32), DType::I64) % 2, DType::F32));
      Trial trial{Builder::of(model).graph(), {}};
      Random random;
      for (const int rows : {0, 1}) {
        const auto tensor = [&](int count) {
          return random_integers(dtype, {1, count, width}, 0, 9, random);
        };
        trial.runs.push_back({{"a", tensor(rows)}, {"b", tensor(rows)}, {"c", tensor(2)}});
      }
      for (const std::string& target : targets()) {
        trial.target = target;
        EXPECT_EQ(examine(trial), "") << target << " " << width;
      }
    }
  }
}

TEST(MaskedStores, OfOneNarrowedLaneWriteOneElement) {
  for (const DType wide : {DType::I16, DType::I32, DType::I64, DType::F32, DType::F64}) {
    for (const DType narrow : {DType::I8, DType::I16, DType::I32, DType::BF16, DType::F16}) {
      if (size_of(narrow) >= size_of(wide)) continue;
      Model model;
      NamedTensors inputs;
      Random random;
      for (const int width : {9, 17, 33, 65}) {
        const std::string name = fmt::format("x{}", width);
        model.output(name + "_narrow", cast(model.input(name, wide, {width}), narrow));
        inputs[name] = random_integers(wide, {width}, 0, 9, random);
      }
      EXPECT_EQ(examine({Builder::of(model).graph(), {inputs}}), "")
          << name_of(wide) << " to " << name_of(narrow);
    }
  }
}

}  // namespace
}  // namespace braze::test
