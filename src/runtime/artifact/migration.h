#pragma once

// Lets the runtime read the descriptors of older and newer artifacts.

#include <cstdint>
#include <vector>

#include "runtime/descriptor.h"

namespace braze::runtime {

/// A copy of an artifact's descriptor, with each record in this runtime's own layout. Fields that
/// the artifact lacks are zero, and fields that this runtime does not know are dropped. The rest of
/// the runtime therefore need not know which compiler wrote the artifact.
class MigratedDescriptor {
 public:
  /// `stored` is the descriptor that the code exports, and must outlive this object.
  MigratedDescriptor(const void* stored, uint64_t format_version);
  MigratedDescriptor(const MigratedDescriptor&) = delete;
  MigratedDescriptor& operator=(const MigratedDescriptor&) = delete;

  [[nodiscard]] const braze_descriptor& get() const { return descriptor_; }

 private:
  braze_descriptor descriptor_;
  std::vector<braze_port> ports_;
  braze_cuda_code cuda_ = {};
  std::vector<braze_cuda_kernel> kernels_;
};

}  // namespace braze::runtime
