#pragma once

// How a compile applies the tuning records.

#include <optional>
#include <vector>

#include "fusion/fusion.h"
#include "lowering/variants.h"
#include "records/records.h"

namespace braze {

/// Settings for a whole model's knobs, and the sizes at which they gained.
struct Plan {
  Settings settings;
  /// 1 at those sizes, and 0 at any others.
  Index applies;
};

/// Looks up the tuned choices for one kind of hardware. With no records, it gives the defaults.
class RecordLookup {
 public:
  RecordLookup() = default;
  /// Borrows `records`.
  RecordLookup(const Records& records, Hardware hardware)
      : records_(&records), hardware_(std::move(hardware)) {}
  /// Uses the records made on this machine. If those have no gain and the target is not "native",
  /// the code is probably for another machine, so it uses the hardware with the most gains.
  RecordLookup(const std::optional<Records>& records, const Target& target);

  /// The callback for `fuse`, for the trials of `kOverruled`. It is empty if there are no records.
  /// Fusion cannot depend on run-time sizes, so a choice is overruled only if that was faster at
  /// every size tried.
  [[nodiscard]] Overrule overrule() const;
  /// The best plans for `source`, which is a model before any rewrite. Where two apply, the
  /// later one pins the sizes, and is the one to follow.
  [[nodiscard]] std::vector<Plan> plans(const Graph& source, Precision precision) const;
  /// The kernel's variants, in the order that a run tests them. Before each default variant come
  /// its tuned forms: for each bucket, the fastest that is still legal.
  [[nodiscard]] std::vector<Variant> variants(const Kernel& kernel, const Target& target) const;

 private:
  /// The trials of `key`, in the buckets that its axes can reach.
  [[nodiscard]] std::vector<Trial> trials(const TuningKey& key) const;
  /// Those of them that were faster, by bucket, and the fastest first.
  [[nodiscard]] std::vector<Trial> gains(const TuningKey& key) const;

  const Records* records_ = nullptr;
  Hardware hardware_;
};

}  // namespace braze
