#include <lld/Common/Driver.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <mutex>
#include <system_error>

#include "codegen/codegen.h"
#include "ir/diagnostics.h"

LLD_HAS_DRIVER(elf)

namespace braze {
namespace {

/// Gives bytes a path, with no trace on any disk.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view bytes) : descriptor_(memfd_create("braze-object", MFD_CLOEXEC)) {
    while (!bytes.empty()) {
      const ssize_t written = descriptor_ < 0 ? -1 : write(descriptor_, bytes.data(), bytes.size());
      if (written < 0) {
        const std::string cause = std::generic_category().message(errno);
        close(descriptor_);
        refuse("cannot hold the object file in memory: {}", cause);
      }
      bytes.remove_prefix(written);
    }
  }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile() { close(descriptor_); }

  [[nodiscard]] std::string path() const { return fmt::format("/proc/self/fd/{}", descriptor_); }

  [[nodiscard]] std::string contents() const {
    std::ifstream file(path(), std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }

 private:
  int descriptor_;
};

}  // namespace

std::string link_shared_object(const std::string& object) {
  const MemoryFile input(object);
  const MemoryFile output("");
  const std::string input_path = input.path();
  const std::string output_path = output.path();
  std::string messages;
  llvm::raw_string_ostream stream(messages);

  static std::mutex lld_is_not_reentrant;
  const std::scoped_lock lock(lld_is_not_reentrant);
  const lld::Result result = lld::lldMain(
      {"ld.lld", "-shared", "--no-undefined", "--threads=1", "--eh-frame-hdr", "--no-mmap-output-file", input_path.c_str(), "-o", output_path.c_str()}, stream, stream, {{lld::Gnu, &lld::elf::link}});
  if (result.retCode != 0) internal_error("linking failed: {}", messages);
  return output.contents();
}

}  // namespace braze
