#include <algorithm>

#include "cli/npy.h"
#include "fuzz/readers.h"
#include "ir/diagnostics.h"

namespace braze::fuzz {

void read_npy(std::string_view input) {
  const Tensor tensor = decode_npy(input);
  Tensor again;
  try {
    again = decode_npy(encode_npy(tensor));
  } catch (const Error& error) {
    internal_error("a written array is refused: {}", error.what());
  }
  if (again.dtype() != tensor.dtype() || again.shape() != tensor.shape() ||
      !std::ranges::equal(again.bytes(), tensor.bytes())) {
    internal_error("a written array reads back as another");
  }
}

}  // namespace braze::fuzz
