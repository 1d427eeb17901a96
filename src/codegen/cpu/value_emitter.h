#pragma once

// The loop IR as target-neutral LLVM vector IR. A bool is an i1 in registers and a byte in memory,
// and a half is an i16.

#include <llvm/IR/Module.h>

#include <functional>
#include <map>

#include "codegen/llvm/index_emitter.h"
#include "ir/loops/dot_instructions.h"
#include "ir/loops/loops.h"
#include "target/target.h"

namespace braze {

/// Emits expressions and stores into one kernel.
class ValueEmitter : public IndexEmitter {
 public:
  ValueEmitter(llvm::IRBuilder<>& builder, const Target& target)
      : IndexEmitter(builder), target_(target) {}

  using IndexEmitter::bind;
  void bind(BufferId buffer, llvm::Value* pointer) { buffers_[buffer] = pointer; }
  void bind_fault(llvm::Value* record, llvm::Value* first_site) {
    fault_ = record;
    first_site_ = first_site;
  }

  llvm::Value* value(const Expr& e);
  void store(const Store& store);
  /// Takes a run of stores that each add a Dot, and returns how many sums they add to. Products of
  /// nibbles add up in 16 bits, and are widened together.
  int store_dots(std::span<const Stmt> stores);
  void prefetch(const Prefetch& hint, DType dtype);

 private:
  struct Place {
    BufferId buffer;
    DType dtype;
    const Index& offset;
    const Guard& guard;
    int lanes;
  };

  // emit_memory.cc
  llvm::Value* address(const Place& place, const Index& offset);
  llvm::Value* load(const Place& place);
  llvm::Value* load_stored(const Place& place);
  llvm::Value* load_strided(const Place& place, const Index& stride, llvm::Value* mask);
  llvm::Value* load_adjacent(const Place& place, const Index& first, int count, llvm::Value* mask);
  llvm::Value* load_apart(const Place& place, llvm::Value* mask);
  void write(const Place& place, llvm::Value* value);

  // emit_arithmetic.cc
  llvm::Value* with_gathered(const Expr& e, const std::function<llvm::Value*()>& emit);
  llvm::Value* compute(const Expr& e);
  llvm::Value* float_op(Op op, std::span<llvm::Value* const> x);
  llvm::Value* integer_op(Op op, DType dtype, std::span<llvm::Value* const> x);
  llvm::Value* operate(Op op, DType dtype, std::span<llvm::Value* const> x);
  llvm::Value* convert(llvm::Value* x, DType from, DType to);
  llvm::Value* fold_lanes(Op op, DType dtype, llvm::Value* x);
  llvm::Value* made_safe(const Expr& e);
  void report_if(llvm::Value* bad, const Expr& e, llvm::Value* value, llvm::Value* limit);

  // emit_dot.cc
  [[nodiscard]] bool has_instruction(int count) const;
  llvm::Value* add_dot(llvm::Value* sum, const Expr& dot);
  llvm::Value* expand_dot(const DotInstruction& instruction, llvm::Value* sum, llvm::Value* left,
                          llvm::Value* right);
  llvm::Value* pairs_of(const Expr& dot, int count);
  llvm::Value* add_pairs(llvm::Value* sum, llvm::Value* pairs);

  llvm::Type* stored_type(DType dtype, int lanes = 1) {
    return type(dtype == DType::Bool ? DType::U8 : dtype, lanes);
  }

  const Target& target_;
  std::map<BufferId, llvm::Value*> buffers_;
  llvm::Value* fault_ = nullptr;
  llvm::Value* first_site_ = nullptr;
};

}  // namespace braze
