#include "explain/timing.h"

#include <algorithm>
#include <memory>

#include "braze/compiler.h"
#include "braze/ops.h"
#include "runtime/execution/run.h"
#include "tuning/clock.h"

namespace braze::explain {
namespace {

using tuning::Clock;
using tuning::seconds_since;

/// Every run draws the same random numbers, so that its outputs have the same shapes.
constexpr braze_run_options kOptions = {BRAZE_RUN_REPEATABLY, nullptr, nullptr};

/// A copy of a CPU executable that runs through the runtime's internals, because the C API cannot
/// report each launch.
class ObservedModel {
 public:
  explicit ObservedModel(std::span<const std::byte> bytes)
      : artifact_(runtime::ArtifactBytes::copy(bytes)) {}

  void run(std::span<const braze_tensor> inputs, std::span<const braze_tensor> outputs,
           const runtime::LaunchObserver* observer) {
    binding_.bind_shapes(inputs);
    binding_.bind_buffers(outputs, kOptions);
    runtime::run(artifact_, binding_, *runtime::Workspace::borrow(), observer);
  }

  [[nodiscard]] std::vector<int64_t> symbols() {
    const std::span<const int64_t> values = binding_.symbols();
    return {values.begin(), values.end()};
  }

 private:
  runtime::LoadedArtifact artifact_;
  runtime::Signature signature_{artifact_.descriptor()};
  runtime::TensorBinding binding_{signature_};
};

std::vector<braze_tensor> views_of(const auto& tensors) {
  std::vector<braze_tensor> views;
  views.reserve(tensors.size());
  for (const auto& [name, tensor] : tensors) views.push_back(Executable::view(name, tensor));
  return views;
}

Tensor zeros(const std::vector<int64_t>& shape) {
  Tensor tensor(DType::F32, shape);
  std::ranges::fill(tensor.elements<float>(), 0);
  return tensor;
}

/// The least time of `formula` on an input of zeros.
template <typename Formula>
double best_seconds(const std::vector<int64_t>& shape, Formula formula) {
  Model model;
  model.output("y", formula(model, model.input("x", DType::F32, {shape.begin(), shape.end()})));
  const Executable executable = Executable::load(compile(model, {.records = ""}).bytes());
  const std::vector<TimedRun> runs = time_runs(executable, {{"x", zeros(shape)}}, 0.15);
  return std::ranges::min(runs, {}, [](const TimedRun& run) { return run.whole.seconds(); })
      .whole.seconds();
}

}  // namespace

std::vector<TimedRun> time_runs(const Executable& executable, const NamedTensors& inputs,
                                double seconds, bool observes) {
  const Executable::Outputs outputs = executable.run_with(kOptions.flags, inputs);
  const std::vector<braze_tensor> in = views_of(inputs);
  const std::vector<braze_tensor> out = views_of(outputs);

  const auto model = observes ? std::make_unique<ObservedModel>(executable.bytes()) : nullptr;
  if (model) model->run(in, out, nullptr);

  constexpr size_t kMostObservedRuns = 100;
  constexpr size_t kMostObservedLaunches = 100'000;
  size_t observed = 0;
  std::vector<TimedRun> runs;
  for (const auto origin = Clock::now(); runs.size() < 5 || seconds_since(origin) < seconds;) {
    TimedRun run;
    int depth = 0;
    const runtime::LaunchObserver record = [&](bool has_ended, int64_t tasks, size_t position) {
      // A chain of few bands launches its links from within its own launch.
      depth += has_ended ? -1 : 1;
      if (depth > (has_ended ? 0 : 1)) return;
      if (!has_ended) run.launches.push_back({.tasks = tasks, .position = position});
      Span& span = run.launches.back();
      (has_ended ? span.end : span.start) = seconds_since(origin);
    };
    run.whole.start = seconds_since(origin);
    const bool records =
        model && runs.size() < kMostObservedRuns && observed < kMostObservedLaunches;
    if (model) {
      model->run(in, out, records ? &record : nullptr);
    } else {
      throw_if_failed(braze_run_with(executable.handle(), &kOptions, in.data(), in.size(),
                                     out.data(), out.size()));
    }
    run.whole.end = seconds_since(origin);
    run.is_observed = records;
    if (records) run.symbols = model->symbols();
    observed += run.launches.size();
    runs.push_back(std::move(run));
  }
  return runs;
}

double median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

Roof measure_roof() {
  constexpr int64_t kStreamed = int64_t{1} << 25;
  constexpr int64_t kSide = 768;
  const double copy = best_seconds({kStreamed}, [](Model&, const Value& x) { return -x; });
  const double product = best_seconds({kSide, kSide}, [](Model& model, const Value& x) {
    Tensor weights = zeros({kSide, kSide});
    weights.set_real(0, 1);
    return matmul(x, model.constant(weights));
  });
  return {2.0 * sizeof(float) * kStreamed / copy, 2.0 * kSide * kSide * kSide / product,
          braze_get_num_threads()};
}

}  // namespace braze::explain
