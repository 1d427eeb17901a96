// Outputs that the run allocates, outputs in the memory of inputs, and inputs that are not dense.

#include <sys/mman.h>

#include <array>
#include <vector>

#include "braze/compiler.h"
#include "braze/executable.h"
#include "braze/ops.h"
#include "frontend/builder/builder.h"
#include "frontend/ops/random.h"
#include "frontend/ops/selection.h"
#include "runtime/support.h"

namespace braze {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Executable load(const Model& model) { return Executable::load(compile(model).bytes()); }

braze_tensor vector_of(const char* name, std::vector<int64_t>& elements) {
  return {name, BRAZE_INT64, 1, {std::ssize(elements)}, elements.data()};
}

Executable nonzero_model() {
  Model model;
  model.output("y", nonzero_places(model.input("x", DType::I64, {"N"})));
  return load(model);
}

TEST(ComputedOutputs, ComeFromTheCallersAllocator) {
  const Executable executable = nonzero_model();
  std::vector<int64_t> elements = {0, 7, 0, 9}, found;
  const braze_tensor x = vector_of("x", elements);
  braze_tensor y;
  ASSERT_EQ(braze_infer_outputs(executable.handle(), &x, 1, &y, 1), BRAZE_OK);
  EXPECT_EQ(y.shape[0], -1);
  EXPECT_EQ(braze_tensor_bytes(&y), 0);
  EXPECT_EQ(braze_run(executable.handle(), &x, 1, &y, 1), BRAZE_BAD_ARGUMENT);
  EXPECT_THAT(braze_last_error(), HasSubstr("output 'y': its shape depends on data"));

  braze_run_options options = {BRAZE_RUN_ALLOCATES, nullptr, &found};
  options.allocate = [](void* context, size_t, const braze_tensor* output) -> void* {
    auto& vector = *static_cast<std::vector<int64_t>*>(context);
    vector.resize(output->shape[0]);
    return vector.data();
  };
  ASSERT_EQ(braze_run_with(executable.handle(), &options, &x, 1, &y, 1), BRAZE_OK);
  EXPECT_THAT(found, ElementsAre(1, 3));
  options.allocate = [](void*, size_t, const braze_tensor*) -> void* { return nullptr; };
  EXPECT_EQ(braze_run_with(executable.handle(), &options, &x, 1, &y, 1), BRAZE_OUT_OF_MEMORY);
}

TEST(ComputedOutputs, MayBeGivenTheShapeThatTheyWillHave) {
  const Executable executable = nonzero_model();
  std::vector<int64_t> elements = {5, 7, 0}, right(2), wrong(1);
  const braze_tensor x = vector_of("x", elements);
  const braze_tensor y = vector_of("y", right), small = vector_of("y", wrong);
  ASSERT_EQ(braze_run(executable.handle(), &x, 1, &y, 1), BRAZE_OK);
  EXPECT_THAT(right, ElementsAre(0, 1));
  EXPECT_EQ(braze_run(executable.handle(), &x, 1, &small, 1), BRAZE_FAULT);
  EXPECT_THAT(braze_last_error(), HasSubstr("turns out to be int64[2], but was given as int64[1]"));
}

/// Writes 1 into the states `a` and `b` at `at`, and then reads the new `a` at `probe`.
class TwoStates : public ::testing::Test {
 protected:
  static Executable build() {
    Model model;
    const Value at = model.input("at", DType::I64, {1});
    const Value one = broadcast_to(Builder::of(model).integer_scalar(DType::I64, 1), {1});
    const Value a = scatter(model.input("a", DType::I64, {"A"}), {at}, one);
    const Value seen = take(a, model.input("probe", DType::I64, {1}), 0);
    model.output("new a", a);
    model.output("new b", scatter(model.input("b", DType::I64, {"B"}), {at}, seen));
    return load(model);
  }

  braze_status step(int64_t place, int64_t probed) {
    std::vector<int64_t> at = {place}, probe = {probed};
    const std::array in = {vector_of("a", a_), vector_of("b", b_), vector_of("at", at),
                           vector_of("probe", probe)};
    const std::array out = {vector_of("new a", a_), vector_of("new b", b_)};
    return braze_run(executable_.handle(), in.data(), in.size(), out.data(), out.size());
  }

