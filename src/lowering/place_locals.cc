#include "lowering/arena.h"
#include "lowering/passes.h"

namespace braze {
namespace {

constexpr int64_t kMostStackBytes = 4096;

/// Gives the large locals of `block` scratch offsets from `used` on. Sibling loops are never active
/// together, so their locals share memory. Returns the end of the memory used.
Index place_block(Block& block, const std::vector<Buffer>& buffers, Index used) {
  Index end = used;
  for (Stmt& stmt : block) {
    if (auto* loop = std::get_if<Loop>(&stmt)) {
      end = max(end, place_block(loop->body, buffers, used));
    } else if (auto* allocate = std::get_if<Allocate>(&stmt)) {
      const Index bytes = allocate->size * size_of(buffers[allocate->buffer].dtype);
      if (bytes.constant() && prove_at_most(bytes, kMostStackBytes)) continue;
      allocate->scratch_offset = used;
      used = used + whole_lines(bytes);
      end = max(end, used);
    }
  }
  return end;
}

}  // namespace

Function place_locals(Function function) {
  function.scratch_bytes = place_block(function.body, function.buffers, 0);
  return function;
}

}  // namespace braze
