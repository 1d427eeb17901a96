#pragma once

// The loop IR. Every buffer has one subscript here: an offset in elements.
//
// An expression is evaluated where it is first used, and that value serves later statements of the
// same block and of loops within it. So within a block, an element is loaded only after its
// last store.

#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/kernel/kernel.h"
#include "ir/loops/matrix_instructions.h"

namespace braze {

/// How a loop is vectorised and unrolled. The iterations of one step go through the whole body
/// together, inner loops included.
struct Stepping {
  /// Iterations in one vector.
  int lanes = 1;
  /// Unroll factors, in vectors (or in iterations, if `lanes` is 1). Each is used for as long as it
  /// fits, and then the next: {4, 1} takes four vectors at a time, and the remainder one by one.
  std::vector<int> copies = {1};

  [[nodiscard]] bool is_plain() const { return lanes == 1 && copies.size() == 1; }
  friend bool operator==(const Stepping&, const Stepping&) = default;
};

/// On a GPU, the threads that run a task together. A block holds one team, or several.
struct Team {
  int size = 1;
  int per_block = 1;
  /// Whether neighbouring threads belong to different teams, as they do down a matrix's columns.
  bool is_interleaved = false;
};

/// Spreads a loop's iterations over a team: member m runs those that equal m / stride, modulo
/// `count`. Code outside any bound loop is run by every member.
struct ThreadBinding {
  int count = 1;
  int stride = 1;

  [[nodiscard]] bool is_bound() const { return count > 1; }
  /// The bits of a member's number that choose its iterations.
  [[nodiscard]] int bits() const { return (count - 1) * stride; }
  friend bool operator==(const ThreadBinding&, const ThreadBinding&) = default;
};

/// When a function may be called.
struct Precondition {
  /// Conditions on sizes. They mention symbols, and no variables.
  Guard sizes;
  /// Whether every parameter has to be aligned to `kVectorAlignment`.
  bool is_aligned = false;

  [[nodiscard]] bool always_holds() const { return sizes.empty() && !is_aligned; }
};

/// The bytes in a GPU thread's widest access.
constexpr int kVectorAlignment = 16;
constexpr int kWarpThreads = 32;
/// The most threads that a GPU's block may have.
constexpr int kMostThreads = 1024;

struct Stmt;
using Block = std::vector<Stmt>;

/// Runs `variable` over its extent.
struct Loop {
  Index variable;
  Block body;
  /// On a CPU, `vectorize` applies the stepping and leaves it plain. On a GPU it stays: a loop with
  /// lanes runs at most that many times, and copies ask NVRTC to unroll.
  Stepping stepping = {};
  ThreadBinding binding = {};
  /// The loop is skipped unless this holds in some lane. Only a CPU has these.
  std::optional<Expr> condition = {};
};

/// Where `guard` holds, `buffer[offset] = value`, or `combiner(buffer[offset], value)`.
struct Store {
  BufferId buffer;
  Index offset;
  Expr value;
  std::optional<Op> combiner = {};
  Guard guard = {};
  /// On a GPU: the store to shared memory need not be complete until an `Await` covers it.
  bool is_asynchronous = false;
};

/// Runs `body` if `condition` holds, and else `otherwise`. Only a GPU's function has these.
struct Conditional {
  Guard condition;
  Block body;
  Block otherwise;
};

/// Gives a local new, undefined elements for the rest of the block.
struct Allocate {
  BufferId buffer;
  Index size;
  /// The local's offset in bytes within the thread's scratch memory. Without one, the local is in
  /// registers or on the stack.
  std::optional<Index> scratch_offset = {};
  /// Whether the team shares one copy, instead of each member having its own.
  bool is_shared = false;
};

/// Asks a CPU to fetch `buffer[offset]` into its L2 cache. The offset may be out of bounds.
struct Prefetch {
  BufferId buffer;
  Index offset;
};

/// Waits for the whole team, whose stores to shared locals are then visible.
struct Barrier {};

/// Closes a group of this thread's asynchronous stores: those since the last `Commit`.
struct Commit {};

/// Waits for all of this thread's groups of stores but the latest `pending`.
struct Await {
  int pending;
};

/// An all-reduce among some of a team: each of the local's `size` elements becomes, in every such
/// member's copy, the fold of that element over all their copies.
struct Combine {
  BufferId buffer;
  Index size;
  Op combiner;
  ThreadBinding among;
};

/// One round of a team's scan, on locals of one element. In each member, `result` becomes the fold
/// of `carry` and the earlier members' `part`s. Then `carry` takes in all of the parts.
struct Prefix {
  BufferId result;
  BufferId part;
  BufferId carry;
  Op combiner;
};

/// One thread's elements of a warp's matrix, in the order of `cells_of`.
struct Fragment {
  BufferId buffer;
  std::vector<Index> offsets;
};

/// The warp adds the product of `left` and `right` to `sum`.
struct MultiplyFragments {
  const MatrixInstruction* instruction;
  Fragment left;
  Fragment right;
  Fragment sum;
};

/// The warp fills four registers of each thread from four matrices of 8 lines of 16 bytes in shared
/// memory. Each thread names one line, by `offset`. A line goes to one group's members, or if the
/// matrices are `transposed`, one element of it goes to each group.
struct LoadFragment {
  Fragment into;
  BufferId buffer;
  Index offset;
  bool is_transposed;
};

struct Stmt : std::variant<Loop, Store, Conditional, Allocate, Prefetch, Barrier, Commit, Await,
                           Combine, Prefix, MultiplyFragments, LoadFragment> {
  using variant::variant;
};

/// A new layout for a constant parameter. Position p of the row-major shape `extents` holds the
/// original's element at the offset `start + dot(p, strides)`, or 0 if that is out of bounds.
struct Packing {
  BufferId buffer;
  int64_t start;
  std::vector<int64_t> extents;
  std::vector<int64_t> strides;

  friend bool operator==(const Packing&, const Packing&) = default;
};

/// A kernel as loops.
struct Function {
  std::string name;
  /// The parameters, and then the locals.
  std::vector<Buffer> buffers;
  /// `body` runs once for each point of these axes, in any order and on any thread.
  Axes tasks;
  Block body;
  std::vector<Packing> packings;
  /// The estimated cycles to run all of the tasks on one core.
  Index cycles;
  Index scratch_bytes;
  /// The threads that run each task on a GPU. A CPU's function has no team.
  std::optional<Team> team = {};
  Precondition precondition = {};
  /// An integer type that is wide enough for every index in the function.
  DType index_type = DType::I64;
  /// Symbols that stand for formulas of the others, so that the host computes them once.
  std::vector<Definition> definitions = {};
};

/// The shared memory that a local takes: its bytes, in whole lines of the memory's banks.
int64_t shared_bytes(const Allocate& local, const Function& function);
int64_t shared_bytes(const Function& function);

/// Calls `visit` on each statement, a loop or a branch before its body.
void for_each_stmt(const Block& block, const std::function<void(const Stmt&)>& visit);
/// The value of each store, in order.
std::vector<Expr> stored_values(const Block& block);
/// `block` with every stored value passed through `rewriter`.
Block rewrite_values(Block block, Rewriter& rewriter);
/// `block` with every index passed through `change`.
Block map_indices(Block block, const IndexChange& change);
/// `block` with `values` put into every index.
Block substitute(Block block, const Substitution& values);

std::string to_string(const Stepping& stepping);
std::string to_string(const ThreadBinding& binding);
std::string to_string(const Team& team);
std::string to_string(const Function& function);
/// Throws unless every variable and local is in scope where it is used, and stores fit their
/// buffers.
void verify(const Function& function);

}  // namespace braze
