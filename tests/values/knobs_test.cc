// Whatever a tuner or a person makes of a schedule is either refused, or computes the same.

#include <fmt/ranges.h>

#include <gtest/gtest.h>

#include <cstdlib>
#include <regex>

#include "braze/ops.h"
#include "driver/compilation.h"
#include "values/random_schedule.h"
#include "values/reference.h"

namespace braze::test {
namespace {

constexpr DType f32 = DType::F32;

std::vector<Model> models() {
  std::vector<Model> all(10);
  const auto x = [&](int i) { return all[i].input("x", f32, {"M", "N"}); };
  const auto square = [&](int i, const char* name) { return all[i].input(name, f32, {"N", "M"}); };
  Random random;
  all[0].output("y", softmax(x(0), 1));
  all[1].output("y", layer_norm(x(1), {0}));
  all[2].output("y", exp(x(2)) + swap_axes(square(2, "z"), 0, 1));
  all[3].output("y", relu(matmul(x(3), square(3, "z"))));
  all[4].output("y", matmul(all[4].input("x", f32, {"M", 40}),
                            all[4].constant(random_tensor(f32, {40, 70}, random))));
  const Value keys = all[5].input("k", f32, {"N", 16});
  const Value scores = matmul(all[5].input("q", f32, {"M", 16}), swap_axes(keys, 0, 1));
  all[5].output("y", matmul(softmax(scores, -1), all[5].input("v", f32, {"N", 16})));
  all[6].output("y", reduce_sum(all[6].input("x", f32, {"M", 3, "N"}), {1}));
  all[7].output("y", cumulative_sum(abs(x(7)), 0));
  // A GPU multiplies these on tensor cores.
  const auto half = [&](int i, const char* name, const Shape& shape) {
    return cast(all[i].input(name, DType::F16, shape), f32);
  };
  all[8].output("y", relu(matmul(half(8, "x", {"M", 40}), half(8, "z", {40, "N"}))));
  const auto byte = [&](const char* name, const Shape& shape) {
    return cast(all[9].input(name, DType::I8, shape), DType::I32);
  };
  all[9].output("y", matmul(byte("x", {"M", "N"}), swap_axes(byte("z", {24, "N"}), 0, 1)));
  return all;
}

/// The number of schedules to try for each model.
int attempts() {
  const char* count = std::getenv("BRAZE_SCHEDULE_ATTEMPTS");
  return count != nullptr ? std::stoi(count) : std::max(random_graph_count() / 25, 1);
}

/// Checks the model's values under the schedules in `text`. Returns false if those are refused.
bool check_schedules(const Model& model, const std::string& text) {
  SCOPED_TRACE(text);
  std::optional<CompiledModel> compiled;
  try {
    compiled.emplace(model, targets()[0], text);
  } catch (const Error& error) {
    EXPECT_EQ(std::string(error.what()).find("internal error"), std::string::npos) << error.what();
    return false;
  }
  for (const auto& [m, n] : {std::pair{1, 5}, {37, 68}, {70, 19}})
    EXPECT_TRUE(
        compiled->agrees(compiled->random_inputs({{"M", m}, {"N", n}}), {.relative = 1e-4}));
  return true;
}

TEST(Knobs, NeverChangeAResult) {
  Random random;
  int accepted = 0;
  for (const Model& model : models()) {
    const Compilation fused(model, {.target = targets()[0]}, Compilation::Goal::Schedules);
    for (int attempt = 0; attempt < attempts(); ++attempt) {
      try {
        const Kernel& kernel = fused.program.kernels[0];
        ScheduleFile file;
        file.add(kernel, with_random_knobs(kernel, resolve_target(targets()[0]), random));
        accepted += check_schedules(model, file.text());
      } catch (const Error&) {
        continue;  // One knob's setting removed another knob from the design.
      }
    }
  }
  EXPECT_GE(accepted, 4 * attempts());
}

/// Drops, repeats or moves a step, or changes one of its numbers or loops.
std::string edited(const std::string& text, Random& random) {
  std::vector<std::string> lines;
  std::vector<size_t> steps;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line); lines.push_back(line)) {
    if (line.starts_with("  ")) steps.push_back(lines.size());
  }
  std::string& line = lines[steps[random() % steps.size()]];
  std::string& other = lines[steps[random() % steps.size()]];
  const auto replace = [&](const char* pattern, const std::string& with) {
    line = std::regex_replace(line, std::regex(pattern), with,
                              std::regex_constants::format_first_only);
  };
  constexpr std::array kNumbers = {0, 1, 2, 3, 4, 7, 32, 100};
  switch (random() % 5) {
    case 0:
      line.clear();
      break;
    case 1:
      other += "\n" + line;
      break;
    case 2:
      std::swap(line, other);
      break;
    case 3:
      replace(R"( \d+)", fmt::format(" {}", kNumbers.at(random() % kNumbers.size())));
      break;
    default:
      replace(R"(\$i\d)", fmt::format("$$i{}", random() % 3));
  }
  return fmt::format("{}\n", fmt::join(lines, "\n"));
}

TEST(EditedSchedules, AreRefusedOrRight) {
  Random random;
  int refused = 0;
  for (const Model& model : models()) {
    const std::string text = schedules_of(model, {.target = targets()[0]});
    EXPECT_TRUE(check_schedules(model, text));
    for (int attempt = 0; attempt < attempts(); ++attempt)
      refused += !check_schedules(model, edited(text, random));
  }
  EXPECT_GT(refused, 0);
}

}  // namespace
}  // namespace braze::test
