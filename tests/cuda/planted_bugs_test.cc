// The emulator catches bugs in the source that braze emits, under the real launch code.

#include <gmock/gmock.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

#include "braze/ops.h"
#include "cuda/emulator/control.h"
#include "values/reference.h"

namespace braze::test {
namespace {

using testing::ContainsRegex;

/// Runs `function` on an M by N input, first unchanged and then with `text` replaced in the CUDA
/// source. Returns the second run's error.
std::string error_after_edit(Value (*function)(const Value&), const Sizes& sizes, const char* text,
                             const char* replacement) {
  Model model;
  model.output("y", function(model.input("x", DType::F32, {"M", "N"})));
  const CompiledModel correct(model, "cuda:sm_90");
  const NamedTensors inputs = correct.random_inputs(sizes);
  EXPECT_TRUE(correct.agrees(inputs, {.relative = 1e-5}));

  std::string message = "no error";
  braze_emulator_edit_source(text, replacement);
  try {
#ifdef __SANITIZE_ADDRESS__
    // A fault breaks the context, and the runtime then leaks what it cannot safely free.
    const __lsan::ScopedDisabler leaks_on_purpose;
#endif
    std::ignore = CompiledModel(model, "cuda:sm_90").run(inputs);
  } catch (const Error& error) {
    message = error.what();
  }
  braze_emulator_reset();
  return message;
}

Value softmax_of_rows(const Value& x) { return softmax(x, -1); }
Value transposed(const Value& x) { return transpose(x, {1, 0}); }

TEST(PlantedBug, NoBarrierBeforeWarpsReadEachOthersResults) {
  EXPECT_THAT(error_after_edit(softmax_of_rows, {{"M", 2}, {"N", 4096}},
                               "__syncthreads();\n    x = results", "x = results"),
              ContainsRegex("in kernel '.*race"));
}

TEST(PlantedBug, NoBarrierInATranspose) {
  EXPECT_THAT(error_after_edit(transposed, {{"M", 64}, {"N", 64}}, "__syncthreads();", ""),
              ContainsRegex("in kernel '.*race"));
}

TEST(PlantedBug, WritePastTheEnd) {
  EXPECT_THAT(error_after_edit(relu, {{"M", 3}, {"N", 64}}, "(to)[i]", "(to)[i + 1]"),
              ContainsRegex("in kernel '.*writes 16 bytes .* past the end"));
}

TEST(PlantedBug, MisalignedVectorLoad) {
  EXPECT_THAT(error_after_edit(relu, {{"M", 3}, {"N", 64}}, "(from)[i]", "(from + 1)[i]"),
              ContainsRegex("in kernel '.*misaligned"));
}

}  // namespace
}  // namespace braze::test
