#pragma once

// Checks and times candidates within the whole model. This runs in a worker process.

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tuning/measure/contender.h"

namespace braze::tuning {

/// Holds what all candidates for one subject are compared with: made-up inputs, the usual model,
/// and its results.
class Measurer {
 public:
  /// Borrows `code`.
  Measurer(Subject subject, Target target, CodeStore& code);

  [[nodiscard]] const Subject& subject() const { return subject_; }

  /// Proves, compiles and checks the request's candidate, and then gives `answer` its times. Throws
  /// Error if the candidate as a whole gives other values, or the usual model does not run.
  void measure(const MeasureRequest& request, Answer& answer);

  /// Throws Error unless `candidate` gives the results of the last request's usual model, as nearly
  /// as rounding allows.
  void check_values(const Executable& candidate);

 private:
  /// A sum of launches' times, in each of the two programs: the weight of each launch.
  struct Part {
    std::vector<double> usual;
    std::vector<double> candidate;
    /// Whether this is the mean of one kernel's launches, and not a total.
    bool is_one_kernel;
  };

  void follow(const Settings& plan);
  void make_inputs();
  [[nodiscard]] const Executable::Outputs& shaken_results();
  [[nodiscard]] SymbolValues computed_sizes();
  [[nodiscard]] Timer new_timer() const;
  void time_parts(Contender& candidate, const std::vector<Part>& parts, double seconds,
                  std::vector<Timing>& timings);
  [[nodiscard]] Timing time_whole_runs(const Contender& candidate, double seconds) const;

  Subject subject_;
  Target target_;
  CodeStore& code_;
  Graph source_;
  /// The subject's, by the names that they have in `source_`.
  SymbolValues sizes_;
  NamedTensors inputs_;
  /// The inputs whose elements are sizes.
  std::set<std::string> of_sizes_;

  Settings plan_;
  Fused fused_;
  std::unique_ptr<Contender> usual_;
  Executable::Outputs expected_;
  std::optional<Executable::Outputs> shaken_;
};

}  // namespace braze::tuning
