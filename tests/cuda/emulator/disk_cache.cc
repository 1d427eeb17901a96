#include "disk_cache.h"

#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstdlib>
#include <fstream>

#include "failure.h"

namespace braze::emulator {
namespace {

namespace fs = std::filesystem;

fs::path cache_folder() {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  const char* home = std::getenv("HOME");
  const fs::path base = cache && *cache ? fs::path(cache)
                        : home          ? fs::path(home) / ".cache"
                                        : fs::temp_directory_path();
  return base / "braze" / "cuda-emulator";
}

}  // namespace

fs::path cached_file(const std::string& key, std::string_view extension,
                     const std::function<void(const fs::path&)>& write) {
  const XXH128_hash_t hash = XXH3_128bits(key.data(), key.size());
  fs::path path =
      cache_folder() / fmt::format("{:016x}{:016x}.{}", hash.high64, hash.low64, extension);
  if (fs::exists(path)) return path;

  // Concurrent writers each use their own temporary file, and any of them may win the rename.
  fs::create_directories(path.parent_path());
  const fs::path draft = fmt::format("{}.{}", path.string(), gettid());
  write(draft);
  fs::rename(draft, path);
  return path;
}

std::string read_file(const fs::path& path) {
  std::string bytes(fs::file_size(path), '\0');
  if (!std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes))) {
    fail(CUDA_ERROR_OPERATING_SYSTEM, "cannot read {}", path.string());
  }
  return bytes;
}

void write_file(const fs::path& path, std::string_view bytes) {
  if (!(std::ofstream(path, std::ios::binary) << bytes << std::flush)) {
    fail(CUDA_ERROR_OPERATING_SYSTEM, "cannot write {}", path.string());
  }
}

}  // namespace braze::emulator
