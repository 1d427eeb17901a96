#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace braze {

/// The sizes that a named dimension may take, both ends included.
struct DimRange {
  int64_t min = 0;
  int64_t max = std::numeric_limits<int64_t>::max();
};

/// A size: a number, a name whose value the inputs give at run time, or arithmetic on those.
/// Equality is that of canonical forms: `a + b == b + a`, and two different names are unequal.
class Dim {
 public:
  Dim(int64_t value = 0) : constant_(value) {}
  Dim(int value) : constant_(value) {}
  Dim(const char* name) : Dim(named(name)) {}
  /// A named dimension. If `range` holds only one size, the result is that constant.
  static Dim named(const std::string& name, DimRange range = {});

  /// The value, if it is known at compile time.
  [[nodiscard]] std::optional<int64_t> constant() const {
    return terms_ ? std::nullopt : std::optional(constant_);
  }

  friend bool operator==(const Dim& a, const Dim& b);

 private:
  friend struct Polynomial;
  struct Terms;

  int64_t constant_ = 0;
  std::shared_ptr<const Terms> terms_;
};

Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator-(const Dim& a);
Dim operator*(const Dim& a, const Dim& b);
/// Division rounds down, and the remainder is never negative. The divisor must be positive.
Dim operator/(const Dim& a, const Dim& b);
Dim operator%(const Dim& a, const Dim& b);
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);
std::string to_string(const Dim& dim);

using Shape = std::vector<Dim>;

}  // namespace braze
