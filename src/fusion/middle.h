#pragma once

// The stages between back-to-back products, found by the sizes of their tensors alone. Whether they
// read each other at the right points is for `group_together` to say.

#include <optional>
#include <set>

#include "fusion/uses.h"

namespace braze {

using Stages = std::set<int>;

/// The stages that give one operand of a product, element by element, from earlier products.
struct Middle {
  /// How many elements each of them has.
  Index elements;
  Stages openers;
  /// The openers, and the maps after them.
  Stages stages;
};

/// All that reads the stages of a middle, directly or through further maps of that size.
struct Readers {
  Stages maps;
  Stages closers;
  Stages others;
};

class MiddleFinder {
 public:
  MiddleFinder(const Dataflow& flow, const Uses& uses) : flow_(flow), uses_(uses) {}

  /// Nothing unless `closer` is a product, whose operand on this `side` comes from other products.
  [[nodiscard]] std::optional<Middle> middle_of(int closer, int side) const;
  /// Adds to `middle` the stages by which it, and any other openers, feed `closer`.
  void extend(Middle& middle, int closer) const;
  [[nodiscard]] Readers readers_of(const Middle& middle) const;
  /// The stages on the paths from `openers` to `closers`, with both ends. Empty if they are many.
  [[nodiscard]] Stages between(const Stages& openers, const Stages& closers) const;
  /// The maps that `stages` read, and that make `elements` values from positions and scalars alone,
  /// as a random mask does. Only `readers` may read them.
  [[nodiscard]] Stages generators_for(const Stages& stages, const Index& elements,
                                      const Stages& readers) const;

 private:
  [[nodiscard]] Index elements_of(TensorId tensor) const;
  [[nodiscard]] bool is_map(int stage, const Index& elements) const;
  bool trace(int stage, int depth, Middle& middle) const;

  const Dataflow& flow_;
  const Uses& uses_;
};

}  // namespace braze
