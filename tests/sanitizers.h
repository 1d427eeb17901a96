#pragma once

// Which sanitizer the tests were built with, for those whose measurement it spoils.

namespace braze::test {

#ifdef __SANITIZE_ADDRESS__
constexpr bool kHasAsan = true;
#else
constexpr bool kHasAsan = false;
#endif

#ifdef __SANITIZE_THREAD__
constexpr bool kHasTsan = true;
#else
constexpr bool kHasTsan = false;
#endif

}  // namespace braze::test
