#include "tuning/search/knob_space.h"

#include <gmock/gmock.h>

#include "braze/ops.h"
#include "driver/compilation.h"
#include "tunables/tuning_key.h"
#include "tuning/measure/measurer.h"

namespace braze::tuning {
namespace {

constexpr DType f32 = DType::F32;

struct Compiled {
  explicit Compiled(const Model& model, const std::string& target_name = "x86-64-v4")
      : target(find_target(target_name)),
        compilation(model, {.target = target_name, .records = ""}, Compilation::Goal::Schedules) {}

  [[nodiscard]] const Kernel& kernel() const { return compilation.program.kernels.at(0); }
  [[nodiscard]] KnobSpace space(const SymbolValues& sizes) const {
    return {kernel(), designs_for(kernel(), target).back(), target, sizes, 2};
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
  const Compiled fused(product_by_constant(480));
  const Settings spilling = {{"panel_vectors", 4}, {"tile_rows", 12}};
  EXPECT_FALSE(fused.space({}).admit(spilling, true));
  EXPECT_TRUE(fused.space({}).admit(spilling, false));
  EXPECT_TRUE(fused.space({}).admit({{"panel_vectors", 4}}, true));
}

TEST(KnobSpace, PrunesWhatLeavesAThreadIdle) {
  const Compiled fused(softmax_of({"M", "N"}));
  EXPECT_FALSE(fused.space({{"M", 4}, {"N", 100'000}}).admit({{"rows", 4}}, true));
  EXPECT_TRUE(fused.space({{"M", 400}, {"N", 1000}}).admit({{"rows", 4}}, true));
}

TEST(KnobSpace, TriesOtherLayoutsOfConstantsAtSymbolicSizes) {
  EXPECT_TRUE(
      Compiled(product_by_constant("M")).space({{"M", 480}}).admit({{"panel_vectors", 4}}, true));
}

TEST(KnobSpace, AdmitsAScheduleOnce) {
  const Compiled fused(softmax_of({"M", 64}));
  KnobSpace space = fused.space({{"M", 100}});
  EXPECT_FALSE(space.admit({}, true));
  EXPECT_TRUE(space.admit({{"rows", 2}}, true));
  EXPECT_FALSE(space.admit({{"rows", 2}}, true));
}

TEST(TuningKey, IgnoresTheNamesAndRangesOfSymbols) {
  const auto structure = [](const Shape& shape) {
    return tuning_key_of(Compiled(softmax_of(shape)).kernel()).structure;
  };
  EXPECT_EQ(structure({"M", 64}), structure({Dim::named("rows", {16, 512}), 64}));
  EXPECT_NE(structure({"M", 64}), structure({"M", 65}));
  EXPECT_NE(structure({"M", 64}), structure({"M", "N"}));
}

TEST(Messages, CarryAModelWholeButNotItsWeights) {
  Model model;
  Tensor weights(f32, {100, 8});
  for (int64_t i = 0; i < weights.size(); ++i)
    weights.set_real(i, 3 + 0.001 * static_cast<double>(i));
  const Value ids = model.input("$odd\xff", DType::I64, {Dim::named("\\n", {2, 99})});
  model.output("y", softmax(take(model.constant(weights), ids, 0), 0));
  const Graph graph = Compiled(model).compilation.source;
  const Subject sent{outline_of(graph)};
  const std::string bytes = encode(Question{"native", &sent, MeasureRequest()});
  EXPECT_EQ(bytes.find(std::string_view(&weights.elements<char>()[40], 8)), std::string::npos);

  Subject received;
  decode_question(bytes, received);
  const Graph stand_in = with_stand_ins(received.model);
  EXPECT_EQ(to_string(stand_in), to_string(graph));
  const Node& table = *std::ranges::find(stand_in.nodes, weights.size(),
                                         [](const Node& node) { return node.tensor.size(); });
  EXPECT_GE(std::ranges::min(table.tensor.elements<float>()), 3);
  EXPECT_LE(std::ranges::max(table.tensor.elements<float>()), 3.8);
}

TEST(Messages, CarryMasksButNoQuantisedOrTernaryWeights) {
  const auto travels = [](DType dtype, const std::vector<double>& cycle) {
    Tensor tensor(dtype, {300});
    for (int64_t i = 0; i < tensor.size(); ++i) tensor.set_real(i, cycle[i % cycle.size()]);
    Model model;
    model.output("y", model.input("x", dtype, {300}) + model.constant(tensor));
    return !outline_of(Compiled(model).compilation.source).constants.at(0).bytes.empty();
  };
  EXPECT_TRUE(travels(f32, {0, 0, -INFINITY}));
  EXPECT_TRUE(travels(f32, {0, 1}));
  EXPECT_TRUE(travels(DType::I64, {4, 9, 2, 7}));
  EXPECT_FALSE(travels(f32, {-1, 0, 1}));
  EXPECT_FALSE(travels(DType::I32, {-70'000, 0, 1}));
  EXPECT_FALSE(travels(DType::I32, {4, 9, 2, 7}));
}

TEST(Measurer, RefusesACandidateThatGivesOtherValues) {
  const auto scaled = [](double factor) {
    Model model;
    model.output("y", log(model.input("x", f32, {"N"})) * factor);
    return model;
  };
  CodeStore code;
  Measurer measurer(
      {outline_of(Compiled(scaled(2)).compilation.source), Precision::Exact, {{"N", 100}}},
      find_target("native"), code);
  const std::string structure = tuning_key_of(Compiled(scaled(2), "native").kernel()).structure;
  Answer answer;
  measurer.measure({.moves = {{0, structure, "", {}}, {0, "another", "", {}}}}, answer);
  EXPECT_GE(answer.parts.at(0).candidate.size(), 2);
  EXPECT_NE(answer.parts.at(1).failure, "");
  const Executable other = Executable::load(compile(scaled(2.01), {.records = ""}).file());
  EXPECT_THAT([&] { measurer.check_values(other); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("its values differ")));
}

}  // namespace
}  // namespace braze::tuning
