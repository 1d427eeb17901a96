#include "ir/graph/symbols.h"
#include "tuning/search/knob_space.h"

#include <gmock/gmock.h>

#include "braze/ops.h"
#include "driver/compilation.h"
#include "tunables/tuning_key.h"
#include "tuning/measure/measurer.h"
#include "tuning/measure/subprogram.h"

namespace braze::tuning {
namespace {

constexpr DType f32 = DType::F32;

struct Fused {
  explicit Fused(const Model& model, const std::string& target_name = "x86-64-v4")
      : target(find_target(target_name)),
        compilation(model, {.target = target_name, .records = ""}, Compilation::Goal::Schedules) {}

  [[nodiscard]] const Kernel& kernel() const { return compilation.program.kernels.at(0); }
  [[nodiscard]] KnobSpace space(const SymbolValues& sizes) const {
    return {kernel(), designs_for(kernel(), target).back(), target, sizes, 2};
  }
  [[nodiscard]] Program subprogram() const {
    return subprogram_of(compilation.program, 0, symbols_of(compilation.graph));
  }

  Target target;
  Compilation compilation;
};

Model product_by_constant(const Dim& rows) {
  Model model;
  Tensor weights(f32, {64, 256});
  weights.set_real(1, 1);
  model.output("y", matmul(model.input("x", f32, {rows, 64}), model.constant(weights)));
  return model;
}

Model softmax_of(const Shape& shape) {
  Model model;
  model.output("y", softmax(model.input("x", f32, shape), -1));
  return model;
}

TEST(KnobSpace, PrunesATileThatWouldSpill) {
  const Fused fused(product_by_constant(480));
  const Settings spilling = {{"panel_vectors", 4}, {"tile_rows", 12}};
  EXPECT_FALSE(fused.space({}).admit(spilling, true));
  EXPECT_TRUE(fused.space({}).admit(spilling, false));
  EXPECT_TRUE(fused.space({}).admit({{"panel_vectors", 4}}, true));
}

TEST(KnobSpace, PrunesWhatLeavesAThreadIdle) {
  const Fused fused(softmax_of({"M", "N"}));
  EXPECT_FALSE(fused.space({{"M", 4}, {"N", 100'000}}).admit({{"rows", 4}}, true));
  EXPECT_TRUE(fused.space({{"M", 400}, {"N", 1000}}).admit({{"rows", 4}}, true));
}

TEST(KnobSpace, KeepsTheLayoutOfConstantsThatOtherSizesShare) {
  EXPECT_FALSE(
      Fused(product_by_constant("M")).space({{"M", 480}}).admit({{"panel_vectors", 4}}, true));
}

TEST(KnobSpace, AdmitsAScheduleOnce) {
  const Fused fused(softmax_of({"M", 64}));
  KnobSpace space = fused.space({{"M", 100}});
  EXPECT_FALSE(space.admit({}, true));
  EXPECT_TRUE(space.admit({{"rows", 2}}, true));
  EXPECT_FALSE(space.admit({{"rows", 2}}, true));
}

TEST(TuningKey, IgnoresTheNamesAndRangesOfSymbols) {
  const auto structure = [](const Shape& shape) {
    return tuning_key_of(Fused(softmax_of(shape)).kernel()).structure;
  };
  EXPECT_EQ(structure({"M", 64}), structure({Dim::named("rows", {16, 512}), 64}));
  EXPECT_NE(structure({"M", 64}), structure({"M", 65}));
  EXPECT_NE(structure({"M", 64}), structure({"M", "N"}));
}

TEST(Messages, CarryAKernelWhole) {
  Model model;
  const Value table = model.input("table", DType::F16, {"$odd\xff", 8});
  const Value rows = take(table, model.input("ids", DType::I64, {Dim::named("\\n", {2, 99})}), 0);
  model.output("y", softmax(pad(rows, 0, 1, table.dim(0) / 3), 0));
  const Program sent = Fused(model).subprogram();
  const Question question =
      decode_question(encode(Question{"native", MeasureRequest{.usual = sent}}));
  EXPECT_EQ(to_string(question.request.value().usual.kernels.at(0)), to_string(sent.kernels[0]));
}

TEST(Measurer, RefusesACandidateThatGivesOtherValues) {
  const auto scaled = [](double factor) {
    Model model;
    model.output("y", log(model.input("x", f32, {"N"})) * factor);
    return Fused(model, "native").subprogram();
  };
  MeasureRequest request{.usual = scaled(2), .rival = scaled(2), .sizes = {{"N", 100}}};
  const Measurer measurer(request, find_target("native"));
  Answer answer;
  measurer.measure(request, answer);
  EXPECT_GE(answer.candidate_seconds.size(), 2);
  request.rival = scaled(2.01);
  EXPECT_THAT([&] { measurer.measure(request, answer); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("its values differ")));
}

}  // namespace
}  // namespace braze::tuning
