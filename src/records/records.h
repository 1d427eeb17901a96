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

/// The only setting of a choice in fusion.
inline const Settings kOverruled = {{"overrule", 1}};

/// Later ones are more settled.
enum class Verdict : uint8_t {
  Failed,  ///< It crashed, took too long, or gave other values.
  Timed,   ///< It has had one short look.
  Even,    ///< A longer look found no gain above the noise.
  Faster,
};

/// One setting of a subject's knobs, measured in turns with the default.
struct Trial {
  Bucket bucket;
  /// The suffix of the variant that was set.
  std::string variant;
  Settings settings;
  Verdict verdict = Verdict::Failed;
  double default_seconds = 0;
  /// Its time over the default's.
  double ratio = 1;
  /// Why it failed.
  std::string note = {};
};

std::string to_string(const Settings& settings);

class Records {
 public:
  enum class Use : uint8_t { Read, Write };

  /// To write makes the file if there is none. Throws Error, and changes nothing, if it is damaged,
  /// newer than this release, or another program's.
  Records(const std::filesystem::path& file, Use use);

  /// The file that `chosen` names, or else the user's own. Empty if there is none.
  static std::filesystem::path locate(const std::optional<std::filesystem::path>& chosen);
  /// Nothing if the user's own file is meant and does not exist, or if `chosen` is empty.
  static std::optional<Records> open_to_read(const std::optional<std::filesystem::path>& chosen);

  /// Is on disk when this returns. Of two trials of one setting, the more settled stays.
  void add(const Hardware& hardware, const std::string& structure, const Trial& trial) const;
  /// Adds all of `other`'s trials, or none. Returns how many it has.
  int64_t merge(const Records& other) const;  // NOLINT(modernize-use-nodiscard)

  /// Leaves out rows that make no sense.
  [[nodiscard]] std::vector<Trial> trials(const Hardware& hardware,
                                          const std::string& structure) const;
  /// All that has found a gain for this target, with the most gains first.
  [[nodiscard]] std::vector<Hardware> hardware_with_gains(const std::string& target) const;
  /// Changes whenever something that could change a compile does.
  [[nodiscard]] std::string revision() const;

 private:
  /// Whether the file has its table yet.
  [[nodiscard]] bool check_format() const;
  void check_integrity() const;

  Database database_;
  bool has_table_;
};

}  // namespace braze
