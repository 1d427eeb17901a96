#pragma once

#include <cstdint>
#include <vector>

#include "runtime/descriptor.h"

namespace braze::runtime {

/// An artifact's descriptor, with each record in this runtime's own layout, whichever format or
/// compiler it is from. Fields that the artifact lacks are zero, and those that this runtime does
/// not know are left out. Nothing else in the runtime depends on an artifact's age.
class MigratedDescriptor {
 public:
  /// `stored` is what the code exports. It has to outlive this.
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
