#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/graph/graph.h"

namespace braze {

/// What a model assumes about its sizes. Each assumption is proved, or refused at once, or solved
/// for a symbol, or left as a requirement that a run checks.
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

  /// From now on, assumes that a lone symbol from the inputs is never a 1 that broadcasts: to
  /// broadcast it against another size makes the two equal. A run that needed the broadcast is then
  /// refused.
  void forbid_stretching_symbols() { symbols_stretch_ = false; }

  /// Notes that `symbol` gets its value during a run, after every symbol that was declared before.
  /// A symbol that `is_pinned` is never solved for.
  void declare(const Index& symbol, bool is_pinned);
  /// Notes that an input's element, and not its shape, gives `symbol` its value.
  void declare_given(const Index& symbol) { computed_.insert({name_of(symbol), {0, false}}); }
  /// The number of declarations so far.
  [[nodiscard]] int now() const { return declarations_; }
  /// Whether each symbol of `e` had its value by `time`, which `now` gave.
  [[nodiscard]] bool is_known_by(const Index& e, int time) const;

  /// These facts, for a region that starts here. What the region assumes holds only within it.
  [[nodiscard]] SizeFacts nested() const;
  void require(Requirement requirement) { requirements_.push_back(std::move(requirement)); }

  /// As `resolve`, for a finished graph. There a symbol has the range that it was defined with.
  [[nodiscard]] Index settle(const Index& e) const { return substitute(resolve(e), declared_); }
  /// What a run has to check, in settled sizes.
  [[nodiscard]] std::vector<Requirement> requirements() const;

  void set_origin(std::string origin) { origin_ = std::move(origin); }
  [[nodiscard]] const std::string& origin() const { return origin_; }

 private:
  struct Declaration {
    int time;
    bool is_pinned;
  };

  [[nodiscard]] bool may_be_one(const Index& size) const;
  /// Whether the signature can state what is learnt of `symbol`. If not, a run has to check it.
  [[nodiscard]] bool is_in_signature(const std::string& symbol) const {
    return !is_region_ && !computed_.contains(symbol);
  }
  [[nodiscard]] std::string message(const std::string& what) const;
  bool solve(const Index& difference);
  void narrow(const Index& symbol, int64_t limit);
  void bind(const std::string& symbol, const Index& value);

  Substitution solved_;
  std::vector<Requirement> requirements_;
  /// The checks that entries of `solved_` rest on, and that `resolve` would therefore make vanish.
  std::vector<Requirement> premises_;
  /// The narrowed symbols that are not in the signature, as they were before.
  Substitution declared_;
  std::map<std::string, Declaration> computed_;
  int declarations_ = 0;
  bool is_region_ = false;
  std::string origin_;
  bool symbols_stretch_ = true;
};

}  // namespace braze
