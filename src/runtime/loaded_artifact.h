#pragma once

#include <cstddef>
#include <span>

#include "runtime/descriptor.h"
#include "runtime/mapping.h"
#include "runtime/shared_object.h"

namespace braze::runtime {

/// An artifact's code and weights in this process. If it exists, the file was whole, of our format
/// version, and compiled for features that this CPU has.
class LoadedArtifact {
 public:
  /// The artifact is the first `size` bytes of `memory`.
  LoadedArtifact(Mapping memory, size_t size);

  [[nodiscard]] std::span<const std::byte> bytes() const { return bytes_; }
  [[nodiscard]] const braze_descriptor& descriptor() const { return descriptor_; }
  [[nodiscard]] std::span<const std::byte> weights() const {
    return bytes_.subspan(trailer_.weights_offset, trailer_.weights_bytes);
  }

 private:
  Mapping memory_;
  std::span<const std::byte> bytes_;
  braze_trailer trailer_;
  SharedObject code_;
  const braze_descriptor& descriptor_;
};

}  // namespace braze::runtime
