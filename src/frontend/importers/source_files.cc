#include "frontend/importers/source_files.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <system_error>
#include <tuple>

#include "frontend/importers/within.h"
#include "ir/diagnostics.h"
#include "ir/interruption.h"

namespace braze {
namespace {

namespace fs = std::filesystem;

/// Files are read and compared in pieces that stay in a cache.
constexpr size_t kPartBytes = size_t{1} << 20;

[[noreturn]] void refuse_to_read(int cause) {
  refuse("cannot read the file: {}", std::generic_category().message(cause));
}

[[noreturn]] void refuse_as_changed() { refuse("the file changed while it was being read"); }

/// O_PATH opens nothing yet, so a pipe does not wait for a writer and a device is left alone.
FileDescriptor open_regular_file(const fs::path& path) {
  const FileDescriptor place(open(path.c_str(), O_PATH | O_CLOEXEC));
  struct stat status = {};
  if (!place || fstat(place.number(), &status) != 0) refuse_to_read(errno);
  if (S_ISDIR(status.st_mode)) refuse("this is a folder, not a file");
  if (!S_ISREG(status.st_mode)) refuse("this is not a regular file");
  FileDescriptor file(open(place.path().c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) refuse_to_read(errno);
  return file;
}

auto version_of(const struct stat& file) {
  return std::tuple(file.st_dev, file.st_ino, file.st_size, file.st_mtim.tv_sec,
                    file.st_mtim.tv_nsec);
}

/// Whether `file` changed so recently that another write might not show in its timestamps. Those
/// are set as a write begins, and for a mapped page only when it first gets dirty.
bool is_new(const struct stat& file) {
  constexpr time_t kSecondsToSettle = 60;
  return std::time(nullptr) - file.st_ctim.tv_sec < kSecondsToSettle;
}

bool is_under(const fs::path& file, const fs::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

}  // namespace

SourceFile::SourceFile(const fs::path& path) : path_(path), file_(open_regular_file(path)) {
  if (fstat(file_.number(), &status_) != 0) refuse_to_read(errno);
}

std::string SourceFile::head() const {
  constexpr size_t kHeadBytes = 64;
  std::string bytes(std::min(size(), kHeadBytes), '\0');
  read(0, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

fs::path SourceFile::resolved() const {
  std::error_code error;
  fs::path path = fs::read_symlink(file_.path(), error);
  if (error) refuse_to_read(error.value());
  return path;
}

void SourceFile::read(size_t offset, std::span<std::byte> bytes) const {
  poll_interruption();
  if (file_.read(offset, bytes)) return;
  if (errno == ENODATA) refuse_as_changed();
  refuse_to_read(errno);
}

ModelFiles::ModelFiles(const fs::path& model) : model_(model) {}

// The path that is checked comes from the open file, so a link cannot be swapped after the check.
SourceFile ModelFiles::open_beside(const fs::path& location) const {
  if (location.is_absolute() || std::ranges::count(location, "..") > 0)
    refuse("the location must be relative to the model's folder, with no '..'");
  const fs::path folder = model_.path_.parent_path();
  SourceFile file(folder / location);
  const fs::path real = file.resolved();
  std::error_code unknown;
  if (is_under(real, fs::canonical(folder / ".", unknown))) return file;
  // In a model hub's cache, the model and its weights are both links into one folder of blobs. An
  // unlinked model, such as one in memory, has no such folder.
  if (model_.status_.st_nlink > 0 && is_under(real, model_.resolved().parent_path())) return file;
  refuse("a link leads to {}, which is outside the model's folder", real.native());
}

void ModelFiles::read(const SourceFile& file, size_t offset, std::span<std::byte> bytes) {
  Seen& seen = seen_.try_emplace(file.path_, Seen{file.status_}).first->second;
  if (version_of(seen.status) != version_of(file.status_)) refuse_as_changed();
  for (size_t start = 0; start < bytes.size(); start += kPartBytes) {
    const auto part = bytes.subspan(start, std::min(kPartBytes, bytes.size() - start));
    file.read(offset + start, part);
    if (is_new(seen.status))
      seen.parts.push_back({offset + start, part.size(), Digest().add(part)});
  }
}

Tensor ModelFiles::read_all(const SourceFile& file) {
  Tensor bytes(DType::U8, {static_cast<int64_t>(file.size())});
  read(file, 0, bytes.bytes());
  return bytes;
}

void ModelFiles::check_unchanged() const {
  for (const auto& entry : seen_) {
    const auto& [path, seen] = entry;
    if (path != model_.path_) {
      within(path.native(), [&] { check_unchanged(SourceFile(entry.first), entry.second); });
    } else if (seen_.size() > 1) {
      check_unchanged(SourceFile(path), seen);
    } else {
      // Only the model was read, so it may have been replaced by a rename: check the open file.
      check_unchanged(model_, seen);
    }
  }
}

void ModelFiles::check_unchanged(const SourceFile& file, const Seen& seen) {
  std::vector<std::byte> again;
  for (const auto& [offset, bytes, digest] : seen.parts) {
    again.resize(bytes);
    file.read(offset, again);
    if (Digest().add(again) != digest) refuse_as_changed();
  }
  struct stat now = {};
  if (fstat(file.file_.number(), &now) != 0) refuse_to_read(errno);
  if (version_of(now) != version_of(seen.status)) refuse_as_changed();
}

std::string read_file(const fs::path& path) {
  ModelFiles files(path);
  std::string bytes(text_in(files.read_all(files.model())));
  files.check_unchanged();
  return bytes;
}

}  // namespace braze
