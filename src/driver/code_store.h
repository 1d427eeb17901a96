#pragma once

// The code of single kernels, which any model may share.

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "codegen/codegen.h"

namespace braze {

/// Remembers all code that it is asked for. Several threads may use it at once.
class CodeStore {
 public:
  /// With `uses_disk`, code also comes from and goes to the user's cache.
  explicit CodeStore(bool uses_disk = false) : uses_disk_(uses_disk) {}

  /// Borrows this store.
  CodeCache cache();

 private:
  struct Entry {
    /// Held while the code is found or compiled, so that equal kernels compile once.
    std::mutex mutex;
    std::optional<std::string> code;
  };

  Entry& entry(const std::string& key);

  bool uses_disk_;
  std::mutex mutex_;
  std::map<std::string, Entry> entries_;
};

}  // namespace braze
