#pragma once

#include <optional>

#include "fusion/draft.h"

namespace braze {

/// `draft` rewritten to the stages that `ir/kernel/back_to_back.h` describes, with an online fold
/// if it has a softmax that allows one. Nothing if the draft is not of back-to-back products.
std::optional<Draft> in_tile_form(const Draft& draft, const Target& target);

}  // namespace braze
