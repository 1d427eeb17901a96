#pragma once

#include <cstddef>
#include <span>
#include <utility>

#include "runtime/artifact/mapping.h"

namespace braze::runtime {

/// The bytes of an artifact's file, in memory and aligned to a page. They are not yet verified.
class Image {
 public:
  /// A private copy, which nothing that later happens to the file can change.
  static Image read(const char* path);
  /// The file's own pages, which every process that maps it shares.
  static Image map(const char* path);
  static Image copy(std::span<const std::byte> bytes);

  [[nodiscard]] std::span<std::byte> bytes() const { return memory_.bytes().first(size_); }

 private:
  Image(Mapping memory, size_t size) : memory_(std::move(memory)), size_(size) {}

  Mapping memory_;
  size_t size_;
};

}  // namespace braze::runtime
