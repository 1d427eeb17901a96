#pragma once

#include <cstdint>
#include <vector>

#include "runtime/cuda/driver.h"
#include "runtime/cuda/resources.h"
#include "runtime/descriptor.h"

namespace braze::runtime::cuda {

/// An artifact's kernels, loaded on one card.
class LoadedKernels {
 public:
  /// Loads the newest cubin that the card runs, or else the newest PTX that it can compile.
  LoadedKernels(const braze_cuda_code& code, int card);

  /// Implements braze_call::launch_cuda. `pointers` is scratch space that the caller keeps between
  /// launches, to save an allocation.
  void launch(int64_t kernel, int64_t blocks, const int64_t* arguments, Stream stream,
              std::vector<void*>& pointers) const;

 private:
  const braze_cuda_code& code_;
  Owned<Module> module_;
  std::vector<Kernel> kernels_;
};

/// Whether card 0 can run one of the images of `code`. False if there is no driver or no card.
bool first_card_runs(const braze_cuda_code& code);

}  // namespace braze::runtime::cuda
