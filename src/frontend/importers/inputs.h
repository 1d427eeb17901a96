#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/builder/builder.h"

namespace braze {

/// Makes an imported model's inputs, with symbols for their unknown dimensions.
class Inputs {
 public:
  /// A negative `size` is unknown. With no `name`, axis 0 of the input "x" is called "x.0".
  struct Axis {
    int64_t size;
    std::string_view name = {};
  };

  Inputs(Builder& builder, const DimRanges& ranges) : builder_(builder), ranges_(ranges) {}

  Value add(const std::string& name, DType dtype, const std::vector<Axis>& axes);
  void check_ranges_are_used() const;

 private:
  Dim symbol(const std::string& name);

  Builder& builder_;
  const DimRanges& ranges_;
  std::set<std::string> symbols_;
};

}  // namespace braze
