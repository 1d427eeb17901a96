#pragma once

// When each tensor's memory is in use.

#include <cstddef>
#include <vector>

#include "ir/kernel/kernel.h"

namespace braze {

/// A program's launches and host steps as numbered *moments*, in the order of its text. Tensors are
/// given by the owners of their memory.
struct Timeline {
  struct Moment {
    std::vector<TensorId> tensors;
    /// The step that this is, or whose launch this is.
    const host::Step* step;
    /// The innermost loop around it, or -1.
    int loop;
    bool is_in_branch;
  };
  /// The moments from `first` up to `end` repeat.
  struct Loop {
    size_t first;
    size_t end;
    int outer;
  };

  /// The timeline points into `program`.
  explicit Timeline(const Program& program);

  /// The last moment at which `tensor` has to keep its contents.
  [[nodiscard]] size_t last_need(TensorId tensor) const;

  std::vector<Moment> moments;
  std::vector<Loop> loops;
  /// The moment of each launch.
  std::vector<size_t> launches;
  /// For each tensor, the moments that touch it, in order.
  std::vector<std::vector<size_t>> touches;

 private:
  void add(const Program& program, const host::Steps& steps, int loop, bool is_in_branch);
};

}  // namespace braze
