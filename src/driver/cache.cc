#include "driver/cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <nlohmann/json.hpp>
#include <random>

#include "driver/files.h"
#include "ir/diagnostics.h"
#include "runtime/container.h"
#include "support/cache_folder.h"
#include "support/file_descriptor.h"

namespace braze {
namespace {

namespace fs = std::filesystem;

constexpr const char* kArtifactExtension = ".artifact";
constexpr const char* kNoteExtension = ".note";
constexpr const char* kCodeExtension = ".code";
constexpr size_t kHashDigits = 64;
/// An artifact's trailer has a hash of its table of sections, which has theirs.
constexpr size_t kEndingBytes = sizeof(container::Trailer);

fs::path folder() { return cache_folder("compiled"); }

uint64_t most_bytes() {
  constexpr uint64_t kUsual = uint64_t{8} << 30;
  const char* variable = std::getenv("BRAZE_CACHE_BYTES");
  const std::string_view text = variable != nullptr ? variable : "";
  uint64_t bytes = kUsual;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), bytes);
  if (!text.empty() && (end != text.end() || error != std::errc()))
    refuse("BRAZE_CACHE_BYTES must be a whole number of bytes, not '{}'", text);
  return bytes;
}

/// A file that nobody but this user can have written.
class OwnFile : public FileDescriptor {
 public:
  explicit OwnFile(const fs::path& path)
      : FileDescriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW)) {
    if (fstat(number(), &status_) != 0 || !S_ISREG(status_.st_mode) ||
        status_.st_uid != geteuid() || (status_.st_mode & (S_IWGRP | S_IWOTH)) != 0)
      refuse("{} is not the user's own file", path.native());
  }

  /// Its last `most` bytes, or all of them.
  [[nodiscard]] std::string ending(size_t most) const {
    std::string bytes(std::min<size_t>(most, status_.st_size), '\0');
    if (!read(status_.st_size - bytes.size(), std::as_writable_bytes(std::span(bytes))))
      refuse("cannot read the file");
    return bytes;
  }

 private:
  struct stat status_ = {};
};

// Nodes' names are any bytes, which CBOR takes and JSON does not.
std::string encoded(const ArtifactSummary& summary) {
  nlohmann::json kernels = nlohmann::json::array();
  for (const auto& [name, nodes] : summary.kernels)
    kernels.push_back(nlohmann::json::array({name, nodes}));
  std::string bytes;
  nlohmann::json::to_cbor(nlohmann::json::array({summary.op_count, kernels}), bytes);
  return bytes;
}

ArtifactSummary decoded(std::string_view bytes) {
  const auto fields = nlohmann::json::from_cbor(bytes);
  ArtifactSummary summary{fields[0], {}};
  for (const nlohmann::json& kernel : fields[1]) summary.kernels.push_back({kernel[0], kernel[1]});
  return summary;
}

void make_private_folder(const fs::path& path) {
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  mkdir(path.c_str(), S_IRWXU);
}

/// Removes the entries that were used longest ago, until the rest fit. Other files stay.
void evict() {
  struct Usage {
    fs::file_time_type time = fs::file_time_type::min();
    uint64_t bytes = 0;
    std::vector<fs::path> files;
  };
  std::map<fs::path, Usage> by_key;
  std::error_code error;
  for (const fs::directory_entry& file : fs::directory_iterator(folder(), error)) {
    const fs::path key = file.path().stem(), extension = file.path().extension();
    const uint64_t bytes = file.file_size(error);
    if (error || key.native().size() != kHashDigits ||
        (extension != kArtifactExtension && extension != kNoteExtension &&
         extension != kCodeExtension))
      continue;
    Usage& usage = by_key[key];
    usage.time = std::max(usage.time, file.last_write_time(error));
    usage.bytes += bytes;
    usage.files.push_back(file.path());
  }
  std::multimap<fs::file_time_type, const Usage*, std::greater<>> latest_first;
  for (const auto& [key, usage] : by_key) latest_first.emplace(usage.time, &usage);
  uint64_t total = 0;
  for (const auto& [time, usage] : latest_first) {
    total += usage->bytes;
    if (total <= most_bytes()) continue;
    for (const fs::path& file : usage->files) fs::remove(file, error);
  }
}

/// Listing a large cache takes longer than a small compile. So it is done, on average, once for
/// each hundredth of the cache's size that is written.
bool is_time_to_evict(uint64_t written) {
  std::random_device random;
  return std::uniform_int_distribution<uint64_t>(0, most_bytes() / 100)(random) <= written;
}

using NewFile = std::pair<fs::path, std::span<const std::byte>>;

void write_entry(std::initializer_list<NewFile> files) {
  uint64_t total = 0;
  for (const auto& [file, bytes] : files) total += bytes.size();
  if (total > most_bytes()) return;
  try {
    make_private_folder(folder());
    for (const auto& [file, bytes] : files) {
      // Writing would follow a link that someone else had put there.
      std::error_code ignored;
      if (!fs::is_regular_file(fs::symlink_status(file, ignored))) fs::remove(file, ignored);
      write_file_atomically(file, bytes, S_IRUSR | S_IWUSR);
    }
    if (is_time_to_evict(total)) evict();
  } catch (const Error&) {
    // The disk is full, or the folder cannot be written.
    return;
  } catch (const fs::filesystem_error&) {
    return;
  }
}

}  // namespace

bool CacheEntry::is_enabled() {
  const char* dumps = std::getenv("BRAZE_DUMP");
  return most_bytes() > 0 && !folder().empty() && (dumps == nullptr || *dumps == '\0');
}

CacheEntry::CacheEntry(const CacheKey& key)
    : key_(key.text()),
      artifact_(folder() / (key_ + kArtifactExtension)),
      note_(folder() / (key_ + kNoteExtension)) {}

std::string CacheEntry::checksum(std::string_view summary,
                                 std::span<const std::byte> ending) const {
  return CacheKey().add(key_).add(summary).add(ending).text();
}

std::optional<ArtifactSummary> CacheEntry::find(
    const std::function<void(const fs::path&)>& use) const {
  try {
    const std::string note = OwnFile(note_).ending(INT32_MAX);
    const std::string_view summary =
        std::string_view(note).substr(std::min(note.size(), kHashDigits));
    const OwnFile artifact(artifact_);
    const std::string ending = artifact.ending(kEndingBytes);
    if (!note.starts_with(checksum(summary, std::as_bytes(std::span(ending))))) return std::nullopt;
    use(artifact.path());
    futimens(artifact.number(), nullptr);
    return decoded(summary);
  } catch (const Error&) {
    return std::nullopt;
  }
}

void CacheEntry::store(std::span<const std::byte> artifact, const ArtifactSummary& summary) const {
  const std::string fields = encoded(summary);
  const std::string note =
      checksum(fields, artifact.last(std::min(artifact.size(), kEndingBytes))) + fields;
  write_entry({{artifact_, artifact}, {note_, std::as_bytes(std::span(note))}});
}

std::optional<std::string> find_cached_code(const std::string& key) {
  try {
    const OwnFile file(folder() / (key + kCodeExtension));
    const std::string contents = file.ending(INT32_MAX);
    std::string code = contents.substr(std::min(contents.size(), kHashDigits));
    if (!contents.starts_with(CacheKey().add(key).add(code).text())) return std::nullopt;
    futimens(file.number(), nullptr);
    return code;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void cache_code(const std::string& key, std::string_view code) {
  const std::string contents = CacheKey().add(key).add(code).text().append(code);
  write_entry({{folder() / (key + kCodeExtension), std::as_bytes(std::span(contents))}});
}

}  // namespace braze
