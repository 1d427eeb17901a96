// The shape of the emitted CUDA, and its values at the sizes that pick each variant.

#include <gmock/gmock.h>

#include <regex>

#include "braze/ops.h"
#include "cuda/emulator/control.h"
#include "frontend/passes/passes.h"
#include "fusion/fusion.h"
#include "lowering/legality.h"
#include "lowering/passes.h"
#include "values/dump.h"
#include "values/reference.h"

namespace braze::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

constexpr DType f32 = DType::F32;
constexpr Tolerance kClose = {.relative = 1e-5};

/// The source of one kernel.
std::string source_of(const Model& model, const std::string& kernel) {
  const Dump dump(model, targets()[0]);
  const std::string& all = dump["code.cu"];
  const size_t begin = all.find(" " + kernel + "(");
  return begin == std::string::npos ? "" : all.substr(begin, all.find("\n}\n", begin) - begin);
}

int count(const std::string& text, const std::string& pattern) {
  const std::regex regex(pattern);
  return static_cast<int>(std::distance(std::sregex_iterator(text.begin(), text.end(), regex), {}));
}

Model softmax_of(DType dtype, const Shape& shape, int axis) {
  Model model;
  model.output("y", softmax(model.input("x", dtype, shape), axis));
  return model;
}

TEST(CudaSchedules, RowsAreRightOnBothSidesOfEveryBucket) {
  for (const DType dtype : {f32, DType::BF16}) {
    const CompiledModel compiled(softmax_of(dtype, {"M", "N"}, 1));
    EXPECT_EQ(compiled.artifact().kernels().size(), 1);
    for (const int edge : {8, 64, 256, 1024, 4096, 16384}) {
      for (const int n : {edge - 1, edge, edge + 1, edge + 8}) {
        const NamedTensors inputs = compiled.random_inputs({{"M", edge < 1024 ? 19 : 2}, {"N", n}});
        EXPECT_TRUE(compiled.agrees(inputs, dtype == f32 ? kClose : Tolerance{.ulps = 1}));
      }
    }
  }
}

TEST(CudaSchedules, AShortRowIsReadOnceByOneWarp) {
  const std::string source = source_of(softmax_of(f32, {"M", "N"}, 1), "reduce0_aligned_1024");
  EXPECT_EQ(count(source, "load<4, 16>"), 1);
  EXPECT_EQ(count(source, "expf"), 1);
  EXPECT_EQ(count(source, "fold_in_team<32, 1>"), 2);
}

