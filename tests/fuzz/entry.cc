// What libFuzzer calls. The build names a reader, and a mutator if its format has one.

#include <algorithm>

#include "braze/error.h"
#include "fuzz/mutators.h"
#include "fuzz/readers.h"

namespace {

/// Whether `message` reports an internal error. The marker may follow a location, so it is searched
/// for, and with an inline search: libFuzzer intercepts libc's, would learn the marker, and would
/// put it in an input for an ordinary refusal to quote.
bool is_internal(std::string_view message) {
  return !std::ranges::search(message, std::string_view("internal error in braze: ")).empty();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  try {
    braze::fuzz::BRAZE_READER({data, size});
  } catch (const braze::Error& error) {
    if (is_internal(error.what())) throw;
  }
  return 0;
}

#ifdef BRAZE_MUTATOR
extern "C" size_t LLVMFuzzerMutate(char* data, size_t size, size_t capacity);

extern "C" size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t capacity, unsigned seed) {
  braze::fuzz::Random random(seed);
  if (random() % 4 == 0) return LLVMFuzzerMutate(data, size, capacity);
  const std::string mutant = braze::fuzz::BRAZE_MUTATOR({data, size}, random);
  if (mutant.size() > capacity || mutant == std::string_view(data, size))
    return LLVMFuzzerMutate(data, size, capacity);
  std::ranges::copy(mutant, data);
  return mutant.size();
}
#endif
