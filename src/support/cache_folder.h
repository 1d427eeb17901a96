#pragma once

#include <cstdlib>
#include <filesystem>

namespace braze {

/// The user's folder for one kind of cached file: `BRAZE_CACHE_DIR`, or else `subfolder` of braze's
/// own under `XDG_CACHE_HOME` or `~/.cache`. Empty if the user has no home.
inline std::filesystem::path cache_folder(const std::filesystem::path& subfolder = {}) {
  const auto variable = [](const char* name) -> std::filesystem::path {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
  };
  if (auto chosen = variable("BRAZE_CACHE_DIR"); !chosen.empty()) return chosen;
  if (const auto all = variable("XDG_CACHE_HOME"); !all.empty()) return all / "braze" / subfolder;
  const auto home = variable("HOME");
  return home.empty() ? home : home / ".cache/braze" / subfolder;
}

}  // namespace braze
