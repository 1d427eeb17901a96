#include "codegen/host/launcher.h"

#include "codegen/host/tables.h"

namespace braze {

using llvm::Value;

llvm::Function* launcher_of(llvm::Module& out, const Routine& routine) {
  return linked_function(out, routine.variants.back().name + ".launch", 2);
}

llvm::Function* launcher_of(llvm::Module& out, const Chain& chain) {
  return linked_function(out, fmt::format("chain{}.launch", chain.first), 2);
}

Launcher::Launcher(llvm::Module& out, const Routine& routine)
    : routine_(routine),
      b_(out.getContext()),
      function_(begin_body(b_, launcher_of(out, routine))),
      indices_(b_) {
  indices_.load_symbols(
      routine.sizes, word_address(b_, function_->getArg(1), b_.getInt64(first_size_word(routine))));
}

Value* Launcher::word(unsigned position) {
  return b_.CreateLoad(b_.getInt64Ty(),
                       b_.CreateConstGEP1_64(b_.getInt64Ty(), function_->getArg(1), position));
}

Value* Launcher::call_runtime(size_t offset, llvm::Type* result, std::vector<Value*> arguments) {
  return braze::call_runtime(b_, function_->getArg(0), offset, result, std::move(arguments));
}

void Launcher::finish_if(Value* condition, const Guard& sizes, const std::function<void()>& emit) {
  for (const Index& slack : sizes)
    condition = b_.CreateAnd(condition, b_.CreateIsNotNeg(indices_.index(slack)));
  auto* taken = llvm::BasicBlock::Create(b_.getContext(), "taken", function_);
  auto* next = llvm::BasicBlock::Create(b_.getContext(), "next", function_);
  b_.CreateCondBr(condition, taken, next);
  b_.SetInsertPoint(taken);
  indices_.in_scope(emit);
  b_.CreateRetVoid();
  b_.SetInsertPoint(next);
}

void Launcher::skip_needless_copy() {
  if (!routine_.copy_padding) return;
  finish_if(b_.CreateICmpEQ(word(kFirstParameter), word(kFirstParameter + 1)),
            simplify_guard({-*routine_.copy_padding}), [] {});
}

}  // namespace braze
