#pragma once

#include <sys/types.h>

#include <cstddef>
#include <filesystem>
#include <span>

namespace braze {

/// Replaces the file in one step. After an error, a kill or a full disk, the old file is still
/// whole, and no part of the new one is left. The umask applies to `mode`.
void write_file_atomically(const std::filesystem::path& path, std::span<const std::byte> bytes,
                           mode_t mode = 0666);

}  // namespace braze