TEST(CudaSchedules, ALongRowStreams) {
  const std::string source = source_of(softmax_of(f32, {"M", 50'000}, 1), "reduce0_aligned");
  EXPECT_EQ(count(source, "load<4, 16>"), 3);
  EXPECT_THAT(source, Not(HasSubstr("kept")));
}

TEST(CudaSchedules, RowsOfSeveralAxesAreWalkedAsOne) {
  Model model;
  const Value x = model.input("x", f32, {"B", 6, "H", "W"});
  model.output("y", layer_norm(x, {1, 2, 3}) * model.input("gamma", f32, {6, 1, 1}));
  model.output("means", mean(x, {0, 2, 3}));
  const CompiledModel compiled(model);
  for (const auto& [h, w] : {std::pair{1, 1}, {2, 2}, {7, 7}, {8, 30}, {61, 60}}) {
    EXPECT_TRUE(compiled.agrees(compiled.random_inputs({{"B", 3}, {"H", h}, {"W", w}}),
                                {.relative = 1e-4}));
  }
}

TEST(CudaSchedules, ColumnsAreRightAtRaggedSizes) {
  const CompiledModel compiled(softmax_of(f32, {"M", "N"}, 0));
  for (const int m : {1, 31, 200}) {
    for (const int n : {1, 4, 33, 36, 260}) {
      EXPECT_TRUE(compiled.agrees(compiled.random_inputs({{"M", m}, {"N", n}}), kClose));
    }
  }
}

TEST(CudaSchedules, FewLongSumsAreCutIntoManyBlocksWithNoAtomics) {
  for (const std::vector<int>& axes : {std::vector{0}, {0, 1}}) {
    Model model;
    model.output("y", reduce_sum(abs(model.input("x", f32, {"M", 48})), axes));
    const CompiledModel compiled(model);
    EXPECT_EQ(compiled.artifact().kernels().size(), 2);
    EXPECT_THAT(source_of(model, "reduce0_aligned"),
                AllOf(HasSubstr("load<4, 16>"), Not(HasSubstr("atomic"))));
    EXPECT_TRUE(compiled.agrees(compiled.random_inputs({{"M", 2001}}), kClose));
  }
}

TEST(CudaSchedules, TwoPassesOverFewLongColumnsAreEachCut) {
  Model model;
  model.output("y", variance(model.input("x", f32, {"M", 64}), {0}));
  const CompiledModel compiled(model);
  EXPECT_EQ(compiled.artifact().kernels().size(), 4);
  EXPECT_TRUE(compiled.agrees(compiled.random_inputs({{"M", 700}}), kClose));
}

TEST(CudaSchedules, ManyFoldsShareOneExchange) {
  Model model;
  const Value x = model.input("x", DType::U8, {"M", 128});
  for (int k = 0; k < 9; ++k)
    model.output(std::to_string(k), reduce_sum(cast(greater(x, 20 * k), DType::I64), {0}));
  const CompiledModel compiled(model);
  EXPECT_TRUE(compiled.agrees(compiled.random_inputs({{"M", 300}})));
}

TEST(CudaSchedules, AMaskDoesNotWidenAThreadsShareOfFloats) {
  Model model;
  model.output("y", where(model.input("mask", DType::Bool, {"M", 768}),
                          model.input("x", f32, {"M", 768}), 0));
  EXPECT_THAT(source_of(model, "map0_aligned"),
              AllOf(HasSubstr("load<4, 4>"), HasSubstr("store<4, 16>")));
}

TEST(CudaSchedules, FewLongColumnsAreScannedByTeams) {
  Model model;
  model.output("y", cumulative_sum(model.input("x", DType::I64, {"M", 8}), 0));
  EXPECT_THAT(source_of(model, "scan0_general"), HasSubstr("prefix_in_team<256>"));
  const CompiledModel compiled(model);
  for (const int m : {3, 600}) EXPECT_TRUE(compiled.agrees(compiled.random_inputs({{"M", m}})));
}

TEST(CudaSchedules, TransposesGoThroughPaddedSharedMemory) {
  for (const DType dtype : {f32, DType::F16, DType::U8, DType::F64}) {
    Model model;
    const Value x = swap_axes(model.input("x", dtype, {2, "M", "N"}), 1, 2);
    model.output("y", x + model.input("z", dtype, {2, "N", "M"}));
    const CompiledModel compiled(model);
    for (const auto& [m, n] : {std::pair{1, 1}, {32, 64}, {72, 136}, {33, 70}}) {
      EXPECT_TRUE(compiled.agrees(compiled.random_inputs({{"M", m}, {"N", n}})));
    }
    if (dtype != f32) continue;
    const std::string source = source_of(model, "map0_aligned");
    EXPECT_THAT(source, ContainsRegex(R"(__shared__ .* float kept.\[1056\])"));  // 32 * 33
    EXPECT_EQ(count(source, "(load|store)<4, 16>"), 3);
  }
}

TEST(CudaSchedules, SizesDivideThroughMultipliersIn32Bits) {
  Model model;
  model.output("y", model.input("x", f32, {"M", "N"}) + model.input("bias", f32, {"N"}));
  EXPECT_THAT(source_of(model, "map0_aligned"),
              AllOf(HasSubstr("divide(task, by"), Not(HasSubstr("i64"))));
  EXPECT_THAT(source_of(model, "map0_general"), HasSubstr("const i64 task"));
  const CompiledModel compiled(model);
  for (int n = 1; n < 70; ++n)
    EXPECT_TRUE(compiled.agrees(compiled.random_inputs({{"M", 41}, {"N", n}})));
}

TEST(CudaSchedules, IndicesPast32BitsTakeTheGeneralVariant) {
  Model model;
  const Dim n = model.input("x", DType::U8, {"N"}).dim(0);
  model.output("y", slice(arange(model, n * n * n), 0, 0, n, 7) +
                        slice(arange(model, n * n * n), 0, n * n * n - n, n));
  const CompiledModel compiled(model);
  const Tensor y = compiled.run({{"x", Tensor(DType::U8, {3000})}})[0].second;
  EXPECT_EQ(y.integer(2999), 2999 * 7 + 27'000'000'000 - 1);
}

TEST(CudaSchedules, OtherContractionsAreTiledWithTheirEpilogue) {
  Model model;
  const auto heads = [&](const char* name) {
    return swap_axes(model.input(name, f32, {2, "T", 3, 20}), 1, 2);
  };
  model.output("y", relu(matmul(heads("q"), swap_axes(heads("k"), 2, 3))));
  const CompiledModel compiled(model);
  EXPECT_EQ(compiled.artifact().kernels().size(), 1);
  EXPECT_EQ(count(source_of(model, "dot0_narrow"), "__shared__"), 2);
  for (const int t : {1, 17, 64, 131})
    EXPECT_TRUE(compiled.agrees(compiled.random_inputs({{"T", t}}), kClose));
  EXPECT_EQ(braze_emulator_get_counts().products, 0);
}

TEST(CudaSchedules, NamesFromTheModelStayInComments) {
  Model model;
  const Dim rows = Dim::named("a*/ \\\n#error \"é\"");
  model.output("y\n#error", softmax(model.input("x\"", f32, {rows, 8}), 0));
  const CompiledModel compiled(model);
  EXPECT_TRUE(compiled.agrees(compiled.random_inputs({{name_of(rows), 5}}), kClose));
}

/// Tries to prove the default schedule of a model's one kernel legal, without the steps for which
/// `is_dropped` is true.
void prove_without(const Model& model, const std::function<bool(const Step&)>& is_dropped) {
  const Target target = find_target(targets()[0]);
  const Kernel kernel =
      fuse(remove_dead_code(infer_shapes(Builder::of(model))), target, nullptr).kernels.at(0);
  Schedule steps = designs_for(kernel, target)[0].draw({}).schedule;
  prove_legal(replay(kernel, steps));
  std::erase_if(steps, is_dropped);
  prove_legal(replay(kernel, steps));
}

TEST(CudaSchedules, IslRefusesToPassRegistersBetweenThreads) {
  Model model;
  model.output("y", swap_axes(model.input("x", f32, {64, 64}), 0, 1));
  EXPECT_THAT(
      [&] {
        prove_without(
            model, [](const Step& step) { return std::holds_alternative<Publish>(step.action); });
      },
      testing::ThrowsMessage<Error>(HasSubstr("between threads, with no shared memory")));
}

}  // namespace
}  // namespace braze::test
