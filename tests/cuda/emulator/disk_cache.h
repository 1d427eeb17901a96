#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace braze::emulator {

/// Returns the path of the cached file for `key`, and calls `write` to make it if no process has
/// yet. The key must hold everything that decides the contents. Nothing is kept if `write` throws.
std::filesystem::path cached_file(const std::string& key, std::string_view extension,
                                  const std::function<void(const std::filesystem::path&)>& write);

std::string read_file(const std::filesystem::path& path);
void write_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace braze::emulator
