#pragma once

// Reading the user's files. They are copied, never mapped, and one that changes meanwhile is
// refused. Errors give the cause alone: the caller knows what to call the file.

#include <sys/stat.h>

#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "braze/tensor.h"
#include "ir/digest.h"
#include "support/file_descriptor.h"

namespace braze {

/// A regular file, open for reading.
class SourceFile {
 public:
  explicit SourceFile(const std::filesystem::path& path);

  [[nodiscard]] size_t size() const { return status_.st_size; }
  /// Enough of its first bytes to tell its format.
  [[nodiscard]] std::string head() const;

 private:
  friend class ModelFiles;

  /// The path of what was opened, with no link in it.
  [[nodiscard]] std::filesystem::path resolved() const;
  void read(size_t offset, std::span<std::byte> bytes) const;

  std::filesystem::path path_;
  FileDescriptor file_;
  struct stat status_ = {};
};

/// A model's own file and those beside it, such as its weights, read as they all were at one time.
class ModelFiles {
 public:
  explicit ModelFiles(const std::filesystem::path& model);

  [[nodiscard]] const SourceFile& model() const { return model_; }

  /// `location` is relative to the model's folder. Links are followed, but the file has to lie
  /// under that folder, or under the folder of the file that the model's own path leads to.
  [[nodiscard]] SourceFile open_beside(const std::filesystem::path& location) const;

  void read(const SourceFile& file, size_t offset, std::span<std::byte> bytes);
  Tensor read_all(const SourceFile& file);

  /// Throws if any file changed since it was first read. Call this after the last read, and before
  /// trusting the data.
  void check_unchanged() const;

 private:
  struct Part {
    size_t offset;
    size_t bytes;
    Digest digest;
  };
  /// A file's state when first read. The file is not kept open, since a model may have thousands.
  struct Seen {
    struct stat status;
    /// Digests of the parts read, kept only if the file is too new for its times to show a write.
    std::vector<Part> parts = {};
  };

  static void check_unchanged(const SourceFile& file, const Seen& seen);

  SourceFile model_;
  std::map<std::filesystem::path, Seen> seen_;
};

inline std::string_view text_in(const Tensor& bytes) {
  return {bytes.elements<char>().data(), bytes.bytes().size()};
}

/// The contents of a single file. Throws if the file changes during the read.
std::string read_file(const std::filesystem::path& path);

/// Whether `bytes` are the note that a clone made without Git LFS holds in place of a large file.
inline bool is_git_lfs_pointer(std::string_view bytes) {
  return bytes.starts_with("version https://git-lfs");
}

}  // namespace braze
