#pragma once

// The messages between the tuner and its workers, which must be of the same release.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/kernel/kernel.h"
#include "records/hardware.h"
#include "tunables/knobs.h"
#include "tuning/sizes.h"

namespace braze::tuning {

/// Asks a worker to time a candidate and the default, in alternating turns.
struct MeasureRequest {
  /// The subprogram as it is compiled by default.
  Program usual;
  /// The candidate, for a choice in fusion. If absent, the candidate is `usual`'s only kernel with
  /// `settings` applied to the variant whose suffix is `variant`.
  std::optional<Program> rival = {};
  std::string variant = {};
  Settings settings = {};
  SymbolValues sizes = {};
  /// The size of all the model's constants, which decides how many of them stay in the caches.
  int64_t model_bytes = 0;
  /// Whether this is the longer, second measurement of a promising candidate. A choice in fusion
  /// gets only this one.
  bool is_confirmation = false;
};

/// A question with no request is a greeting: the worker answers with its hardware and target.
struct Question {
  std::string target;
  std::optional<MeasureRequest> request = {};
};

struct Answer {
  /// Why the request or the greeting failed. Empty on success.
  std::string failure = {};
  Hardware hardware = {};
  /// The question's target, as resolved on the worker's machine.
  Target target = {};
  /// The time of one run, for each turn.
  std::vector<double> usual_seconds = {};
  std::vector<double> candidate_seconds = {};
};

std::string encode(const Question& question);
std::string encode(const Answer& answer);
/// Both decoders throw Error for a message from another release.
Question decode_question(std::string_view bytes);
Answer decode_answer(std::string_view bytes);

}  // namespace braze::tuning
