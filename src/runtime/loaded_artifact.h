#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "runtime/descriptor.h"
#include "runtime/mapping.h"
#include "runtime/shared_object.h"

namespace braze::runtime {

/// An artifact's code and weights in this process, for the best of its targets that this machine
/// runs. If it exists, the file was whole, of a known format, and needs nothing that this CPU
/// lacks.
class LoadedArtifact {
 public:
  /// The artifact is the first `size` bytes of `memory`.
  LoadedArtifact(Mapping memory, size_t size);

  [[nodiscard]] std::span<const std::byte> bytes() const { return bytes_; }
  [[nodiscard]] const braze_descriptor& descriptor() const { return *descriptor_; }
  [[nodiscard]] std::span<const std::byte> weights() const { return weights_; }

 private:
  Mapping memory_;
  std::span<const std::byte> bytes_;
  std::span<const std::byte> weights_;
  std::optional<SharedObject> code_;
  const braze_descriptor* descriptor_ = nullptr;
};

}  // namespace braze::runtime
