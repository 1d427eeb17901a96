#pragma once

// What the printer and the parser of graphs agree on.

#include <string_view>

#include "ir/op.h"

namespace braze::text {

constexpr std::string_view kHeading = "braze graph";
constexpr int kVersion = 1;
/// Stands for the elements of a constant that a dump leaves out.
constexpr std::string_view kElided = "...";
/// The name of kReplace.
constexpr std::string_view kReplaceName = "replace";

constexpr bool has_combiner(Op op) {
  return op == Op::Reduce || op == Op::Scan || op == Op::Scatter;
}

constexpr bool has_indices(Op op) {
  return op == Op::Sizes || op == Op::Slice || op == Op::Strided;
}

constexpr bool has_axes(Op op) {
  return has_combiner(op) || op == Op::Transpose || op == Op::Slice || op == Op::Strided ||
         op == Op::Concat || op == Op::Gather;
}

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }

constexpr bool is_word_character(char c) {
  return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

/// Whether `name` is a function in an index. A symbol with such a name has to be in quotes.
constexpr bool is_function(std::string_view name) {
  return name == "min" || name == "max" || name == "broadcast";
}

}  // namespace braze::text
