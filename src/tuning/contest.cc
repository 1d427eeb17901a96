#include "tuning/contest.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "driver/difference.h"
#include "driver/pipeline.h"
#include "ir/diagnostics.h"
#include "tuning/clock.h"
#include "tuning/excerpt.h"
#include "tuning/track.h"

namespace braze::tuning {
namespace {

/// More than a last cache gives a few cores.
constexpr int64_t kColdBytes = 48 << 20;
constexpr int64_t kMostCopies = 32;

constexpr int kShortLookTurns = 7;
constexpr int kLongLookTurns = 30;
constexpr int kTurnsOnATrack = 6;
/// A turn is the best of a few short samples, since an interruption spoils only some.
constexpr double kSampleSeconds = 200e-6;
constexpr double kTurnSeconds = 2e-3;
/// A candidate that takes this many times the default's time needs no more turns.
constexpr double kHopeless = 1.5;

/// A result may differ by this many times what the last bits of the inputs do to it.
constexpr double kMostRoundings = 4;

struct Filling {
  double lowest_float;
  int lowest_integer;
  int highest_integer;
};
/// Tried in order, until nothing is a bad logarithm, divisor or index.
constexpr std::array<Filling, 3> kFillings = {{{-1, 0, 1}, {0.25, 1, 1}, {0.25, 0, 0}}};

Tensor random_tensor(DType dtype, std::vector<int64_t> shape, const Filling& filling,
                     std::minstd_rand& random) {
  // A prime, so that no row repeats another.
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

Contest::Contest(const Job& job, const Target& target)
    : target_(target), tensors_(job.usual.tensors) {
  std::minstd_rand random(1);
  for (const Filling& filling : kFillings) {
    int64_t constant_bytes = 0;
    for (Slot& slot : tensors_) {
      if (slot.kind != Slot::Kind::Constant && slot.kind != Slot::Kind::Input) continue;
      std::vector<int64_t> shape;
      for (const Index& size : slot.shape) shape.push_back(value_at(size, job.sizes));
      Tensor& tensor = slot.port < 0 ? slot.constant : inputs_[std::to_string(slot.port)];
      tensor = random_tensor(slot.dtype, shape, filling, random);
      constant_bytes += std::ssize(slot.constant.bytes());
    }
    copies_ = std::min(job.model_bytes, kColdBytes) / std::max<int64_t>(constant_bytes, 1);
    // Small constants matter little, and could not fill a cache.
    copies_ = copies_ > 4 * kMostCopies ? 1 : std::clamp<int64_t>(copies_, 1, kMostCopies);
    usual_ = load(compile(job, false));
    try {
      expected_ = usual_[0].run(inputs_);
      if (are_finite(expected_)) break;
    } catch (const Error&) {
      if (&filling == &kFillings.back()) throw;
    }
  }
}

Tensor Contest::compile(const Job& job, bool is_candidate) const {
  Program program = is_candidate && job.rival ? *job.rival : job.usual;
  program.tensors = tensors_;
  const auto schedule = [&](const Kernel& kernel) {
    const std::vector<Design> designs = designs_for(kernel, target_);
    std::vector<Variant> variants;
    for (const Design& design : designs) {
      const bool is_set = !job.rival && design.suffix == job.variant;
      if (!is_set && !job.rival && &design != &designs.back()) continue;
      variants.push_back(design.draw(is_set && is_candidate ? job.settings : Settings()));
    }
    return variants;
  };
  PassLog log;
  return assemble_artifact(
      {{build_module(ports_of(program), program, schedule, target_, false, log)}});
}

std::vector<Executable> Contest::load(const Tensor& artifact) const {
  std::vector<Executable> copies;
  while (std::ssize(copies) < copies_) copies.push_back(Executable::load(artifact.bytes()));
  return copies;
}

void Contest::check_values(const Executable& candidate) const {
  double tolerance = 0;
  for (const Slot& slot : tensors_) tolerance = std::max(tolerance, tolerance_of(slot.dtype));
  const Executable::Outputs results = candidate.run(inputs_);
  for (size_t i = 0; i < results.size(); ++i) {
    const Tensor& got = results[i].second;
    const Tensor& want = expected_[i].second;
    if (std::memcmp(got.bytes().data(), want.bytes().data(), got.bytes().size()) == 0) continue;
    const double error = relative_error(got, want);
    if (error <= (is_float(got.dtype()) ? tolerance : 0)) continue;
    // Some results are all rounding, as a sum of deviations from the mean is.
    const Tensor shaken = usual_[0].run(with_last_bits_flipped(inputs_))[i].second;
    if (!std::isfinite(error) || error > kMostRoundings * relative_error(shaken, want))
      refuse("its values differ from the default's by {:.1e}", error);
  }
}

void Contest::hold(const Job& job, Answer& answer) const {
  const std::vector<Executable> candidate = load(compile(job, true));
  check_values(candidate[0]);

  Track track(inputs_, expected_, target_.is_gpu());
  int64_t laps = 1;
  const auto take_turn = [&](const std::vector<Executable>& executables) {
    double best = INFINITY;
    for (const auto start = Clock::now(); seconds_since(start) < kTurnSeconds || best == INFINITY;)
      best = std::min(best, track.time(executables, laps));
    return best;
  };
  std::ignore = take_turn(candidate);
  laps = std::llround(std::ceil(kSampleSeconds / take_turn(usual_) / static_cast<double>(copies_)));
  for (int turn = 0; turn < (job.is_long_look ? kLongLookTurns : kShortLookTurns); ++turn) {
    if (job.is_long_look && turn > 0 && turn % kTurnsOnATrack == 0) {
      track = Track(inputs_, expected_, target_.is_gpu());
      std::ignore = take_turn(usual_);
    }
    // Neither always finds the caches as the other left them.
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
