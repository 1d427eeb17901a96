#pragma once

// Indices and expressions as CUDA C++. Each string that is returned can serve as an operand with no
// more parentheses, and has exactly the C++ type of its dtype.

#include <fmt/format.h>

#include <functional>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "codegen/cuda/program.h"

namespace braze {

/// The C++ type of a value, and of an element in memory. They differ only for a bool.
std::string cuda_type(DType dtype);
std::string cuda_stored_type(DType dtype);
std::string cuda_name(const Index& variable);
/// `text` without the parentheses around all of it.
std::string bare(const std::string& text);

/// Writes one kernel's lines. A value that is used twice gets a name, once in its scope.
class CudaWriter {
 public:
  explicit CudaWriter(const Function& function);

  template <typename... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    text_ += std::string(2 * depth_, ' ') + fmt::format(format, std::forward<Args>(args)...) + "\n";
  }
  /// Writes `head {`, the lines that `write` adds, and `}`. Forgets the names made in between.
  void braces(const std::string& head, const std::function<void()>& write);
  /// Declares a constant, and returns its name.
  std::string name(std::string_view type, const std::string& value);

  // writer_index.cc
  std::string index(const Index& e);
  /// The C++ condition that `guard` holds, or an empty string for an empty guard.
  std::string condition(const Guard& guard);
  /// Runs `write` with the gathered subscripts of `e` standing for its operands.
  void with_gathered(const Expr& e, const std::function<void()>& write);
  [[nodiscard]] std::string index_type() const { return cuda_type(function_.index_type); }

  // writer_value.cc
  std::string value(const Expr& e);
  /// Makes `value(e)` return `text` for the rest of the current scope.
  void define(const Expr& e, const std::string& text) {
    remember(e->digest, [&] { return text; });
  }
  static std::string operate(Op op, DType dtype, const std::vector<std::string>& x);

  [[nodiscard]] const std::string& text() const { return text_; }
  /// The extra kernel arguments that the lines so far have used.
  [[nodiscard]] const std::vector<CudaArgument>& arguments() const { return arguments_; }
  [[nodiscard]] std::string name_of_argument(size_t position) const;

 private:
  std::string remember(const Digest& key, const std::function<std::string()>& write);
  std::string argument(const CudaArgument& wanted);
  std::string size(const Index& e);
  std::string atom(const Atom& atom);
  std::string quotient(const Index& x, const Index& divisor);
  std::string compute(const Expr& e);

  const Function& function_;
  std::string text_;
  int depth_ = 1;
  int names_ = 0;
  std::vector<CudaArgument> arguments_;
  ExprMap<int> uses_;
  std::unordered_map<Digest, std::string, DigestHash> known_;
  std::vector<Digest> known_order_;
  /// The text of each gathered subscript that is bound at present, and a digest of their operands.
  std::map<std::string, std::string> gathered_;
  Digest gathered_key_;
};

}  // namespace braze
