#pragma once

#include <optional>

#include "fusion/draft.h"

namespace braze {

/// `draft` with the stages that `ir/attention.h` describes, if it computes the same as some such.
std::optional<Draft> in_attention_form(const Draft& draft);

}  // namespace braze
