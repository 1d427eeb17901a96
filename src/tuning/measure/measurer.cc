#include "tuning/measure/measurer.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "driver/difference.h"
#include "ir/diagnostics.h"
#include "ir/graph/symbols.h"
#include "tuning/clock.h"

namespace braze::tuning {
namespace {

constexpr double kScreeningSeconds = 0.08;
constexpr double kConfirmationSeconds = 0.6;
/// A plan is confirmed for longer, since all later work builds on it.
constexpr double kPlanSeconds = 1;
/// A measurement has this many turns, and more for as long as its seconds last.
constexpr int kFewestTurns = 3;
constexpr int kFewestConfirmingTurns = 7;
constexpr int kMostTurns = 101;
constexpr int kTurnsPerTimer = 8;

/// A result may differ from the usual one by this many times the change that comes from flipping
/// the last bit of every weight and float input.
constexpr double kMostRoundings = 4;

struct Filling {
  double lowest_float;
  double integer;
};
/// Values for the inputs. They are tried in order until the model runs with finite results: no
/// logarithm of a negative, no zero divisor, no index out of range. A mask of ones hides nothing.
constexpr std::array<Filling, 3> kFillings = {{{-1, 1}, {0.25, 1}, {0.25, 0}}};

bool are_finite(const Executable::Outputs& outputs) {
  constexpr int64_t kMostSamples = 100'000;
  return std::ranges::all_of(outputs, [](const auto& output) {
    const Tensor& tensor = output.second;
    for (int64_t i = 0; i < tensor.size(); i += tensor.size() / kMostSamples + 1) {
      if (!std::isfinite(tensor.real(i))) return false;
    }
    return true;
  });
}

double error_between(const Tensor& got, const Tensor& want) {
  if (got.shape() != want.shape()) return INFINITY;
  return std::ranges::equal(got.elements<uint8_t>(), want.elements<uint8_t>())
             ? 0
             : relative_error(got, want);
}

/// Calls `take_turn` with whether the candidate is next. Which goes first alternates, so that
/// neither always inherits the other's cache contents. `renew` gives other buffers.
void take_turns(double seconds, const std::function<void(bool)>& take_turn,
                const std::function<void()>& renew) {
  const int fewest = seconds < kConfirmationSeconds ? kFewestTurns : kFewestConfirmingTurns;
  const auto start = Clock::now();
  for (int turn = 0; turn < fewest || (turn < kMostTurns && seconds_since(start) < seconds);
       ++turn) {
    if (turn > 0 && turn % kTurnsPerTimer == 0) renew();
    take_turn(turn % 2 == 0);
    take_turn(turn % 2 != 0);
  }
}

/// The graph comes as text, where even the compiler's own symbols are read as a user's.
std::string tuners_name(const Index& symbol) { return given_name(*as_atom(symbol)); }

double weighted(const std::vector<double>& weights, const auto& values) {
  return std::inner_product(weights.begin(), weights.end(), values.begin(), 0.0);
}

}  // namespace

Measurer::Measurer(Subject subject, Target target, CodeStore& code)
    : subject_(std::move(subject)),
      target_(std::move(target)),
      code_(code),
      source_(with_stand_ins(subject_.model)),
      sizes_(subject_.sizes) {
  for (const Index& symbol : computed_symbols(source_)) {
    if (const auto size = sizes_.find(tuners_name(symbol)); size != sizes_.end())
      sizes_[name_of(symbol)] = size->second;
  }
  target_.precision = subject_.precision;
}

void Measurer::follow(const Settings& plan) {
  if (usual_ && plan == plan_) return;
  usual_.reset();
  fused_ = planned(source_, target_, plan);
  usual_ = std::make_unique<Contender>(fused_, std::span<const Move>(), target_, code_);
  plan_ = plan;
  // Every plan is checked against the first one's results.
  if (expected_.empty()) make_inputs();
}

void Measurer::make_inputs() {
  for (const Filling& filling : kFillings) {
    for (uint32_t seed = 0; const auto& [name, id, _] : source_.inputs) {
      const Node& node = source_[id];
      std::vector<int64_t> shape;
      for (const Index& size : node.shape) shape.push_back(value_at(size, sizes_));
      Tensor& tensor = inputs_[name] = Tensor(node.dtype, shape);
      const bool is_real = is_float(node.dtype);
      fill_at_random(tensor, is_real ? filling.lowest_float : filling.integer,
                     is_real ? 1 : filling.integer, ++seed);
      std::vector<int64_t> given;
      if (subject_.elements.contains(name)) given = subject_.elements.at(name);
      if (!node.defines.empty()) given.clear();
      for (const Index& size : node.defines) given.push_back(value_at(size, sizes_));
      for (int64_t i = 0; i < std::min(tensor.size(), std::ssize(given)); ++i)
        tensor.set_integer(i, given[i]);
      if (!node.defines.empty()) of_sizes_.insert(name);
    }
    try {
      expected_ = usual_->executable().run_with(kRepeatably.flags, inputs_);
      if (are_finite(expected_)) return;
    } catch (const Error& error) {
      if (&filling != &kFillings.back()) continue;
      usual_.reset();
      expected_.clear();
      refuse("the model does not run on made-up inputs, so give inputs to tune for: {}",
             error.what());
    }
  }
}

const Executable::Outputs& Measurer::shaken_results() {
  if (shaken_) return *shaken_;
  NamedTensors inputs;
  for (const auto& [name, tensor] : inputs_) {
    Tensor& copy = inputs[name] = Tensor(tensor.dtype(), tensor.shape());
    std::ranges::copy(tensor.bytes(), copy.bytes().begin());
    flip_last_bits(copy);
  }
  const Contender shaken(planned(with_stand_ins(subject_.model, true), target_, plan_), {}, target_,
                         code_);
  return shaken_.emplace(shaken.executable().run_with(kRepeatably.flags, inputs));
}

void Measurer::check_values(const Executable& candidate) {
  double tolerance = 0;
  for (const Slot& slot : fused_.program.tensors)
    tolerance = std::max(tolerance, tolerance_of(slot.dtype));
  const Executable::Outputs results = candidate.run_with(kRepeatably.flags, inputs_);
  for (size_t i = 0; i < results.size(); ++i) {
    const Tensor& want = expected_[i].second;
    const double error = error_between(results[i].second, want);
    if (error <= (is_float(want.dtype()) ? tolerance : 0)) continue;
    // Some results are pure rounding error, such as a sum of deviations from the mean, and some
    // models magnify it. So compare the error with the model's own sensitivity to rounding.
    if (!std::isfinite(error) ||
        error > kMostRoundings * error_between(shaken_results()[i].second, want))
      refuse("its values differ from the default's by {:.1e}", error);
  }
}

Timer Measurer::new_timer() const { return {inputs_, expected_, target_.is_gpu(), of_sizes_}; }

Timing Measurer::time_whole_runs(const Contender& candidate, double seconds) const {
  Timer timer = new_timer();
  Timing timing;
  take_turns(
      seconds,
      [&](bool is_candidate) {
        (is_candidate ? timing.candidate : timing.usual)
            .push_back(timer.time((is_candidate ? candidate : *usual_).executable()));
      },
      [&] { timer = new_timer(); });
  return timing;
}

void Measurer::time_parts(Contender& candidate, const std::vector<Part>& parts, double seconds,
                          std::vector<Timing>& timings) {
  Timer timer = new_timer();
  const auto take_turn = [&](bool is_candidate) {
    const Profile profile = (is_candidate ? candidate : *usual_).profile(timer);
    for (size_t i = 0; i < parts.size(); ++i) {
      const std::vector<double>& weights = is_candidate ? parts[i].candidate : parts[i].usual;
      const double count = weighted(weights, profile.counts);
      const double sum = weighted(weights, profile.seconds);
      if (count == 0) continue;
      (is_candidate ? timings[i].candidate : timings[i].usual)
          .push_back(parts[i].is_one_kernel ? sum / count
                                            : sum + weighted(weights, profile.idle_seconds));
    }
  };
  take_turns(seconds, take_turn, [&] { timer = new_timer(); });
  // A launch in a branch that is not taken has no time.
  for (Timing& timing : timings) {
    if (timing.usual.size() != timing.candidate.size()) timing = {};
  }
}

SymbolValues Measurer::computed_sizes() {
  const SymbolValues profiled = usual_->profiled_sizes();
  SymbolValues sizes;
  for (const Node& node : source_.nodes) {
    for (const Index& symbol : node.defines) {
      if (node.op == Op::SizeOf && profiled.contains(name_of(symbol)))
        sizes[tuners_name(symbol)] = profiled.at(name_of(symbol));
    }
  }
  return sizes;
}

void Measurer::measure(const MeasureRequest& request, Answer& answer) {
  follow(request.plan);
  const Program& program = fused_.program;
  std::optional<Fused> rival;
  std::vector<Part> parts;
  std::vector<Move> legal;
  answer.parts.resize(request.rival ? 1 : request.moves.size());
  if (request.rival) {
    const Program& other = rival.emplace(planned(source_, target_, *request.rival)).program;
    parts.push_back({differing_launches(program, other, sizes_),
                     differing_launches(other, program, sizes_), false});
    if (std::ranges::count(parts[0].usual, 1) == 0) return;
  }
  for (const Move& move : request.moves) {
    std::vector<double> weights(program.launches.size());
    try {
      check_move(program, move, target_);
      legal.push_back(move);
      for (size_t i = 0; i < weights.size(); ++i)
        weights[i] = program.launches[i].kernel == move.kernel ? 1 : 0;
    } catch (const Error& error) {
      answer.parts[parts.size()].failure = error.what();
    }
    parts.push_back({weights, weights, true});
  }

  Contender candidate(rival ? *rival : fused_, legal, target_, code_);
  check_values(candidate.executable());
  const double seconds = !request.is_confirmation ? kScreeningSeconds
                         : rival                  ? kPlanSeconds
                                                  : kConfirmationSeconds;
  if (request.is_confirmation || target_.is_gpu())
    answer.whole = time_whole_runs(candidate, seconds);
  if (!target_.is_gpu()) {
    time_parts(candidate, parts, seconds, answer.parts);
    answer.computed = computed_sizes();
    return;
  }
  // A card's launches are not timed one by one, so its candidates change one thing at a time.
  for (Timing& part : answer.parts) {
    if (part.failure.empty()) part = answer.whole;
  }
}

}  // namespace braze::tuning
