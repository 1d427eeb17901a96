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

  /// These return false, and record nothing, if no sizes can satisfy them.
  [[nodiscard]] bool assume_equal(const Index& a, const Index& b);
  [[nodiscard]] bool assume_at_most(const Index& a, const Index& b);
  /// `size` is `target` or 1.
  [[nodiscard]] bool assume_stretches(const Index& size, const Index& target);
  /// `slack` is at least 0. `what` completes the sentence "<node> needs ...".
  [[nodiscard]] bool assume(const Index& slack, const std::string& what);
  /// The size that `a` and `b` broadcast to, or nothing if they cannot.
  std::optional<Index> broadcast(const Index& a, const Index& b);

  /// From now on a lone symbol is not taken to be a 1 that stretches: to broadcast it against
  /// another size makes the two equal. A run that needed the stretch is then refused.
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
