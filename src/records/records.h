#pragma once

// The tuning records. docs/tuning.md describes the file, which every later release has to open.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "records/database.h"
#include "records/hardware.h"
#include "tunables/knobs.h"
#include "tunables/tuning_key.h"

namespace braze {

/// The settings of a trial of a choice in fusion, which holds at all sizes: do the opposite of what
/// the cost model says. The tuner makes no such trials, but stored records may have them.
inline const Settings kOverruled = {{"overrule", 1}};

/// Stored by number in the `verdict` column. Of two results for one candidate, the higher is kept.
enum class TrialResult : uint8_t {
  Failed,  ///< The candidate was illegal, crashed, took too long, or gave other values.
  Timed,   ///< The candidate has been timed briefly, and not confirmed.
  NoGain,  ///< The longer, confirming measurement found no gain above the noise.
  Faster,
};

/// A candidate, measured against the default: a setting of a kernel's knobs, or of a model's.
struct Trial {
  Bucket bucket;
  /// The suffix of the variant that `settings` apply to.
  std::string variant;
  Settings settings;
  TrialResult result = TrialResult::Failed;
  double default_seconds = 0;
  /// The candidate's time divided by the default's.
  double ratio = 1;
  /// The cause, if the trial failed.
  std::string note = {};
};

std::string to_string(const Settings& settings);

class Records {
 public:
  enum class Mode : uint8_t { Read, Write };

  /// Mode::Write creates the file if it is missing. Throws Error, and changes nothing, if the file
  /// is damaged, newer than this release, or another program's.
  Records(const std::filesystem::path& file, Mode mode);

  /// `chosen` if it is given, or else the user's default file. An empty path means no records.
  static std::filesystem::path locate(const std::optional<std::filesystem::path>& chosen);
  /// Opens the file that `locate` gives. Returns nothing if that path is empty, or is the default
  /// file and does not exist.
  static std::optional<Records> open_to_read(const std::optional<std::filesystem::path>& chosen);

  /// The trial is on disk when this returns. It replaces an earlier trial of the same candidate
  /// only if its TrialResult is higher.
  void add(const Hardware& hardware, const std::string& structure, const Trial& trial) const;
  /// Adds all of `other`'s trials in one transaction. Returns how many trials `other` has.
  int64_t merge(const Records& other) const;  // NOLINT(modernize-use-nodiscard)

  /// The trials of one kernel or choice in fusion. Rows with malformed values are skipped.
  [[nodiscard]] std::vector<Trial> trials(const Hardware& hardware,
                                          const std::string& structure) const;
  /// Each Hardware that has a gain recorded for `target`, the one with the most gains first.
  [[nodiscard]] std::vector<Hardware> hardware_with_gains(const std::string& target) const;
  /// A hash of the rows that can affect a compile, for use in cache keys.
  [[nodiscard]] std::string revision() const;

 private:
  /// Returns whether the file has its table yet. Throws Error if it is not a file that we can read.
  [[nodiscard]] bool check_format() const;
  void check_integrity() const;

  Database database_;
  bool has_table_;
};

}  // namespace braze
