#pragma once

// Back-to-back products gain nothing from any one merge, only from all of them together. So they
// are gathered as a whole, before the other stages are grouped.

#include <functional>
#include <variant>

#include "fusion/group.h"
#include "fusion/middle.h"

namespace braze {

/// `stages` as one kernel of back-to-back products, if they have that form and it pays. The kernel
/// stores the tensors that `is_stored`.
std::variant<Group, Refusal> group_back_to_back(const Dataflow& flow, const Stages& stages,
                                                const Stages& closers,
                                                const std::function<bool(TensorId)>& is_stored,
                                                const Target& target);

/// The back-to-back products whose first closer is stage `closer`. The refusal's reason is empty if
/// no operand of that stage comes from another product.
std::variant<Group, Refusal> gather_back_to_back(const Dataflow& flow, const Uses& uses, int closer,
                                                 const Target& target);

}  // namespace braze
