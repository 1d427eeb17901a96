#pragma once

#include <atomic>

#include "runtime/cuda/kernels.h"
#include "runtime/cuda/products.h"
#include "runtime/cuda/resources.h"
#include "runtime/descriptor.h"

namespace braze::runtime::cuda {

/// The code, weights and cuBLASLt handle that all the runs of a model on one card share.
struct CardAssets {
  const braze_descriptor& descriptor;
  LoadedKernels kernels;
  DeviceBuffer weights = {};
  ProductLibrary library = {};
  /// Whether some run has passed its fault record to a kernel.
  std::atomic<bool> can_fault = false;
};

}  // namespace braze::runtime::cuda
