#pragma once

#include <string>
#include <vector>

#include "ir/graph/graph.h"

namespace braze {

/// What a model assumes about its sizes. Each assumption is proved, or refused at once, or solved
/// for a symbol, or left as a requirement that is checked when a run starts.
class SizeFacts {
 public:
  /// `e` in the symbols that remain, with their tightest ranges.
  [[nodiscard]] Index resolve(const Index& e) const;
  [[nodiscard]] Shape resolve(const Shape& shape) const;

  /// Each `assume` function returns false, and records nothing, if no sizes can satisfy it.
  [[nodiscard]] bool assume_equal(const Index& a, const Index& b);
  [[nodiscard]] bool assume_at_most(const Index& a, const Index& b);
  /// Assumes that `size` is `target` or 1.
  [[nodiscard]] bool assume_stretches(const Index& size, const Index& target);
  /// Assumes that `slack` is at least 0. `what` completes the sentence "<node> needs ...".
  [[nodiscard]] bool assume(const Index& slack, const std::string& what);
  /// The size that `a` and `b` broadcast to, or nothing if they cannot.
  std::optional<Index> broadcast(const Index& a, const Index& b);

  /// From now on, assumes that a lone symbol is never a 1 that broadcasts: to broadcast it against
  /// another size makes the two equal. A run that needed the broadcast is then refused.
  void forbid_stretching_symbols() { symbols_stretch_ = false; }

  void set_origin(std::string origin) { origin_ = std::move(origin); }
  [[nodiscard]] const std::string& origin() const { return origin_; }
  [[nodiscard]] const std::vector<Requirement>& requirements() const { return requirements_; }

 private:
  [[nodiscard]] bool may_be_one(const Index& size) const;
  bool solve(const Index& difference);
  void bind(const std::string& symbol, const Index& value);

  Substitution solved_;
  std::vector<Requirement> requirements_;
  std::string origin_;
  bool symbols_stretch_ = true;
};

}  // namespace braze
