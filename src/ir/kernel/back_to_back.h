#pragma once

// Products are back to back if some sum over an axis, the *middle*, of what others give. The first
// are the *openers*, and the second the *closers*. For each row i, such a kernel has
//
//   s[j]   = dot over d of a[i, d] * b[j, d]        one or more openers
//   w[j]   = any function of s[j], and of folds over j
//   mix[e] = dot over j of w[j] * c[j, e]           one or more closers
//
// and then stages that store functions of the folds and the closers. The values along j exist only
// a *tile* at a time. Attention, its gradients and a two-layer perceptron all have this form.

#include <optional>
#include <span>
#include <vector>

#include "ir/kernel/online_fold.h"

namespace braze {

/// On a CPU, up to this many rows would leave most of a vector idle, if they were its lanes.
constexpr int64_t kFewQueries = 3;
/// The same for a fixed number of them, such as the heads that share their keys.
constexpr int64_t kMostSharingQueries = 8;

struct BackToBack {
  Index middle;
  /// Positions among the stages. In each product, operand 1 is the one that all rows share.
  std::vector<size_t> openers;
  std::vector<size_t> closers;
  /// The stages that have the middle axis come first. For each, the pass over that axis in which it
  /// runs. A stage that reads a fold is in a later pass than the fold, unless that is `online`.
  std::vector<int> passes;
  std::optional<OnlineFold> online;

  [[nodiscard]] size_t tile_stages() const { return passes.size(); }
  [[nodiscard]] bool takes_one_pass() const { return passes.back() == 0; }
};

/// The axes that the first closer sums over, or none if no two products are back to back.
Axes middle_axes(std::span<const Stage> stages);

/// For each stage that has the axis `middle`, how many folds over it must end, one after another,
/// before the stage can start.
std::vector<int> passes_over(std::span<const Stage> stages, const Index& middle);

/// `stages` are a kernel's, or those of a draft in the form above.
std::optional<BackToBack> find_back_to_back(std::span<const Stage> stages);

/// Whether the products' shared operands stay the same along `axis`.
bool is_row_axis(std::span<const Stage> stages, const Index& axis);
/// The longest such axis among `outer`.
std::optional<Index> find_row_axis(std::span<const Stage> stages, const Axes& outer);

}  // namespace braze
