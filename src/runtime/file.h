#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "runtime/failure.h"

namespace braze::runtime {

/// Refuses an artifact because the system call just made, to do `action`, failed.
[[noreturn]] inline void fail_to(const char* action) {
  fail(BRAZE_BAD_ARTIFACT, "cannot ", action, ": ", std::generic_category().message(errno));
}

/// Owns a file descriptor.
class File {
 public:
  /// Takes the result of the system call that did `action`, and fails if that did.
  File(int descriptor, const char* action) : descriptor_(descriptor) {
    if (descriptor < 0) fail_to(action);
  }
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() { close(descriptor_); }

  [[nodiscard]] int descriptor() const { return descriptor_; }

  [[nodiscard]] struct stat status() const {
    struct stat result = {};
    if (fstat(descriptor_, &result) != 0) fail_to("examine the file");
    return result;
  }

 private:
  int descriptor_;
};

}  // namespace braze::runtime
