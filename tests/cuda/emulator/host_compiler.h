#pragma once

#include <filesystem>
#include <string>

namespace braze::emulator {

/// Compiles CUDA source, unmodified, to a shared object for the host, in which every access to
/// memory is checked first. The result is remembered on disk.
std::filesystem::path compile_for_host(const std::string& source);

}  // namespace braze::emulator
