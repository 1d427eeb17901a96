#pragma once

#include <cstddef>
#include <span>
#include <utility>

#include "runtime/artifact/mapping.h"

namespace braze::runtime {

/// The bytes of an artifact's file, in memory and aligned to a page. They are not yet verified.
class ArtifactBytes {
 public:
  /// Reads the file into private memory, so that later changes to the file have no effect.
  static ArtifactBytes read(const char* path);
  /// Maps the file read-only. Every process that maps it shares its pages.
  static ArtifactBytes map(const char* path);
  static ArtifactBytes copy(std::span<const std::byte> bytes);

  [[nodiscard]] std::span<std::byte> bytes() const { return memory_.bytes().first(size_); }

 private:
  ArtifactBytes(Mapping memory, size_t size) : memory_(std::move(memory)), size_(size) {}

  Mapping memory_;
  size_t size_;
};

}  // namespace braze::runtime
