#pragma once

// What tuning records are about. Stored records depend on how these are made: a change here leaves
// them readable, but unused.

#include <string>
#include <vector>

#include "ir/kernel/kernel.h"

namespace braze {

/// A kernel or a choice in fusion, with the names and ranges of its symbols left out.
struct TuningKey {
  /// A hash of its ops, types, fixed sizes and strides.
  std::string structure;
  /// Those whose extents are symbolic.
  Axes axes;
};

/// Builds a key.
class TuningKeyBuilder {
 public:
  void add(std::string_view text) { digest_.add(text); }
  void add(int64_t number) { digest_.add(number); }
  void add_axes(const Axes& axes);
  /// How `offset` moves along each of the axes so far.
  void add_strides(const Index& offset);

  [[nodiscard]] TuningKey finish() const;

 private:
  Digest digest_;
  Axes axes_;
};

TuningKey tuning_key_of(const Kernel& kernel);

/// For each of a key's axes, the least extent that is tuned together with it: 0, 4, 16, 64...
using Bucket = std::vector<int64_t>;

int64_t bucket_start(int64_t extent);
/// The greatest extent of the bucket that has this `start`.
int64_t bucket_end(int64_t start);
/// Whether the ranges of the key's extents reach into `bucket`.
bool may_fall_in(const TuningKey& key, const Bucket& bucket);

}  // namespace braze
