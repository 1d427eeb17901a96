#pragma once

// The loop IR. Every buffer has one subscript here: an offset in elements.
//
// An expression is evaluated where it is first used, and that value serves later statements of the
// same block and of loops within it. So an element is loaded only after its last store.

#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/kernel.h"

namespace braze {

/// How a loop's iterations are grouped. Grouped iterations go through the whole body together,
/// inner loops included.
struct Tiling {
  /// Iterations in one vector.
  int lanes = 1;
  /// Vectors, or single iterations, in one step: the first for as long as it fits, then the next.
  std::vector<int> copies = {1};

  [[nodiscard]] bool is_plain() const { return lanes == 1 && copies.size() == 1; }
  friend bool operator==(const Tiling&, const Tiling&) = default;
};

struct Stmt;
using Block = std::vector<Stmt>;

/// Runs `variable` over its extent.
struct Loop {
  Index variable;
  Block body;
  /// Plain once the function is vectorised.
  Tiling tiling = {};
};

/// Where `guard` holds, `buffer[offset] = value`, or `combiner(buffer[offset], value)`.
struct Store {
  BufferId buffer;
  Index offset;
  Expr value;
  std::optional<Op> combiner = {};
  Guard guard = {};
};

/// Gives a local new, undefined elements for the rest of the block.
struct Allocate {
  BufferId buffer;
  Index size;
  /// In bytes within the thread's scratch memory; without it, registers or the stack.
  std::optional<Index> scratch_offset = {};
};

struct Stmt : std::variant<Loop, Store, Allocate> {
  using variant::variant;
};

/// A constant parameter laid out anew: the element at row-major position p of `extents` is the
/// original's at `start + p . strides`, or 0 past its ends.
struct Packing {
  BufferId buffer;
  int64_t start;
  std::vector<int64_t> extents;
  std::vector<int64_t> strides;
};

/// A kernel as loops.
struct Function {
  std::string name;
  /// Parameters first.
  std::vector<Buffer> buffers;
  /// `body` runs once for each point of these axes, in any order and on any thread.
  Axes tasks;
  Block body;
  std::vector<Packing> packings;
  /// Roughly, for all tasks on one core.
  Index cycles;
  Index scratch_bytes;
};

/// Calls `visit` on each statement, a loop before its body.
void for_each_stmt(const Block& block, const std::function<void(const Stmt&)>& visit);
/// `block` with every stored value passed through `rewriter`.
Block rewrite_values(Block block, Rewriter& rewriter);
/// `block` with `values` put into every index.
Block substitute(Block block, const Substitution& values);

std::string to_string(const Tiling& tiling);
std::string to_string(const Function& function);
/// Throws unless every variable and local is in scope where it is used, and stores fit their
/// buffers.
void verify(const Function& function);

}  // namespace braze
