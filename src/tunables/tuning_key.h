#pragma once

// The keys that tuning records are stored under. If the way a key is computed changes, existing
// records stay readable but no longer match anything.

#include <string>
#include <vector>

#include "braze/precision.h"
#include "ir/kernel/kernel.h"

namespace braze {

/// Identifies a kernel, a choice in fusion or a model, whatever the names and ranges of its
/// symbols.
struct TuningKey {
  /// A hash of the ops, types, fixed sizes and strides.
  std::string structure;
  /// The axes whose extents depend on symbols alone. A Bucket has an entry for each.
  Axes axes;
};

class TuningKeyBuilder {
 public:
  void add(std::string_view text) { digest_.add(text); }
  void add(int64_t number) { digest_.add(number); }
  void add_axes(const Axes& axes);
  /// Adds the stride of `offset` along each axis that has been added so far.
  void add_strides(const Index& offset);

  [[nodiscard]] TuningKey finish() const;

 private:
  Digest digest_;
  Axes axes_;
};

TuningKey tuning_key_of(const Kernel& kernel);
/// The key of a whole model, whatever its weights. It has an axis for each of the inputs' symbols.
TuningKey tuning_key_of(const Graph& graph, Precision precision);

/// A range of sizes that share one tuned schedule. For each of a key's axes, it holds the least
/// extent of the range: 0, 4, 16, 64...
using Bucket = std::vector<int64_t>;

int64_t bucket_start(int64_t extent);
/// The greatest extent of the bucket that has this `start`.
int64_t bucket_end(int64_t start);
/// 1 if the extents of the key's axes are within `bucket`, and otherwise 0.
Index falls_in(const TuningKey& key, const Bucket& bucket);
/// Whether each of the key's axes can have an extent within `bucket`.
bool may_fall_in(const TuningKey& key, const Bucket& bucket);

}  // namespace braze
