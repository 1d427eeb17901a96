#include "tuning/measure/measurer.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "driver/difference.h"
#include "driver/pipeline.h"
#include "ir/diagnostics.h"
#include "tuning/clock.h"
#include "tuning/measure/subprogram.h"
#include "tuning/measure/timer.h"

namespace braze::tuning {
namespace {

/// Enough bytes to overflow a few cores' share of the last-level cache.
constexpr int64_t kColdBytes = 48 << 20;
constexpr int64_t kMostCopies = 32;

constexpr int kScreeningTurns = 7;
constexpr int kConfirmationTurns = 30;
constexpr int kTurnsPerTimer = 6;
/// A turn lasts kTurnSeconds and keeps its fastest sample. Samples are short, so that an
/// interruption spoils only some of them.
constexpr double kSampleSeconds = 200e-6;
constexpr double kTurnSeconds = 2e-3;
/// Timing stops early if the candidate's best turn is this many times the default's worst.
constexpr double kHopeless = 1.5;

/// A result may differ from the default's by this many times the change that comes from flipping
/// the last bit of every float input.
constexpr double kMostRoundings = 4;

struct Filling {
  double lowest_float;
  int lowest_integer;
  int highest_integer;
};
/// Ranges for random operands. They are tried in order until the default runs with finite results:
/// no logarithm of a negative, no zero divisor, no index out of range.
constexpr std::array<Filling, 3> kFillings = {{{-1, 0, 1}, {0.25, 1, 1}, {0.25, 0, 0}}};

Tensor random_tensor(DType dtype, std::vector<int64_t> shape, const Filling& filling,
                     std::minstd_rand& random) {
  // The random values repeat with this period. It is prime, so that rows do not repeat each other.
  constexpr int64_t kPeriod = 65'521;
  Tensor tensor(dtype, std::move(shape));
  std::uniform_real_distribution real(filling.lowest_float, 1.0);
  std::uniform_int_distribution integer(filling.lowest_integer, filling.highest_integer);
  for (int64_t i = 0; i < std::min(tensor.size(), kPeriod); ++i)
    is_float(dtype) ? tensor.set_real(i, real(random)) : tensor.set_integer(i, integer(random));
  const std::span<std::byte> bytes = tensor.bytes();
  const size_t period = kPeriod * size_of(dtype);
  for (size_t start = period; start < bytes.size(); start += period)
    std::ranges::copy(bytes.first(std::min(period, bytes.size() - start)), &bytes[start]);
  return tensor;
}

NamedTensors with_last_bits_flipped(NamedTensors tensors) {
  for (auto& [name, tensor] : tensors) {
    if (!is_float(tensor.dtype())) continue;
    const Tensor copy(tensor.dtype(), tensor.shape());
    std::ranges::copy(tensor.bytes(), copy.bytes().begin());
    for (int64_t i = 0; i < copy.size(); ++i)
      copy.bytes()[i * size_of(copy.dtype())] ^= std::byte{1};
    tensor = copy;
  }
  return tensors;
}

bool are_finite(const Executable::Outputs& outputs) {
  return std::ranges::all_of(outputs, [](const auto& output) {
    for (int64_t i = 0; i < output.second.size(); ++i) {
      if (!std::isfinite(output.second.real(i))) return false;
    }
    return true;
  });
}

}  // namespace

Measurer::Measurer(const MeasureRequest& request, const Target& target)
    : target_(target), tensors_(request.usual.tensors) {
  std::minstd_rand random(1);
  for (const Filling& filling : kFillings) {
    int64_t constant_bytes = 0;
    for (Slot& slot : tensors_) {
      if (slot.kind != Slot::Kind::Constant && slot.kind != Slot::Kind::Input) continue;
      std::vector<int64_t> shape;
      for (const Index& size : slot.shape) shape.push_back(value_at(size, request.sizes));
      Tensor& tensor = slot.port < 0 ? slot.constant : inputs_[std::to_string(slot.port)];
      tensor = random_tensor(slot.dtype, shape, filling, random);
      for (int64_t i = 0; i < std::ssize(slot.defines); ++i)
        tensor.set_integer(i, value_at(slot.defines[i], request.sizes));
      constant_bytes += std::ssize(slot.constant.bytes());
    }
    copies_ = std::min(request.model_bytes, kColdBytes) / std::max<int64_t>(constant_bytes, 1);
    // If the constants are too small for copies to fill the cache, one copy will do.
    copies_ = copies_ > 4 * kMostCopies ? 1 : std::clamp<int64_t>(copies_, 1, kMostCopies);
    usual_ = load(compile(request, false));
    try {
      expected_ = usual_[0].run(inputs_);
      if (are_finite(expected_)) break;
    } catch (const Error&) {
      if (&filling == &kFillings.back()) throw;
    }
  }
}

Tensor Measurer::compile(const MeasureRequest& request, bool is_candidate) const {
  Program program = is_candidate && request.rival ? *request.rival : request.usual;
  program.tensors = tensors_;
  const auto schedule = [&](const Kernel& kernel) {
    const std::vector<Design> designs = designs_for(kernel, target_);
    std::vector<Variant> variants;
    for (const Design& design : designs) {
      const bool is_set = !request.rival && design.suffix == request.variant;
      if (!is_set && !request.rival && &design != &designs.back()) continue;
      variants.push_back(design.draw(is_set && is_candidate ? request.settings : Settings()));
    }
    return variants;
  };
  PassLog log;
  return assemble_artifact({build_module(ports_of(program), program, schedule, target_, log)});
}

std::vector<Executable> Measurer::load(const Tensor& artifact) const {
  std::vector<Executable> copies;
  while (std::ssize(copies) < copies_) copies.push_back(Executable::load(artifact.bytes()));
  return copies;
}

void Measurer::check_values(const Executable& candidate) const {
  double tolerance = 0;
  for (const Slot& slot : tensors_) tolerance = std::max(tolerance, tolerance_of(slot.dtype));
  const Executable::Outputs results = candidate.run(inputs_);
  for (size_t i = 0; i < results.size(); ++i) {
    const Tensor& got = results[i].second;
    const Tensor& want = expected_[i].second;
    if (std::memcmp(got.bytes().data(), want.bytes().data(), got.bytes().size()) == 0) continue;
    const double error = relative_error(got, want);
    if (error <= (is_float(got.dtype()) ? tolerance : 0)) continue;
    // Some results are pure rounding error, such as a sum of deviations from the mean. Compare the
    // error with the default's own sensitivity to rounding.
    const Tensor shaken = usual_[0].run(with_last_bits_flipped(inputs_))[i].second;
    if (!std::isfinite(error) || error > kMostRoundings * relative_error(shaken, want))
      refuse("its values differ from the default's by {:.1e}", error);
  }
}

void Measurer::measure(const MeasureRequest& request, Answer& answer) const {
  const std::vector<Executable> candidate = load(compile(request, true));
  check_values(candidate[0]);

  const auto sizes =
      std::ranges::find_if(tensors_, [](auto& slot) { return !slot.defines.empty(); });
  const std::string of_sizes = sizes == tensors_.end() ? "" : std::to_string(sizes->port);
  Timer timer(inputs_, expected_, target_.is_gpu(), of_sizes);
  int64_t repeats = 1;
  const auto take_turn = [&](const std::vector<Executable>& executables) {
    double best = INFINITY;
    for (const auto start = Clock::now(); seconds_since(start) < kTurnSeconds || best == INFINITY;)
      best = std::min(best, timer.time(executables, repeats));
    return best;
  };
  std::ignore = take_turn(candidate);
  repeats =
      std::llround(std::ceil(kSampleSeconds / take_turn(usual_) / static_cast<double>(copies_)));
  for (int turn = 0; turn < (request.is_confirmation ? kConfirmationTurns : kScreeningTurns);
       ++turn) {
    if (request.is_confirmation && turn > 0 && turn % kTurnsPerTimer == 0) {
      timer = Timer(inputs_, expected_, target_.is_gpu(), of_sizes);
      std::ignore = take_turn(usual_);
    }
    // Alternate which goes first, so that neither always inherits the other's cache contents.
    for (const bool is_candidate : {turn % 2 == 0, turn % 2 != 0}) {
      (is_candidate ? answer.candidate_seconds : answer.usual_seconds)
          .push_back(take_turn(is_candidate ? candidate : usual_));
    }
    if (turn > 0 && std::ranges::min(answer.candidate_seconds) >
                        kHopeless * std::ranges::max(answer.usual_seconds))
      break;
  }
}

}  // namespace braze::tuning
