#pragma once

// Expressions as text, for the dumps of kernels and loops.

#include <span>
#include <string>

#include "ir/kernel/kernel.h"

namespace braze {

/// Returns the text of `value`. Each subexpression that is used more than once gets a name, whose
/// definition is appended to `text` as a line at `indent`.
std::string print_expr(const Expr& value, std::span<const Buffer> buffers,
                       const std::string& indent, std::string& text);
/// The text of `guard`, as in " if a >= 0 and b >= 0". It is empty for an empty guard.
std::string print_guard(const Guard& guard);
/// The buffers that are not locals, as in "(in0: float32, out0: float32)".
std::string print_parameters(std::span<const Buffer> buffers);

}  // namespace braze
