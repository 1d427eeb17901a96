#pragma once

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
};

}  // namespace braze::runtime::cuda
