#pragma once

#include "ir/diagnostics.h"

namespace braze {

/// A refusal that fixing some of the inputs' sizes or values may lift.
class Undecided : public Error {
 public:
  using Error::Error;
};

/// As `refuse`, but throws Undecided.
template <typename... Args>
[[noreturn]] void refuse_until_fixed(fmt::format_string<Args...> message, Args&&... args) {
  throw Undecided(visible(fmt::format(message, std::forward<Args>(args)...)));
}

}  // namespace braze
