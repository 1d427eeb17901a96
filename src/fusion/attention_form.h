#pragma once

#include <optional>

#include "fusion/draft.h"

namespace braze {

/// `draft` rewritten to the stages that `ir/kernel/attention.h` describes, or nothing if it is not
/// such an attention.
std::optional<Draft> in_attention_form(const Draft& draft, const Target& target);

}  // namespace braze
