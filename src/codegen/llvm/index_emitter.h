#pragma once

// Indices and loops as LLVM IR, for both the host's code and a CPU's kernels.

#include <llvm/IR/IRBuilder.h>

#include <functional>
#include <map>
#include <unordered_map>
#include <vector>

#include "ir/kernel/kernel.h"

namespace braze {

/// Emits into one function. A value is emitted once, and serves for the rest of its scope.
class IndexEmitter {
 public:
  explicit IndexEmitter(llvm::IRBuilder<>& builder) : b_(builder) {}

  /// Binds each symbol to its place in the int64 array `values`.
  void load_symbols(std::span<const Definition> symbols, llvm::Value* values);
  /// Has `load` give the value of each symbol that is not bound, when it is first needed.
  void load_on_demand(std::function<llvm::Value*(const std::string& name)> load) {
    load_ = std::move(load);
  }
  void bind(const Index& variable, llvm::Value* value) {
    leaves_[name_of(variable)] = {value, ++bindings_};
  }
  void define(std::span<const Definition> definitions) {
    for (const auto& [symbol, value] : definitions) bind(symbol, index(value));
  }
  /// Runs `emit`, and then forgets the values that it made.
  void in_scope(const std::function<void()>& emit);
  /// Emits a loop from `begin` up to `end`. `emit_body` is given the loop's counter.
  void emit_loop(const std::string& name, llvm::Value* begin, llvm::Value* end,
                 const std::function<void(llvm::Value*)>& emit_body);

  /// From now on, index arithmetic that leaves 64 bits jumps to `handler`, unless that is null.
  void check_overflow(llvm::BasicBlock* handler) { on_overflow_ = handler; }

  /// The greatest of `list` and 0.
  llvm::Value* greatest(std::span<const Index> list);
  /// The value of `e`: an i64, or a vector of them if `e` mentions a lane.
  llvm::Value* index(const Index& e);

 protected:
  llvm::Value* remember(const Digest& key, const std::function<llvm::Value*()>& emit);
  /// Whether `guard` holds, as an i1 or a vector of them; null if the guard is empty.
  llvm::Value* condition(const Guard& guard);
  /// The terms of `e` that change with the innermost of the loops that it depends on.
  [[nodiscard]] Index innermost_part(const Index& e) const;
  /// The step of `e` from one lane to the next, if that is the same between all lanes.
  std::optional<Index> lane_stride(const Index& e, int lanes);

  llvm::Type* type(DType dtype, int lanes = 1);
  static int lanes(const llvm::Value* x);
  llvm::Value* splat(llvm::Value* x, int lanes);
  llvm::BasicBlock* new_block(const llvm::Twine& name);

  llvm::IRBuilder<>& b_;
  /// Identifies the values that gathered subscripts are bound to at present.
  Digest gathered_;

 private:
  /// The `Leaf::order` of the innermost variable in `e`, or 0 if it has none.
  [[nodiscard]] size_t last_bound(const Index& e) const;
  /// Adds up `e` from the part that no loop changes to the part that the innermost does, so that
  /// each partial sum can leave the loops within. `e` has no constant term.
  llvm::Value* sum_by_loops(const Index& e);
  llvm::Value* sum_of_terms(const Index& e);
  llvm::Value* atom(const Atom& atom);
  llvm::Value* fold(AtomKind kind, std::span<const Index> args);
  llvm::Value* divide(const Atom& atom);
  llvm::Value* index_arithmetic(llvm::Instruction::BinaryOps op, llvm::Value* a, llvm::Value* b);
  llvm::Value* is_nonnegative(const Index& slack);

  struct Leaf {
    llvm::Value* value;
    /// A loop's variable is bound after those of the loops around it.
    size_t order;
  };

  std::map<std::string, Leaf> leaves_;
  std::function<llvm::Value*(const std::string&)> load_;
  size_t bindings_ = 0;
  std::unordered_map<Digest, llvm::Value*, DigestHash> known_;
  std::vector<Digest> known_order_;
  llvm::BasicBlock* on_overflow_ = nullptr;
};

}  // namespace braze
