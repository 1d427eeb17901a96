#pragma once

#include "runtime/cuda/kernels.h"
#include "runtime/cuda/products.h"
#include "runtime/cuda/resources.h"
#include "runtime/descriptor.h"

namespace braze::runtime::cuda {

/// What all the runs of a model on one card share.
struct Program {
  const braze_descriptor& descriptor;
  Kernels kernels;
  Buffer weights = {};
  ProductLibrary library = {};
};

}  // namespace braze::runtime::cuda
