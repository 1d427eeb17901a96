#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "frontend/builder/builder.h"
#include "frontend/importers/paddle/program.h"

namespace braze::paddle {

/// Builds any of a program's operations, in their order, and holds the values that they make.
class Scope {
 public:
  /// What in-place operations have left in a value that was given to `define`.
  struct Update {
    ValueId target;
    Value value;
  };

  explicit Scope(Builder& builder) : builder_(builder) {}

  /// Whether braze has the operator `name`, given with its dialect. `build` may still refuse an
  /// operation's attributes or operands.
  static bool is_supported(std::string_view name);
  /// Throws if `operations` or their blocks use unsupported operators, and lists them all.
  static void check_supported(std::span<const Operation> operations);
  /// Each result that `operation` may write into the memory of an operand, and that operand.
  static std::vector<std::pair<ValueId, ValueId>> overwrites(const Operation& operation);

  /// Defines `id`, which is an input, a parameter, or the result of an operation not built here.
  void define(ValueId id, const Value& value);
  void define(ValueId id, std::vector<Value> list);
  /// Operations that only declare an input, a parameter or an output build nothing.
  void build(const Operation& operation);

  [[nodiscard]] bool is_list(ValueId id) const;
  /// These throw if there is no such value. They reflect in-place operations so far.
  [[nodiscard]] Value tensor(ValueId id) const;
  [[nodiscard]] std::vector<Value> list(ValueId id) const;
  /// The values that `builtin.combine` made the list `id` of, or none if it did not.
  [[nodiscard]] std::vector<ValueId> members(ValueId id) const;
  [[nodiscard]] std::vector<Update> updates() const;

  /// From now on, assumes that an unknown size is neither a 1 that broadcasts nor a 0 that a
  /// reshape copies. That makes simpler kernels, and a run that breaks the assumption is refused.
  void assume_ordinary_sizes();
  [[nodiscard]] bool assumes_ordinary_sizes() const { return assumes_ordinary_sizes_; }

  [[nodiscard]] Builder& builder() const { return builder_; }
  /// The uint64 scalar input "seed", which is made when this is first called.
  Value seed();
  /// Builds one branch of an `if` or the body of a `while`, and returns what it yields.
  std::vector<Value> build_block(std::span<const Operation> block,
                                 std::span<const ValueId> parameters = {},
                                 std::span<const Value> arguments = {});

 private:
  void apply(const Operation& operation);
  void store_results(const Operation& operation, std::span<const Value> values);
  /// The value whose memory `id` shares.
  [[nodiscard]] ValueId owner(ValueId id) const;

  Builder& builder_;
  std::unordered_map<ValueId, Value> tensors_;
  std::unordered_map<ValueId, std::vector<Value>> lists_;
  std::unordered_map<ValueId, std::vector<ValueId>> members_;
  std::unordered_map<ValueId, ValueId> owners_;
  /// The tensors given to `define`, as they were then.
  std::map<ValueId, Value> given_;
  std::optional<Value> seed_;
  bool assumes_ordinary_sizes_ = false;
};

}  // namespace braze::paddle
