#pragma once

namespace braze {

/// The array that a launcher or a CPU kernel is passed has these words, and then a pointer for each
/// parameter.
constexpr unsigned kSymbolsArgument = 0;
constexpr unsigned kFaultArgument = 1;
constexpr unsigned kFirstSiteArgument = 2;
constexpr unsigned kFirstParameter = 3;

}  // namespace braze
