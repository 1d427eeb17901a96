#include "explain/timing.h"

#include <algorithm>

#include "braze/compiler.h"
#include "braze/ops.h"
#include "runtime/observer.h"
#include "tuning/clock.h"

namespace braze::explain {
namespace {

using tuning::Clock;
using tuning::seconds_since;

/// While it lives, it lists the launches of this thread's runs.
class Observer : braze_private_observer {
 public:
  Observer(Clock::time_point origin, std::vector<Span>& launches)
      : braze_private_observer{record}, origin_(origin), launches_(launches) {
    braze_private_observe_launches(this);
  }
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  ~Observer() { braze_private_observe_launches(nullptr); }

 private:
  static void record(braze_private_observer* base, bool has_ended, int64_t tasks) {
    const auto& self = *static_cast<Observer*>(base);
    if (!has_ended) self.launches_.push_back({.tasks = tasks});
    Span& span = self.launches_.back();
    (has_ended ? span.end : span.start) = seconds_since(self.origin_);
  }

  Clock::time_point origin_;
  std::vector<Span>& launches_;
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
  const std::vector<Run> runs = time_runs(executable, {{"x", zeros(shape)}}, 0.15);
  return std::ranges::min(runs, {}, [](const Run& run) { return run.whole.seconds(); })
      .whole.seconds();
}

}  // namespace

std::vector<Run> time_runs(const Executable& executable, const NamedTensors& inputs, double seconds,
                           size_t observed) {
  const Executable::Outputs outputs = executable.run(inputs);
  const std::vector<braze_tensor> in = views_of(inputs);
  const std::vector<braze_tensor> out = views_of(outputs);

  std::vector<Run> runs;
  for (const auto origin = Clock::now(); runs.size() < 5 || seconds_since(origin) < seconds;) {
    Run run;
    std::optional<Observer> observer;
    if (runs.size() < observed) observer.emplace(origin, run.launches);
    run.whole.start = seconds_since(origin);
    if (braze_run(executable.handle(), in.data(), in.size(), out.data(), out.size()) != BRAZE_OK)
      throw Error(braze_last_error());
    run.whole.end = seconds_since(origin);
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
