#pragma once

#include <cstddef>
#include <span>

namespace braze::runtime {

/// An ELF shared object, loaded from memory. Each instance is a separate load, even of equal bytes.
class SharedObject {
 public:
  /// Fails if `elf` is for another family of CPU.
  explicit SharedObject(std::span<const std::byte> elf);
  SharedObject(const SharedObject&) = delete;
  SharedObject& operator=(const SharedObject&) = delete;
  ~SharedObject();

  /// Fails if there is no such symbol.
  [[nodiscard]] const void* symbol(const char* name) const;

 private:
  void* handle_;
};

}  // namespace braze::runtime
