#pragma once

// File access whose failures become BRAZE_BAD_ARTIFACT.

#include <sys/stat.h>

#include <cerrno>
#include <system_error>

#include "runtime/failure.h"
#include "support/file_descriptor.h"

namespace braze::runtime {

/// Fails with "cannot `action`" and the text of `errno`. Call it straight after the system call.
[[noreturn]] inline void fail_to(const char* action) {
  fail(BRAZE_BAD_ARTIFACT, "cannot ", action, ": ", std::generic_category().message(errno));
}

/// An open file.
class File : public FileDescriptor {
 public:
  /// Takes the descriptor that a system call returned. If that is -1, fails with "cannot `action`".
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
