#pragma once

// Putting the launches of several programs into one, which holds each distinct kernel once.

#include <map>
#include <span>

#include "ir/kernel/kernel.h"

namespace braze {

/// Equal kernels have equal digests, whatever they are called.
Digest digest_of(const Kernel& kernel);

/// Numbers and names the distinct kernels of one program.
class DistinctKernels {
 public:
  /// Returns the position of `kernel` in `program`, where it is added if it is new.
  int add(Program& program, Kernel kernel);

 private:
  std::map<Digest, int> known_;
};

/// Adds the launches and chains of `part` to `program`, which has each tensor `id` of `part` as
/// `tensors[id]`. Returns the steps that run them.
host::Steps append_launches(Program& program, DistinctKernels& kernels, const Program& part,
                            std::span<const TensorId> tensors);

/// Whether `special` has every alias that `usual` has.
bool updates_in_place_like(const Program& special, const Program& usual);

/// A program that runs `special` if `condition` is positive, and otherwise `usual`. Both have the
/// same ports and results, `updates_in_place_like` holds, and `condition` is known when a run
/// starts.
Program with_alternative(const Program& usual, const Index& condition, const Program& special);

}  // namespace braze
