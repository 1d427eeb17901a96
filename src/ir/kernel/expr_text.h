#pragma once

#include <span>
#include <string>

#include "ir/kernel/kernel.h"

namespace braze {

/// The text of `value`. Subexpressions that it uses twice are first bound to names, by lines that
/// are added to `text` at `indent`.
std::string print_expr(const Expr& value, std::span<const Buffer> buffers,
                       const std::string& indent, std::string& text);
/// As " if a >= 0 and b >= 0", or nothing.
std::string print_guard(const Guard& guard);
/// As "(in0: float32, out0: float32)".
std::string print_parameters(std::span<const Buffer> buffers);

}  // namespace braze
