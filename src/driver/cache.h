#pragma once

// The user's cache of artifacts and of kernels' code on disk, which processes may share. A failure
// to read or write it is only a miss.

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "braze/compiler.h"
#include "driver/cache_key.h"

namespace braze {

/// What an Artifact knows besides its bytes.
struct ArtifactSummary {
  int op_count = 0;
  std::vector<KernelSummary> kernels;
};

/// Two files: the artifact as it is, so that the runtime loads it with no copy between, and a note
/// with its summary and a checksum that ties both to the key.
class CacheEntry {
 public:
  /// False if the user has set the cache's size to 0, has no home, or has asked for dumps.
  static bool is_enabled();

  explicit CacheEntry(const CacheKey& key);

  /// On a hit, passes the artifact's file to `use`, which must throw Error if that is damaged.
  [[nodiscard]] std::optional<ArtifactSummary> find(
      const std::function<void(const std::filesystem::path&)>& use) const;
  /// Also removes the entries that were used longest ago, if the cache is then too large.
  void store(std::span<const std::byte> artifact, const ArtifactSummary& summary) const;

 private:
  [[nodiscard]] std::string checksum(std::string_view summary,
                                     std::span<const std::byte> ending) const;

  std::string key_;
  std::filesystem::path artifact_;
  std::filesystem::path note_;
};

/// The code of one unit is one file, which starts with a checksum. `key` is a CacheKey's text.
std::optional<std::string> find_cached_code(const std::string& key);
void cache_code(const std::string& key, std::string_view code);

}  // namespace braze
