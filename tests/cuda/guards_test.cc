#include <gmock/gmock.h>

#include "values/guarded.h"
#include "values/isolation.h"

namespace braze::test {
namespace {

/// Returns the run's error message, or an empty string if it succeeds.
std::string run_slice_from(int start) {
  const Artifact artifact = compile(unchecked_element(start), {.target = targets()[0]});
  const auto refusal = [&]() -> std::string {
    try {
      load_guarded(artifact)({{"x", Tensor(DType::I32, {8})}});
      return {};
    } catch (const Error& error) {
      return error.what();
    }
  };
  return isolated(refusal, /*cpu_seconds=*/20);
}

TEST(GuardedRuns, CatchAReadOfOneElementBeyondEitherEnd) {
  EXPECT_EQ(run_slice_from(7), "");
  EXPECT_THAT(run_slice_from(-1), testing::HasSubstr("before the start of the allocation"));
  EXPECT_THAT(run_slice_from(8), testing::HasSubstr("past the end of the allocation"));
}

}  // namespace
}  // namespace braze::test
