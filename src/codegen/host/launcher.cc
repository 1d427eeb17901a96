#include "codegen/host/launcher.h"

#include "codegen/host/tables.h"

namespace braze {

using llvm::Value;

Launcher::Launcher(llvm::Module& out, const std::string& name, std::span<const Index> symbols)
    : b_(out.getContext()),
      function_(begin_host_function(b_, out, name + ".launch", b_.getVoidTy(), 2)),
      indices_(b_) {
  indices_.load_symbols(symbols, b_.CreateIntToPtr(word(kSymbolsArgument), b_.getPtrTy()));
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

void Launcher::skip_needless_copy(const Routine& routine) {
  if (!routine.copy_padding) return;
  finish_if(b_.CreateICmpEQ(word(kFirstParameter), word(kFirstParameter + 1)),
            simplify_guard({-*routine.copy_padding}), [] {});
}

llvm::Function* Launcher::finish() {
  b_.CreateRetVoid();
  return function_;
}

}  // namespace braze
