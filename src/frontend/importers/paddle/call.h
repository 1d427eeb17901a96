#pragma once

#include <initializer_list>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "braze/ops.h"
#include "frontend/builder/builder.h"
#include "frontend/importers/paddle/scope.h"
#include "ir/diagnostics.h"

namespace braze::paddle {

/// One operation, as its operator's formula sees it.
///
/// A call notes which operands and attributes the formula reads. One that is left unread would
/// change the meaning in a way that the formula does not know, so `check_all_read` refuses it.
class Call {
 public:
  Call(const Operation& operation, Scope& scope);

  [[nodiscard]] const Operation& operation() const { return operation_; }
  [[nodiscard]] Scope& scope() const { return scope_; }
  [[nodiscard]] Builder& builder() const { return scope_.builder(); }
  /// The length that the program declares for the list that is the first result.
  [[nodiscard]] int64_t declared_length() const;

  [[nodiscard]] bool has_input(int position) const;
  [[nodiscard]] bool is_list(int position) const;
  Value input(int position);
  std::optional<Value> optional_input(int position);
  /// A list of at least one tensor.
  std::vector<Value> list(int position);
  /// An operand that Paddle gives no gradient for, such as a label.
  Value fixed_input(int position);
  /// A `fixed_input` of one element, as a scalar of `dtype`.
  Value scalar(int position, DType dtype);
  /// Marks as read an operand that cannot affect any result that braze computes.
  void ignore_input(int position);

  // Operands that decide a shape.

  /// The elements of a tensor, or of a list of them, as one int64 vector.
  Value size_list(int position);
  /// Those elements. A run reads the ones that sizes do not decide, and fails unless they are in
  /// `range`.
  std::vector<Index> sizes(int position, Interval range = {0}) {
    return sizes_of(size_list(position), range);
  }
  Index size(int position, Interval range = {0});
  /// Whether constants and sizes decide the elements.
  bool is_known(int position);
  /// The elements, which must be numbers.
  std::vector<int64_t> numbers(int position);
  int64_t number(int position);
  /// The operand's elements, if it is a constant.
  std::optional<std::vector<double>> constants(int position);

  // Attributes. Paddle writes them all, so a fallback is for one that older versions lack.

  [[nodiscard]] bool has(std::string_view name) const;
  bool flag(std::string_view name, std::optional<bool> fallback = std::nullopt);
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = std::nullopt);
  int64_t positive(std::string_view name);
  double real(std::string_view name, std::optional<double> fallback = std::nullopt);
  const std::vector<int64_t>& integers(std::string_view name);
  std::vector<double> reals(std::string_view name);
  const std::string& text(std::string_view name);
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> choices);
  /// An axis of a tensor of `rank`, counted from the front.
  int axis(std::string_view name, int rank);
  /// `fallback` is for a dtype that the program leaves undefined.
  DType dtype(std::string_view name, std::optional<DType> fallback = std::nullopt);
  /// A tensor of the attributes "shape" and "values".
  Value listed_values(DType dtype);
  /// Marks as read an attribute that cannot affect any result that braze computes.
  void ignore(std::string_view name) { attributes_read_.emplace(name); }

  /// A scalar constant. An integer saturates, since Paddle writes even int64's limits as doubles.
  [[nodiscard]] Value constant(DType dtype, double value) const;
  /// New uint64 bits for each element of `shape`. They follow from the model's seed, or from
  /// `fixed_seed` unless that is 0.
  Value draw_bits(const Shape& shape, int64_t fixed_seed);

  void check_all_read() const;

 private:
  ValueId operand(int position);
  const Attribute& attribute(std::string_view name);
  template <typename T>
  const T& typed(std::string_view name);

  const Operation& operation_;
  Scope& scope_;
  std::vector<bool> operands_read_;
  std::set<std::string, std::less<>> attributes_read_;
  uint64_t draws_ = 0;
};

}  // namespace braze::paddle