  Executable executable_ = build();
  std::vector<int64_t> a_ = {5, 6, 7, 8}, b_ = {0, 0};
};

TEST_F(TwoStates, AreUpdatedInPlace) {
  ASSERT_EQ(step(1, 3), BRAZE_OK);
  ASSERT_EQ(step(0, 1), BRAZE_OK);
  EXPECT_THAT(a_, ElementsAre(1, 1, 7, 8));
  EXPECT_THAT(b_, ElementsAre(1, 8));
}

TEST_F(TwoStates, StayAsTheyWereWhicheverCheckFails) {
  for (const auto& [place, probe] : {std::pair{9, 0}, {3, 0}, {1, 4}}) {
    EXPECT_EQ(step(place, probe), BRAZE_FAULT);
    EXPECT_THAT(braze_last_error(), HasSubstr("is out of range"));
    EXPECT_THAT(a_, ElementsAre(5, 6, 7, 8));
    EXPECT_THAT(b_, ElementsAre(0, 0));
  }
}

TEST(SharedMemory, TouchesOnlyThePagesThatChange) {
  Model model;
  const Value at = model.input("at", DType::I64, {1});
  model.output("y", scatter(model.input("x", DType::I64, {"N"}), {at}, at));
  const Executable executable = load(model);
  const int64_t page = getpagesize();
  auto* pages =
      static_cast<int64_t*>(mmap(nullptr, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  std::vector<int64_t> place = {page / 8 + 3};
  ASSERT_EQ(mprotect(pages + page / 8, page, PROT_READ | PROT_WRITE), 0);
  const std::array in = {braze_tensor{"x", BRAZE_INT64, 1, {3 * page / 8}, pages},
                         vector_of("at", place)};
  const braze_tensor y = {"y", BRAZE_INT64, 1, {3 * page / 8}, pages};
  EXPECT_EQ(braze_run(executable.handle(), in.data(), in.size(), &y, 1), BRAZE_OK);
  EXPECT_EQ(pages[place[0]], place[0]);
  munmap(pages, 3 * page);
}

TEST(SharedMemory, ServesAnyOtherOutputThroughACopy) {
  Model model;
  const Value x = model.input("x", DType::I64, {3});
  model.output("y", 60 / slice(x, 0, 2, 3, -1));
  const Executable executable = load(model);
  std::vector<int64_t> elements = {1, 2, 3};
  const braze_tensor in = vector_of("x", elements), out = vector_of("y", elements);
  ASSERT_EQ(braze_run(executable.handle(), &in, 1, &out, 1), BRAZE_OK);
  EXPECT_THAT(elements, ElementsAre(20, 30, 60));
  elements[0] = 0;
  EXPECT_EQ(braze_run(executable.handle(), &in, 1, &out, 1), BRAZE_FAULT);
  EXPECT_THAT(elements, ElementsAre(0, 30, 60));
}

TEST(StridedInputs, MayBeTransposedReversedOrBroadcast) {
  Model model;
  model.output("y",
               model.input("a", DType::I64, {2, "N"}) + model.input("b", DType::I64, {2, "N"}));
  const Executable executable = load(model);
  std::vector<int64_t> a = {1, 2, 3, 4, 5, 6}, b = {10, 20, 30}, y(6);
  const std::array<braze_tensor, 2> in = {
      {{"b", BRAZE_INT64, 2, {2, 3}, &b[2]}, {"a", BRAZE_INT64, 2, {2, 3}, a.data()}}};
  const braze_tensor out = {"y", BRAZE_INT64, 2, {2, 3}, y.data()};
  const std::array<int64_t, 2> backwards = {0, -1}, transposed = {1, 2};
  const std::array strides = {backwards.data(), transposed.data()};
  const braze_run_options options = {BRAZE_RUN_STRIDED, nullptr, nullptr, nullptr, strides.data()};
  ASSERT_EQ(braze_run_with(executable.handle(), &options, in.data(), 2, &out, 1), BRAZE_OK);
  EXPECT_THAT(y, ElementsAre(31, 23, 15, 32, 24, 16));
}

TEST(InputsOfSizes, GiveSymbolsTheirValuesWithinTheirRanges) {
  Model model;
  const Dim n = Dim::named("n", {1, 5});
  Builder::of(model).input_of_sizes("sizes", {n});
  model.output("y", arange(model, 2 * n));
  const Executable executable = load(model);
  EXPECT_THAT(executable.run({{"sizes", integers({2})}})[0].second.elements<int64_t>(),
              ElementsAre(0, 1, 2, 3));
  EXPECT_THAT([&] { return executable.run({{"sizes", integers({6})}}); },
              Refuses("n must be from 1 to 5"));
}

TEST(RandomKeys, DifferBetweenRunsUnlessTheyAreToRepeat) {
  Model model;
  model.output("seeded", fresh_key(Builder::of(model), 7));
  model.output("unseeded", fresh_key(Builder::of(model), std::nullopt));
  const Artifact artifact = compile(model);
  const Executable one = Executable::load(artifact.bytes()),
                   other = Executable::load(artifact.bytes());
  const auto keys = [](const Executable& executable, uint64_t flags = 0) {
    const Executable::Outputs outputs = executable.run_with(flags, {});
    return std::pair(outputs[0].second.integer(0), outputs[1].second.integer(0));
  };
  const auto first = keys(one), second = keys(one), elsewhere = keys(other);
  EXPECT_NE(first.first, second.first);
  EXPECT_EQ(first.first, elsewhere.first);
  EXPECT_NE(first.second, elsewhere.second);
  EXPECT_EQ(keys(one, BRAZE_RUN_REPEATABLY), keys(other, BRAZE_RUN_REPEATABLY));
}

TEST(EndlessLoops, CanBeStopped) {
  Model model;
  using Values = std::vector<Value>;
  model.output("y", while_loop([](const Values& s) { return less(s[0], 1); },
                               [](const Values& s) { return Values{-abs(s[0])}; },
                               {model.input("x", DType::I64, {1})})[0]);
  const Executable executable = load(model);
  std::vector<int64_t> start = {0}, end(1);
  const braze_tensor x = vector_of("x", start), y = vector_of("y", end);
  const braze_run_options options = {0, [](void*) { return 1; }, nullptr};
  EXPECT_EQ(braze_run_with(executable.handle(), &options, &x, 1, &y, 1), BRAZE_STOPPED);
  start = {3};
  EXPECT_EQ(braze_run(executable.handle(), &x, 1, &y, 1), BRAZE_OK);
}

}  // namespace
}  // namespace braze
