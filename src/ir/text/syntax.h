#pragma once

// What the printer and the parser of graphs agree on.

#include <string_view>

#include "ir/op.h"

namespace braze::text {

constexpr std::string_view kHeading = "braze graph";
constexpr int kVersion = 2;
/// Stands for the elements of a constant that a dump leaves out.
constexpr std::string_view kElided = "...";
/// The name of kReplace.
constexpr std::string_view kReplaceName = "replace";

constexpr bool has_combiner(Op op) {
  return op == Op::Reduce || op == Op::Scan || op == Op::Scatter;
}

constexpr bool has_indices(Op op) {
  return op == Op::Sizes || op == Op::Slice || op == Op::Strided || op == Op::If || op == Op::While;
}

constexpr bool has_number(Op op) {
  return op == Op::Setting || op == Op::While || op == Op::Result;
}

constexpr int region_count(Op op) { return op == Op::If ? 2 : op == Op::While ? 1 : 0; }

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
