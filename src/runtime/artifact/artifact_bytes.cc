#include "runtime/artifact/artifact_bytes.h"

#include <fcntl.h>

#include <algorithm>
#include <array>

#include "runtime/artifact/file.h"
#include "runtime/artifact/format.h"
#include "runtime/descriptor.h"

namespace braze::runtime {
namespace {

[[noreturn]] void fail_as_changed() {
  fail(BRAZE_BAD_ARTIFACT, "the file changed while it was being read");
}

/// A regular file that starts and ends as an artifact does, and so is worth reading whole.
class ArtifactFile : public File {
 public:
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  explicit ArtifactFile(const char* path)
      : File(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK), "open the file"), opened_(status()) {
    if (!S_ISREG(opened_.st_mode)) fail(BRAZE_BAD_ARTIFACT, "not a regular file");
    std::array<std::byte, kEndBytes> start;
    std::array<std::byte, kEndBytes> end;
    const size_t count = std::min(size(), kEndBytes);
    fill(0, std::span(start).first(count));
    fill(size() - count, std::span(end).first(count));
    format_version(std::span(start).first(count), std::span(end).first(count));
  }

  [[nodiscard]] size_t size() const { return opened_.st_size; }

  void fill(size_t offset, std::span<std::byte> bytes) const {
    if (read(offset, bytes)) return;
    if (errno == ENODATA) fail_as_changed();
    fail_to("read the file");
  }

  /// Fails if the file was modified since it was opened. Formats 1 and 2 have no hash of their
  /// weights, so nothing else would notice a read that mixed old and new bytes.
  void require_unchanged() const {
    const timespec now = status().st_mtim;
    if (now.tv_sec != opened_.st_mtim.tv_sec || now.tv_nsec != opened_.st_mtim.tv_nsec)
      fail_as_changed();
  }

 private:
  struct stat opened_;
};

}  // namespace

ArtifactBytes ArtifactBytes::read(const char* path) {
  const ArtifactFile file(path);
  ArtifactBytes result(Mapping::allocate(file.size()), file.size());
  file.fill(0, result.memory_.bytes().first(file.size()));
  file.require_unchanged();
  return result;
}

ArtifactBytes ArtifactBytes::map(const char* path) {
  const ArtifactFile file(path);
  return {Mapping::of_file(file, file.size()), file.size()};
}

ArtifactBytes ArtifactBytes::copy(std::span<const std::byte> bytes) {
  ArtifactBytes result(Mapping::allocate(bytes.size()), bytes.size());
  std::ranges::copy(bytes, result.memory_.bytes().begin());
  return result;
}

ArtifactBytes ArtifactBytes::borrow(std::span<const std::byte> bytes) {
  if (reinterpret_cast<uintptr_t>(bytes.data()) % BRAZE_BUFFER_ALIGNMENT != 0)
    fail(BRAZE_BAD_ARGUMENT, "'bytes' is not aligned to ", BRAZE_BUFFER_ALIGNMENT, " bytes");
  return ArtifactBytes(bytes);
}

}  // namespace braze::runtime
