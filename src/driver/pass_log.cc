#include "driver/pass_log.h"

#include <cstdlib>

#include "driver/files.h"
#include "ir/diagnostics.h"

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
    if (kept_) (*kept_)[std::string(extension)] = text;
    if (!folder_.empty()) dump(fmt::format("code.{}", extension), text);
  };
}

void PassLog::finish() {
  if (folder_.empty()) return;
  for (const auto& [name, seconds] : seconds_)
    notes_["times"] += fmt::format("{:8.1f} ms  {}\n", seconds * 1e3, name);
  for (const auto& [name, text] : notes_)
    write_file_atomically(folder_ / (name + ".txt"), std::as_bytes(std::span(text)));
}

}  // namespace braze
