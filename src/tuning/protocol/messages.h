#pragma once

// The messages between the tuner and its workers, which must be of the same release.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "braze/precision.h"
#include "records/hardware.h"
#include "tunables/knobs.h"
#include "tuning/protocol/stand_in.h"
#include "tuning/sizes.h"

namespace braze::tuning {

/// A model at one set of sizes.
struct Subject {
  ModelOutline model;
  Precision precision = Precision::Exact;
  SymbolValues sizes = {};
  /// The elements of small integer inputs, which may decide what a run does.
  InputShapes elements = {};

  friend bool operator==(const Subject&, const Subject&) = default;
};

/// Other settings for one variant of one of the program's kernels.
struct Move {
  int kernel;
  /// The kernel's `TuningKey::structure`, in case stand-ins give other kernels than the weights do.
  std::string structure;
  std::string variant;
  Settings settings;
};

/// Asks a worker to time a candidate and the usual model, in alternating turns.
struct MeasureRequest {
  /// The usual model's plan: the settings of its own knobs.
  Settings plan = {};
  /// The candidate has either this other plan, or else the same plan and `moves`.
  std::optional<Settings> rival = {};
  std::vector<Move> moves = {};
  /// Whether this is the longer, second measurement of a promising candidate.
  bool is_confirmation = false;
};

/// The time of the same work in the usual model and in the candidate, for each turn.
struct Timing {
  std::vector<double> usual = {};
  std::vector<double> candidate = {};
  /// Why there are no times. If this is empty too, the candidate makes no difference.
  std::string failure = {};
};

/// A question with no request is a greeting: the worker answers with its hardware and target.
struct Question {
  std::string target;
  const Subject* subject = nullptr;
  std::optional<MeasureRequest> request = {};
};

struct Answer {
  /// Why the request or the greeting failed. Empty on success.
  std::string failure = {};
  Hardware hardware = {};
  /// The question's target, as resolved on the worker's machine.
  Target target = {};
  /// Whole runs, as a user would make them. Only a confirmation has these.
  Timing whole = {};
  /// One launch of each move's kernel, or else all the launches that a rival changes.
  std::vector<Timing> parts = {};
  /// The sizes that the worker's runs computed from data, and that the subject has only guessed.
  SymbolValues computed = {};
};

std::string encode(const Question& question);
std::string encode(const Answer& answer);
/// Both decoders throw Error for a message from another release.
/// The question points to `subject`, which is overwritten.
Question decode_question(std::string_view bytes, Subject& subject);
Answer decode_answer(std::string_view bytes);

}  // namespace braze::tuning
