#pragma once

#include <map>
#include <string>

namespace braze {

/// `object`, which LLVM wrote as 64-bit ELF, with each symbol among the keys of `names` renamed.
std::string with_symbols_renamed(std::string object,
                                 const std::map<std::string, std::string>& names);

}  // namespace braze
