#pragma once

#include <cstddef>
#include <span>
#include <utility>

#include "runtime/artifact/mapping.h"

namespace braze::runtime {

/// The bytes of an artifact's file, in memory and aligned to a cache line. They are not yet
/// verified.
class ArtifactBytes {
 public:
  /// Reads the file into private memory, so that later changes to the file have no effect.
  static ArtifactBytes read(const char* path);
  /// Maps the file read-only. Every process that maps it shares its pages.
  static ArtifactBytes map(const char* path);
  static ArtifactBytes copy(std::span<const std::byte> bytes);
  /// `bytes` must outlive the result.
  static ArtifactBytes borrow(std::span<const std::byte> bytes);

  [[nodiscard]] std::span<const std::byte> bytes() const { return bytes_; }

 private:
  ArtifactBytes(Mapping memory, size_t size)
      : memory_(std::move(memory)), bytes_(memory_.bytes().first(size)) {}
  explicit ArtifactBytes(std::span<const std::byte> borrowed) : bytes_(borrowed) {}

  Mapping memory_;
  std::span<const std::byte> bytes_;
};

}  // namespace braze::runtime
