#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "runtime/artifact/artifact_bytes.h"
#include "runtime/artifact/migration.h"
#include "runtime/artifact/shared_object.h"
#include "runtime/descriptor.h"

namespace braze::runtime {

/// An artifact's code and weights in this process, for the best of its targets that this machine
/// runs. The constructor fails if the file is damaged or of an unknown format, or if it needs
/// something that this CPU or this runtime lacks.
class LoadedArtifact {
 public:
  explicit LoadedArtifact(ArtifactBytes file);

  /// The whole file, with every target.
  [[nodiscard]] std::span<const std::byte> bytes() const { return file_.bytes(); }
  [[nodiscard]] const braze_descriptor& descriptor() const { return descriptor_->get(); }
  [[nodiscard]] std::span<const std::byte> weights() const { return weights_; }

 private:
  ArtifactBytes file_;
  std::span<const std::byte> weights_;
  std::optional<SharedObject> code_;
  std::optional<MigratedDescriptor> descriptor_;
};

}  // namespace braze::runtime
