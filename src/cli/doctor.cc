// `braze doctor`: one small model through the whole compiler and the runtime, judged by plain C++.
// A card then runs each kind of kernel, judged by the interpreter.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <optional>
#include <utility>

#include "braze/compiler.h"
#include "braze/executable.h"
#include "braze/ops.h"
#include "cli/commands.h"
#include "cli/kernel_samples.h"
#include "cli/print.h"
#include "cli/sample_inputs.h"
#include "codegen/cuda/nvrtc.h"
#include "ir/diagnostics.h"
#include "target/target.h"

namespace braze {
namespace {

// Odd sizes, so that every vector loop has a tail, and enough rows to be worth several threads.
constexpr int64_t kRows = 1001;
constexpr int64_t kDepth = 19;
constexpr int64_t kColumns = 37;

Tensor wave(std::vector<int64_t> shape) {
  Tensor tensor(DType::F32, std::move(shape));
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set_real(i, std::sin(static_cast<double>(i)));
  return tensor;
}

std::vector<double> expected_row(const Tensor& x, const Tensor& weights, int64_t row) {
  std::vector<double> result(kColumns);
  double total = 0;
  for (int64_t column = 0; column < kColumns; ++column) {
    double logit = 0;
    for (int64_t k = 0; k < kDepth; ++k) {
      logit += x.real(row * kDepth + k) * weights.real(k * kColumns + column);
    }
    result[column] = std::exp(logit);
    total += result[column];
  }
  for (double& value : result) value /= total;
  return result;
}

/// Throws unless softmax(x @ weights) comes out right on `target`.
void examine(const std::string& target) {
  const Tensor x = wave({kRows, kDepth});
  const Tensor weights = wave({kDepth, kColumns});
  Model model;
  const Value logits =
      matmul(model.input("x", DType::F32, {"rows", kDepth}), model.constant(weights));
  model.output("y", softmax(logits, -1));

  const Executable executable = Executable::load(compile(model, {.target = target}).bytes());
  const Tensor y = executable.run({{"x", x}}).front().second;
  if (y.shape() != std::vector{kRows, kColumns}) {
    refuse("expected y of shape [{}, {}], got [{}]", kRows, kColumns, fmt::join(y.shape(), ", "));
  }
  for (int64_t row = 0; row < kRows; ++row) {
    const std::vector<double> expected = expected_row(x, weights, row);
    for (int64_t column = 0; column < kColumns; ++column) {
      const double actual = y.real(row * kColumns + column);
      if (std::abs(actual - expected[column]) <= 1e-5) continue;
      refuse("expected y[{}, {}] to be {:.6f}, got {:.6f}", row, column, expected[column], actual);
    }
  }
}

void examine_on_the_card(const Model& model) {
  const Comparison y = check(model, sample_inputs(model), {.target = "cuda"}).outputs.at(0);
  if (y.error <= y.tolerance) return;
  refuse("the result differs from the interpreter's by {:.1e}", y.error);
}

/// What this machine lacks for compiling and running on `target`, if anything.
std::optional<std::string> obstacle(const std::string& target) {
  if (target == "cuda") {
    try {
      local_cuda_architecture();
    } catch (const Error& error) {
      return error.what();
    }
  } else if (find_target(target).name > find_target("native").name) {
    // Each x86-64 level includes the levels whose names sort before it.
    return "this processor cannot run it";
  }
  return std::nullopt;
}

}  // namespace

void doctor_command(const Request& /*request*/) {
  const std::string host_level = find_target("native").name;
  print_line("braze " BRAZE_VERSION " on {}, threads: {}", host_level, braze_get_num_threads());

  std::vector<std::string> failures;
  const auto passes = [&](const std::string& name, const auto& examination) {
    try {
      examination();
      print_line("{:23} ok", name);
      return true;
    } catch (const Error& error) {
      print_line("{:23} FAILED", name);
      failures.push_back(fmt::format("{}: {}", name, error.what()));
      return false;
    }
  };
  for (const std::string target : {"native", "x86-64-v2", "x86-64-v3", "x86-64-v4", "cuda"}) {
    if (const auto reason = obstacle(target)) {
      print_line("{:23} skipped: {}", target, *reason);
    } else if (passes(target, [&] { examine(target); }) && target == "cuda") {
      for (const KernelSample& sample : kernel_samples())
        passes("cuda " + sample.kind, [&] { examine_on_the_card(sample.model); });
    }
  }
  if (!failures.empty()) refuse("{}", fmt::join(failures, "; "));
}

}  // namespace braze
