#pragma once

#include <sys/stat.h>

#include <cerrno>
#include <system_error>

#include "runtime/failure.h"
#include "support/file_descriptor.h"

namespace braze::runtime {

/// Refuses an artifact because the system call just made, to do `action`, failed.
[[noreturn]] inline void fail_to(const char* action) {
  fail(BRAZE_BAD_ARTIFACT, "cannot ", action, ": ", std::generic_category().message(errno));
}

/// A file that is open.
class File : public FileDescriptor {
 public:
  /// Takes the result of the system call that did `action`, and fails if that did.
  File(int number, const char* action) : FileDescriptor(number) {
    if (number < 0) fail_to(action);
  }

  [[nodiscard]] struct stat status() const {
    struct stat result = {};
    if (fstat(number(), &result) != 0) fail_to("examine the file");
    return result;
  }
};

}  // namespace braze::runtime
