#include "driver/pass_log.h"

#include <algorithm>
#include <cstdlib>

#include "braze/runtime.h"
#include "driver/files.h"
#include "ir/diagnostics.h"
#include "runtime/host.h"

namespace braze {

PassLog::PassLog(std::map<std::string, std::string>* kept) : kept_(kept) {
  const char* folder = std::getenv("BRAZE_DUMP");
  if (!folder || *folder == '\0') return;
  folder_ = folder;
  std::error_code error;
  std::filesystem::create_directories(folder_, error);
  if (error) refuse("BRAZE_DUMP: cannot make {}: {}", folder, error.message());
}

void PassLog::dump(const std::string& name, const std::string& text) {
  if (text == last_text_) return;
  last_text_ = text;
  const std::string file =
      fmt::format("{:03}_{}{}", files_++, kernel_.empty() ? "" : kernel_ + "_", name);
  write_file_atomically(folder_ / file, std::as_bytes(std::span(text)));
}

std::string* PassLog::notes(const std::string& name) {
  return folder_.empty() && !kept_ ? nullptr : &notes_[name];
}

ListingSink PassLog::listings() {
  if (folder_.empty() && !kept_) return {};
  return [this](std::string_view extension, const std::string& text) {
    listings_[std::string(extension)] += text;
  };
}

int PassLog::threads() const {
  if (!folder_.empty() || kept_ != nullptr) return 1;
  return std::min(braze_get_num_threads(), runtime::usable_processors());
}

void PassLog::finish() {
  if (kept_) *kept_ = listings_;
  if (folder_.empty()) return;
  for (const auto& [extension, text] : listings_) dump("code." + extension, text);
  for (const auto& [name, seconds] : seconds_)
    notes_["times"] += fmt::format("{:8.1f} ms  {}\n", seconds * 1e3, name);
  for (const auto& [name, text] : notes_)
    write_file_atomically(folder_ / (name + ".txt"), std::as_bytes(std::span(text)));
}

}  // namespace braze
