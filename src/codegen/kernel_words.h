#pragma once

// The layout of the array of 64-bit words that a launcher or a CPU kernel is passed.

namespace braze {

/// Positions in the array. From `kFirstParameter` on, it has a pointer for each parameter.
constexpr unsigned kSymbolsArgument = 0;
constexpr unsigned kFaultArgument = 1;
constexpr unsigned kFirstSiteArgument = 2;
constexpr unsigned kFirstParameter = 3;

}  // namespace braze
