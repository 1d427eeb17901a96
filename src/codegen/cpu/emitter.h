#pragma once

// The loop IR as target-neutral LLVM vector IR. A bool is an i1 in registers and a byte in memory,
// and a half is an i16.

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include <functional>
#include <map>
#include <unordered_map>
#include <vector>

#include "codegen/cuda/program.h"
#include "ir/loops/module.h"
#include "target/target.h"

namespace braze {

/// What a launcher and a CPU kernel are passed: these words, and then a pointer for each parameter.
constexpr unsigned kSymbolsArgument = 0;
constexpr unsigned kFaultArgument = 1;
constexpr unsigned kFirstSiteArgument = 2;
constexpr unsigned kFirstParameter = 3;

/// Emits indices, expressions and stores into one function, each value once in its scope.
class ValueEmitter {
 public:
  ValueEmitter(llvm::IRBuilder<>& builder, const Target& target) : b_(builder), target_(target) {}

  /// Binds each symbol to its place in the int64 array `values`.
  void load_symbols(std::span<const Index> symbols, llvm::Value* values);
  void bind(const Index& variable, llvm::Value* value) { leaves_[name_of(variable)] = value; }
  void bind(BufferId buffer, llvm::Value* pointer) { buffers_[buffer] = pointer; }
  void bind_fault(llvm::Value* record, llvm::Value* first_site) {
    fault_ = record;
    first_site_ = first_site;
  }
  /// Runs `emit`, and then forgets the values that it made.
  void in_scope(const std::function<void()>& emit);
  /// Calls `emit_body` with each counter from `begin` up to `end`.
  void emit_loop(const std::string& name, llvm::Value* begin, llvm::Value* end,
                 const std::function<void(llvm::Value*)>& emit_body);

  /// From now on, index arithmetic that leaves 64 bits makes `overflowed()` true.
  void check_overflow() { overflowed_ = b_.getFalse(); }
  [[nodiscard]] llvm::Value* overflowed() const { return overflowed_; }

  /// An i64, or a vector of them if `e` mentions a lane.
  llvm::Value* index(const Index& e);
  llvm::Value* value(const Expr& e);
  void store(const Store& store);
  void prefetch(const Prefetch& hint, DType dtype);

 private:
  struct Place {
    BufferId buffer;
    DType dtype;
    const Index& offset;
    const Guard& guard;
    int lanes;
  };

  // emit_index.cc
  llvm::Value* remember(const Digest& key, const std::function<llvm::Value*()>& emit);
  llvm::Value* atom(const Atom& atom);
  llvm::Value* divide(const Atom& atom);
  llvm::Value* index_arithmetic(llvm::Instruction::BinaryOps op, llvm::Value* a, llvm::Value* b);
  /// An i1 or a vector of them; null if the guard is empty.
  llvm::Value* condition(const Guard& guard);
  llvm::Value* is_nonnegative(const Index& slack);
  /// Whether `e` is the same in all lanes, apart from a multiple of the lane.
  std::optional<Index> lane_stride(const Index& e, int lanes);
  llvm::Value* with_gathered(const Expr& e, const std::function<llvm::Value*()>& emit);

  // emit_memory.cc
  llvm::Value* address(const Place& place, const Index& offset);
  llvm::Value* load(const Place& place);
  llvm::Value* load_stored(const Place& place);
  llvm::Value* load_strided(const Place& place, const Index& stride, llvm::Value* mask);
  llvm::Value* load_adjacent(const Place& place, const Index& first, int count, llvm::Value* mask);
  llvm::Value* load_apart(const Place& place, llvm::Value* mask);
  void write(const Place& place, llvm::Value* value);

  // emit_arithmetic.cc
  llvm::Value* compute(const Expr& e);
  llvm::Value* float_op(Op op, std::span<llvm::Value* const> x);
  llvm::Value* integer_op(Op op, DType dtype, std::span<llvm::Value* const> x);
  llvm::Value* operate(Op op, DType dtype, std::span<llvm::Value* const> x);
  llvm::Value* convert(llvm::Value* x, DType from, DType to);
  llvm::Value* fold_lanes(Op op, DType dtype, llvm::Value* x);
  llvm::Value* made_safe(const Expr& e);
  void report_if(llvm::Value* bad, const Expr& e, llvm::Value* value, llvm::Value* limit);

  llvm::Type* type(DType dtype, int lanes = 1);
  llvm::Type* stored_type(DType dtype, int lanes = 1) {
    return type(dtype == DType::Bool ? DType::U8 : dtype, lanes);
  }
  static int lanes(const llvm::Value* x);
  llvm::Value* splat(llvm::Value* x, int lanes);
  llvm::BasicBlock* new_block(const llvm::Twine& name);

  llvm::IRBuilder<>& b_;
  const Target& target_;
  std::map<std::string, llvm::Value*> leaves_;
  std::map<BufferId, llvm::Value*> buffers_;
  std::unordered_map<Digest, llvm::Value*, DigestHash> known_;
  std::vector<Digest> known_order_;
  /// Stands for the operands that gathered subscripts are bound to at present.
  Digest gathered_;
  llvm::Value* fault_ = nullptr;
  llvm::Value* first_site_ = nullptr;
  llvm::Value* overflowed_ = nullptr;
};

/// Builds the host's function for one routine, which takes a `braze_call` and the words above.
class Launcher {
 public:
  Launcher(llvm::Module& out, const std::string& name, std::span<const Index> symbols,
           const Target& target);

 protected:
  /// Calls the function at `offset` in the `braze_call`, with that as its first argument.
  llvm::Value* call_runtime(size_t offset, llvm::Type* result, std::vector<llvm::Value*> arguments);
  /// Where `condition` holds and no index of `sizes` is negative, runs `emit`'s code and returns.
  void finish_if(llvm::Value* condition, const Guard& sizes, const std::function<void()>& emit);
  llvm::Function* finish();
  llvm::Value* word(unsigned position);

  llvm::IRBuilder<> b_;
  llvm::Function* function_;
  ValueEmitter values_;
};

/// The routine's kernels, and the launcher that is returned.
llvm::Function* emit_cpu_launcher(llvm::Module& out, const Routine& routine,
                                  std::span<const Index> symbols, const Target& target);

/// The routine's variants are the kernels of `program` from `first_kernel` on.
llvm::Function* emit_cuda_launcher(llvm::Module& out, const Routine& routine,
                                   std::span<const Index> symbols, const Target& target,
                                   const CudaProgram& program, int64_t first_kernel);

/// The descriptor's `run` function.
llvm::Function* emit_run(llvm::Module& out, const Module& module,
                         std::span<llvm::Function* const> launchers, const Target& target);

/// The descriptor, with its `measure` and `run` functions.
void emit_descriptor(llvm::Module& out, const Module& module,
                     std::span<llvm::Function* const> launchers, const CudaProgram& device,
                     const Target& target);

}  // namespace braze
