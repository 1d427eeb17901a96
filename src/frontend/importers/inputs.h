#pragma once

#include <set>
#include <string>
#include <vector>

#include "frontend/builder/builder.h"
#include "frontend/importers/formats.h"

namespace braze {

/// Makes an imported model's inputs, with symbols for their unknown dimensions.
class Inputs {
 public:
  Inputs(Builder& builder, const ImportOptions& options) : builder_(builder), options_(options) {}

  /// An input, or the constant that the options give for it.
  Value add(const std::string& name, DType dtype, const std::vector<InputAxis>& axes);
  /// Throws if the options name a dimension or an input that `add` has not seen.
  void check_options_are_used() const;

 private:
  Dim symbol(const std::string& name);

  Builder& builder_;
  const ImportOptions& options_;
  std::set<std::string> names_;
  std::set<std::string> symbols_;
};

}  // namespace braze
