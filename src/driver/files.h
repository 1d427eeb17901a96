#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

namespace braze {

/// Replaces the file in one step. After an error, a kill or a full disk, the old one is still
/// whole.
void write_file_atomically(const std::filesystem::path& path, std::span<const std::byte> bytes);

}  // namespace braze
