#include "lowering/schedule_file.h"

#include <algorithm>
#include <sstream>

#include "ir/diagnostics.h"
#include "lowering/legality.h"
#include "support/visible.h"
#include "tunables/tuning_key.h"

namespace braze {
namespace {

constexpr std::string_view kHeading = "braze schedules ";
constexpr std::string_view kVersion = "2";

/// `line` without its comment, and with single spaces.
std::string tidied(const std::string& line) {
  std::istringstream words(line.substr(0, line.find('#')));
  std::string text;
  for (std::string word; words >> word;) text += (text.empty() ? "" : " ") + word;
  return text;
}

bool is_legal(const Kernel& kernel, const Variant& variant, const Target& target) {
  try {
    const Nest nest = replay(kernel, variant.schedule);
    check_machine(nest, target);
    prove_legal(nest);
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// Whether `text` can name a variant, which makes it part of a function's name.
bool is_suffix(std::string_view text) {
  return text.empty() ||
         (text[0] == '_' &&
          text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string::npos);
}

}  // namespace

ScheduleFile::ScheduleFile(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  std::istringstream lines(
      std::string(text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0)));
  bool has_heading = false;
  std::string line;
  for (int number = 1; std::getline(lines, line); ++number) {
    line = tidied(line);
    if (line.empty()) continue;
    try {
      has_heading ? parse_line(line) : parse_heading(line);
    } catch (const Error& error) {
      refuse("line {} of the schedules: {}", number, error.what());
    }
    has_heading = true;
  }
}

void ScheduleFile::parse_heading(std::string_view line) {
  if (!line.starts_with(kHeading)) refuse("expected '{}{}'", kHeading, kVersion);
  const std::string_view version = line.substr(kHeading.size());
  has_old_hashes_ = version == "1";
  if (version != kVersion && !has_old_hashes_)
    refuse("the format is {}, and this release reads up to {}", version, kVersion);
}

void ScheduleFile::parse_line(const std::string& line) {
  std::string keyword, name, structure, rest;
  std::istringstream(line) >> keyword >> name >> structure >> rest;
  if (keyword == "kernel") {
    if (structure.empty() || !rest.empty()) refuse("expected a kernel's name and its hash");
    if (std::ranges::count(entries_, name, &Entry::name) > 0) refuse("kernel {} comes twice", name);
    entries_.push_back({name, structure, "", {}});
    return;
  }
  if (entries_.empty()) refuse("expected a line that starts with 'kernel'");
  std::vector<Variant>& variants = entries_.back().variants;
  if (keyword == "variant") {
    if (!is_suffix(name) || !structure.empty())
      refuse("a variant's name is _ and then small letters, digits or _");
    if (std::ranges::count(variants, name, &Variant::suffix) > 0)
      refuse("two variants have the name '{}'", name);
    variants.push_back({name, {}});
    return;
  }
  if (variants.empty()) refuse("expected a line that starts with 'variant'");
  variants.back().schedule.push_back(parse_step(line));
}

void ScheduleFile::add(const Kernel& kernel, std::vector<Variant> variants) {
  entries_.push_back(
      {kernel.name, tuning_key_of(kernel).structure, to_string(kernel), std::move(variants)});
}

void ScheduleFile::fit(const std::vector<Kernel>& kernels, const Target& target) {
  std::erase_if(entries_, [&](const Entry& entry) {
    const auto kernel = std::ranges::find(kernels, entry.name, &Kernel::name);
    if (kernel != kernels.end() && tuning_key_of(*kernel).structure == entry.structure)
      return false;
    if (!has_old_hashes_) {
      refuse("the schedule of kernel {} was printed for another model, or with other options",
             entry.name);
    }
    return kernel == kernels.end() || !std::ranges::all_of(entry.variants, [&](const Variant& v) {
             return is_legal(*kernel, v, target);
           });
  });
}

const std::vector<Variant>* ScheduleFile::find(const Kernel& kernel) const {
  const auto entry = std::ranges::find(entries_, kernel.name, &Entry::name);
  return entry == entries_.end() ? nullptr : &entry->variants;
}

std::string ScheduleFile::text() const {
  std::string text = fmt::format("{}{}\n", kHeading, kVersion);
  for (const auto& [name, structure, comment, variants] : entries_) {
    text += fmt::format("\nkernel {} {}\n", name, structure);
    // A dimension's name may hold a line break.
    std::istringstream lines(comment);
    for (std::string line; std::getline(lines, line);) text += "# " + visible(line) + "\n";
    for (const Variant& variant : variants) {
      text += variant.suffix.empty() ? "variant\n" : "variant " + variant.suffix + "\n";
      for (const Step& step : variant.schedule) text += "  " + to_string(step) + "\n";
    }
  }
  return text;
}

}  // namespace braze
