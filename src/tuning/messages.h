#pragma once

// What the tuner and its workers say to each other. Both have to be of one release.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/kernel/kernel.h"
#include "records/hardware.h"
#include "tunables/knobs.h"
#include "tuning/sizes.h"

namespace braze::tuning {

/// To time a candidate in turns with the default.
struct Job {
  /// An excerpt.
  Program usual;
  /// The candidate is this excerpt, or else a setting of one variant of `usual`'s only kernel.
  std::optional<Program> rival = {};
  std::string variant = {};
  Settings settings = {};
  Sizes sizes = {};
  /// Of all the model's constants, which push each other out of the caches.
  int64_t model_bytes = 0;
  bool is_long_look = false;
};

/// With no job, it only asks who is there.
struct Question {
  std::string target;
  std::optional<Job> job = {};
};

struct Answer {
  /// Empty if all went well.
  std::string failure = {};
  Hardware hardware = {};
  /// The machine model there.
  Target target = {};
  /// One for each turn.
  std::vector<double> usual_seconds = {};
  std::vector<double> candidate_seconds = {};
};

std::string encode(const Question& question);
std::string encode(const Answer& answer);
/// These throw Error for another release's message.
Question decode_question(std::string_view bytes);
Answer decode_answer(std::string_view bytes);

}  // namespace braze::tuning
