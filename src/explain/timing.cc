#include "explain/timing.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "braze/compiler.h"
#include "braze/ops.h"
#include "tuning/clock.h"
#include "tuning/measure/observed_model.h"

namespace braze::explain {
namespace {

using tuning::Clock;
using tuning::kRepeatably;
using tuning::ObservedModel;
using tuning::seconds_since;
using tuning::views_of;

/// Adds a span to `spans` for each launch.
class SpanRecorder : public runtime::LaunchObserver {
 public:
  SpanRecorder(std::vector<Span>& spans, Clock::time_point origin)
      : spans_(spans), origin_(origin) {}

  void observe(const runtime::ObservedLaunch& launch,
               const std::function<void()>& run_as_usual) override {
    if (launch.starts_stretch || std::cmp_not_equal(launch.number, spans_.back().position)) {
      spans_.push_back({.start = seconds_since(origin_),
                        .tasks = launch.tasks,
                        .position = static_cast<size_t>(launch.number)});
    }
    run_as_usual();
    spans_.back().end = seconds_since(origin_);
  }

 private:
  std::vector<Span>& spans_;
  Clock::time_point origin_;
};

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
  const Executable::Outputs outputs = executable.run_with(kRepeatably.flags, inputs);
  const std::vector<braze_tensor> in = views_of(inputs);
  const std::vector<braze_tensor> out = views_of(outputs);

  const auto model = observes ? std::make_unique<ObservedModel>(executable.bytes()) : nullptr;
  if (model) model->run(in, out, kRepeatably, nullptr);

  constexpr size_t kMostObservedRuns = 100;
  constexpr size_t kMostObservedLaunches = 100'000;
  size_t observed = 0;
  std::vector<TimedRun> runs;
  for (const auto origin = Clock::now(); runs.size() < 5 || seconds_since(origin) < seconds;) {
    TimedRun run;
    SpanRecorder record(run.launches, origin);
    run.whole.start = seconds_since(origin);
    const bool records =
        model && runs.size() < kMostObservedRuns && observed < kMostObservedLaunches;
    if (model) {
      model->run(in, out, kRepeatably, records ? &record : nullptr);
    } else {
      throw_if_failed(braze_run_with(executable.handle(), &kRepeatably, in.data(), in.size(),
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
