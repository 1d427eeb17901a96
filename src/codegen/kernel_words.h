#pragma once

// The layout of the array of 64-bit words that a launcher or a CPU kernel is passed.

#include "ir/loops/module.h"

namespace braze {

/// Positions in the array. From `kFirstParameter` on, it has a pointer for each of the routine's
/// arguments, and then the value of each of its sizes.
constexpr unsigned kFaultArgument = 0;
constexpr unsigned kFirstSiteArgument = 1;
constexpr unsigned kFirstParameter = 2;

inline unsigned first_size_word(const Routine& routine) {
  return kFirstParameter + arguments_of(routine).size();
}

inline unsigned word_count(const Routine& routine) {
  return first_size_word(routine) + routine.sizes.size();
}

}  // namespace braze
