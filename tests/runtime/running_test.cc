#include <gtest/gtest.h>
#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>
#include <thread>
#include <vector>

#include "braze/compiler.h"
#include "braze/executable.h"
#include "braze/ops.h"
#include "sanitizers.h"
#include "support.h"

namespace {
std::atomic<int64_t> allocations = 0;
}

// Counts allocations, except under a sanitizer, which has its own `operator new`.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
void* operator new(size_t size) {
  ++allocations;
  void* memory = std::malloc(std::max<size_t>(size, 1));
  return memory != nullptr ? memory : throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t) noexcept { std::free(memory); }
#endif

namespace braze {
namespace {

/// A model with row and column reductions, which needs both the arena and scratch memory.
const Executable& normaliser() {
  static const Executable executable = [] {
    Model model;
    const Value x = model.input("x", DType::F32, {"rows", "columns"});
    model.output("y", softmax(rms_norm(softmax(x, 1), {0}), 1));
    return Executable::load(compile(model).bytes());
  }();
  return executable;
}

Tensor normalise(const Tensor& x) { return normaliser().run({{"x", x}})[0].second; }

bool same_bits(const Tensor& a, const Tensor& b) {
  return std::ranges::equal(a.bytes(), b.bytes());
}

int64_t page_faults() {
  rusage usage = {};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_minflt;
}

class Running : public ::testing::Test {
 protected:
  Running() { braze_set_num_threads(3); }
  ~Running() override { braze_set_num_threads(0); }
};

TEST_F(Running, GivesTheSameBitsOnAnyNumberOfThreads) {
  for (const Tensor& x : {sample({301, 517}), sample({3, 100'003}), sample({50'021, 5})}) {
    braze_set_num_threads(1);
    const Tensor expected = normalise(x);
    for (const int threads : {2, 3, 7, 16}) {
      braze_set_num_threads(threads);
      EXPECT_TRUE(same_bits(normalise(x), expected)) << threads << " threads";
    }
  }
}

TEST_F(Running, IsSafeFromManyThreadsAtDifferentShapes) {
  std::vector<std::jthread> callers;
  for (int caller = 0; caller < 8; ++caller) {
    const Tensor x = sample({1 + 40 * caller, 300 - 30 * caller});
    callers.emplace_back([x, expected = normalise(x)] {
      for (int run = 0; run < 50; ++run) ASSERT_TRUE(same_bits(normalise(x), expected));
    });
  }
}

TEST_F(Running, KeepsSeveralModelsApart) {
  const Tensor x = sample({301, 517});
  std::vector<std::jthread> callers;
  for (int factor = 2; factor < 6; ++factor) {
    Model model;
    model.output("y", model.input("x", DType::F32, {"rows", "columns"}) * factor);
    // Each caller loads and frees its model while the others run theirs.
    callers.emplace_back([x, factor, artifact = compile(model)] {
      for (int run = 0; run < 20; ++run) {
        const Tensor y = Executable::load(artifact.bytes()).run({{"x", x}})[0].second;
        for (const int64_t i : {int64_t{0}, x.size() - 1})
          ASSERT_FLOAT_EQ(y.real(i), x.real(i) * factor);
      }
    });
  }
}

TEST_F(Running, InfersOutputsFromShapesAloneAndWritesOnlyTheCallersBuffer) {
  braze_tensor input = {"x", BRAZE_FLOAT32, 2, {3, 5}, nullptr};
  braze_tensor output = {};
  ASSERT_EQ(braze_infer_outputs(normaliser().handle(), &input, 1, &output, 1), BRAZE_OK);
  EXPECT_STREQ(output.name, "y");
  EXPECT_EQ(output.dtype, BRAZE_FLOAT32);
  EXPECT_THAT(std::vector(output.shape, output.shape + output.rank), ::testing::ElementsAre(3, 5));
  EXPECT_EQ(output.data, nullptr);
  ASSERT_EQ(braze_tensor_bytes(&output), 15 * sizeof(float));

  const Tensor x = sample({3, 5});
  std::vector<float> buffer(64, -1);
  std::vector<float> expected = buffer;
  const Tensor y = normalise(x);
  std::ranges::copy(y.elements<float>(), expected.begin() + 1);
  input.data = x.bytes().data();
  output.data = &buffer[1];
  ASSERT_EQ(braze_run(normaliser().handle(), &input, 1, &output, 1), BRAZE_OK);
  EXPECT_EQ(buffer, expected);
}

TEST_F(Running, WorksInAChildForkedDuringAnotherThreadsRun) {
  const Tensor x = sample({301, 517});
  const Tensor expected = normalise(x);
  const std::jthread busy([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) normalise(x);
  });
  for (int child = 0; child < 10; ++child) {
    EXPECT_TRUE(holds_in_forked_child([&] {
      return same_bits(normalise(x), expected) &&
             same_bits(Executable::load(normaliser().bytes()).run({{"x", x}})[0].second, expected);
    }));
  }
}

TEST_F(Running, WorksInAForkedChild) {
  const Tensor x = sample({301, 517});
  const Tensor expected = normalise(x);
  EXPECT_TRUE(holds_in_forked_child([&] { return same_bits(normalise(x), expected); }));
}

TEST_F(Running, AllocatesNothingOnceSteady) {
  if (test::kHasAsan || test::kHasTsan) GTEST_SKIP() << "a sanitizer's allocations are not counted";
  const Tensor x = sample({301, 517});
  const Tensor y = normalise(x);
  const std::string x_name = "x";
  const std::string y_name = "y";
  braze_tensor input = Executable::view(x_name, x);
  braze_tensor output = Executable::view(y_name, y);

  constexpr int kRuns = 200;
  const int64_t allocations_before = allocations;
  const int64_t faults_before = page_faults();
  for (int run = 0; run < kRuns; ++run) {
    input.shape[0] = 301 - run;
    ASSERT_EQ(braze_infer_outputs(normaliser().handle(), &input, 1, &output, 1), BRAZE_OK);
    ASSERT_EQ(braze_run(normaliser().handle(), &input, 1, &output, 1), BRAZE_OK);
  }
  EXPECT_EQ(allocations, allocations_before);
  // Mapping an arena for each run would fault at least once a run.
  EXPECT_LT(page_faults() - faults_before, kRuns);
}

TEST_F(Running, StopsWhenAskedAndCanRunAgain) {
  Model model;
  const Value x = model.input("x", DType::F32, {"n", "n"});
  model.output("y", matmul(x, x));
  const Executable executable = Executable::load(compile(model).bytes());
  const Tensor given = sample({1500, 1500});
  const Tensor expected = executable.run({{"x", given}})[0].second;
  const Tensor y(DType::F32, given.shape());
  const braze_tensor input = {"x", BRAZE_FLOAT32, 2, {1500, 1500}, given.bytes().data()};
  const braze_tensor output = {"y", BRAZE_FLOAT32, 2, {1500, 1500}, y.bytes().data()};

  braze_set_num_threads(1);
  int answer = 1;
  braze_run_options options = {
      .flags = 0,
      .should_stop = [](void* context) { return *static_cast<int*>(context); },
      .context = &answer};
  EXPECT_EQ(braze_run_with(executable.handle(), &options, &input, 1, &output, 1), BRAZE_STOPPED);
  answer = 0;
  EXPECT_EQ(braze_run_with(executable.handle(), &options, &input, 1, &output, 1), BRAZE_OK);
  EXPECT_TRUE(same_bits(y, expected));
  options.flags = 1U << 20;
  EXPECT_EQ(braze_run_with(executable.handle(), &options, &input, 1, &output, 1),
            BRAZE_BAD_ARGUMENT);
}

TEST_F(Running, TakesNullForATensorWithNoElements) {
  const braze_tensor input = {"x", BRAZE_FLOAT32, 2, {0, 5}, nullptr};
  const braze_tensor output = {"y", BRAZE_FLOAT32, 2, {0, 5}, nullptr};
  EXPECT_EQ(braze_run(normaliser().handle(), &input, 1, &output, 1), BRAZE_OK)
      << braze_last_error();
}

}  // namespace
}  // namespace braze
