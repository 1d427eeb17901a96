#pragma once

#include <optional>

#include "fusion/draft.h"

namespace braze {

/// `draft` with the stages that `ir/kernel/attention.h` describes, if it computes the same as some
/// such.
std::optional<Draft> in_attention_form(const Draft& draft);

}  // namespace braze
