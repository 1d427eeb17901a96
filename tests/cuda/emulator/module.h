#pragma once

#include <string>

#include "device/interface.h"

namespace braze::emulator {

/// CUDA source, compiled for the host and loaded.
class Module {
 public:
  explicit Module(const std::string& source);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  ~Module();

  [[nodiscard]] const ModuleEntry& entry() const { return *entry_; }
  /// Fails if there is no such kernel.
  [[nodiscard]] const KernelEntry& kernel(std::string_view name) const;

 private:
  void* handle_;
  const ModuleEntry* entry_;
};

}  // namespace braze::emulator
