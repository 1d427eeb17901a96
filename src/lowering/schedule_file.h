#pragma once

// Schedules as text for people to edit. docs/tuning.md describes the format.

#include <string>
#include <string_view>
#include <vector>

#include "lowering/variants.h"

namespace braze {

class ScheduleFile {
 public:
  /// Throws Error, naming the line, for text that is not such a file. Empty text has no kernels.
  explicit ScheduleFile(std::string_view text = "");

  void add(const Kernel& kernel, std::vector<Variant> variants);
  /// Throws Error unless each entry matches one of `kernels`, by name and hash. A file of format 1
  /// has outdated hashes, so there an entry that does not match stays if its schedules are legal
  /// for the kernel of its name, and is dropped otherwise.
  void fit(const std::vector<Kernel>& kernels, const Target& target);
  /// Null if the file leaves that kernel out.
  [[nodiscard]] const std::vector<Variant>* find(const Kernel& kernel) const;

  [[nodiscard]] std::string text() const;

 private:
  struct Entry {
    std::string name;
    std::string structure;
    std::string comment;
    std::vector<Variant> variants;
  };

  void parse_heading(std::string_view line);
  void parse_line(const std::string& line);

  bool has_old_hashes_ = false;
  std::vector<Entry> entries_;
};

}  // namespace braze
