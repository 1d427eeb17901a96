#pragma once

// A normalisation's gradient folds a matrix along its rows, and sums it down its columns for the
// gradients of the scale and the bias. On a GPU, one team does both for a piece of the rows, so
// that the matrix is read once.

#include <optional>
#include <vector>

#include "fusion/draft.h"

namespace braze {

struct ColumnSums {
  Index row;
  Index column;
};

/// The axes of `draft`, if it folds along rows and also down columns.
std::optional<ColumnSums> find_column_sums(const Draft& draft);

/// Merges each group that only folds columns into an earlier one that folds the rows of the same
/// matrix. `groups` are in running order, and stay so.
void join_column_sums(std::vector<Group>& groups);

}  // namespace braze
