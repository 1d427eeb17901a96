#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace braze::emulator {

/// The file that `write` makes, now or in any process that earlier gave the same `key`. The key
/// must hold all that decides the contents. Nothing is kept if `write` throws.
std::filesystem::path cached_file(const std::string& key, std::string_view extension,
                                  const std::function<void(const std::filesystem::path&)>& write);

std::string read_file(const std::filesystem::path& path);
void write_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace braze::emulator
