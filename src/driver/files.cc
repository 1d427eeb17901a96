#include "driver/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <random>
#include <system_error>

#include "ir/diagnostics.h"
#include "ir/interruption.h"
#include "support/file_descriptor.h"
#include "support/signals_blocked.h"

namespace braze {
namespace {

namespace fs = std::filesystem;

void require(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category());
}

void write_all(const FileDescriptor& file, std::span<const std::byte> bytes) {
  constexpr size_t kBytesBetweenPolls = size_t{16} << 20;
  require(static_cast<bool>(file));
  for (size_t start = 0; start < bytes.size(); start += kBytesBetweenPolls) {
    poll_interruption();
    require(file.write(bytes.subspan(start, std::min(kBytesBetweenPolls, bytes.size() - start))));
  }
}

/// A temporary name for a new file, until it is renamed over the old one. Signals are blocked while
/// the name exists, so that Ctrl-C does not leave the file behind.
class TemporaryName {
 public:
  explicit TemporaryName(const fs::path& folder) {
    std::random_device random;
    path_ = folder / fmt::format(".braze-{:08x}{:08x}.partial", random(), random());
  }
  TemporaryName(const TemporaryName&) = delete;
  TemporaryName& operator=(const TemporaryName&) = delete;
  ~TemporaryName() { unlink(c_str()); }

  [[nodiscard]] const char* c_str() const { return path_.c_str(); }

 private:
  SignalsBlocked blocked_;
  fs::path path_;
};

void replace_file(const fs::path& path, std::span<const std::byte> bytes, mode_t mode) {
  const fs::path folder = path.has_parent_path() ? path.parent_path() : ".";
  // Give the group and others no more access than they had to the old file.
  struct stat old = {};
  if (stat(path.c_str(), &old) == 0) mode &= old.st_mode | 0600;

  // Write to an unnamed file, which vanishes if the process dies.
  const FileDescriptor unnamed(open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode));
  if (unnamed) write_all(unnamed, bytes);

  const TemporaryName name(folder);
  if (unnamed) {
    require(linkat(AT_FDCWD, unnamed.path().c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) ==
            0);
  } else {
    // Some file systems, such as NFS, have no O_TMPFILE.
    FileDescriptor named(open(name.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode));
    write_all(named, bytes);
    require(named.close());
  }
  require(rename(name.c_str(), path.c_str()) == 0);
}

}  // namespace

void write_file_atomically(const fs::path& path, std::span<const std::byte> bytes, mode_t mode) {
  // A device or a pipe is written to, and a link is followed: neither is replaced.
  std::error_code unknown;
  try {
    if (fs::is_other(path, unknown))
      return write_all(FileDescriptor(open(path.c_str(), O_WRONLY | O_CLOEXEC)), bytes);
    const fs::path real = fs::weakly_canonical(path, unknown);
    replace_file(unknown ? path : real, bytes, mode);
  } catch (const std::system_error& error) {
    refuse("{}: cannot write: {}", path.string(), error.code().message());
  }
}

}  // namespace braze
