// What libFuzzer calls. The build names a reader, and a mutator if its format has one.

#include <algorithm>

#include "braze/error.h"
#include "fuzz/mutators.h"
#include "fuzz/readers.h"

namespace {

/// A reader may put a place before the words. libFuzzer would learn them from a library's search,
/// and write them into an input for a refusal to quote.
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
