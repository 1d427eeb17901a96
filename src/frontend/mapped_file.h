#pragma once

#include <filesystem>
#include <string_view>

namespace braze {

/// A regular file, mapped read-only for as long as this lives.
class MappedFile {
 public:
  /// Throws Error with the cause alone: the caller knows what to call the file.
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  [[nodiscard]] std::string_view bytes() const { return {static_cast<const char*>(data_), size_}; }

 private:
  void* data_ = nullptr;
  size_t size_ = 0;
};

/// Whether `bytes` are the note that a clone made without Git LFS holds in place of a large file.
inline bool is_git_lfs_pointer(std::string_view bytes) {
  return bytes.starts_with("version https://git-lfs");
}

}  // namespace braze
