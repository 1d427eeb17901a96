#pragma once

#include <cstdint>
#include <vector>

#include "runtime/cuda/driver.h"
#include "runtime/cuda/resources.h"
#include "runtime/descriptor.h"

namespace braze::runtime::cuda {

/// An artifact's kernels, loaded on one card.
class Kernels {
 public:
  /// Takes the newest cubin that the card runs, or else the newest PTX that is not too new for it.
  Kernels(const braze_cuda_code& code, int card);

  /// As braze_call::launch_cuda. `pointers` is storage that the caller keeps between launches.
  void launch(int64_t kernel, int64_t blocks, const int64_t* arguments, Stream stream,
              std::vector<void*>& pointers) const;

 private:
  const braze_cuda_code& code_;
  Owned<Module> module_;
  std::vector<Kernel> kernels_;
};

/// False too if there is no driver or no card.
bool first_card_runs(const braze_cuda_code& code);

}  // namespace braze::runtime::cuda
