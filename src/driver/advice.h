#pragma once

#include <optional>
#include <vector>

#include "fusion/fusion.h"
#include "lowering/variants.h"
#include "records/records.h"

namespace braze {

/// What the tuning records say for one kind of hardware. Without any, it gives the defaults.
class Advice {
 public:
  Advice() = default;
  /// Borrows `records`.
  Advice(const Records& records, Hardware hardware)
      : records_(&records), hardware_(std::move(hardware)) {}
  /// Takes this machine's records. Code for a named target is often for other machines, so it falls
  /// back on those of whichever has the most gains.
  Advice(const std::optional<Records>& records, const Target& target);

  /// Empty if there are no records. A choice cannot depend on sizes, so it is overruled only if
  /// that was faster at all that were tried.
  [[nodiscard]] Overrule overrule() const;
  /// The default variants, each after those that were tuned from it and that still apply.
  [[nodiscard]] std::vector<Variant> variants(const Kernel& kernel, const Target& target) const;

 private:
  /// Those for sizes that the subject can have.
  [[nodiscard]] std::vector<Trial> trials(const TuningKey& subject) const;

  const Records* records_ = nullptr;
  Hardware hardware_;
};

/// Whether a tuned nest of `kernel` can stand beside the `usual` one. They share constants, unless
/// there is only one size and it takes that one's place.
bool can_coexist(const Kernel& kernel, const Nest& tuned, const Nest& usual);

}  // namespace braze
