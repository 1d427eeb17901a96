#pragma once

// What every host function that has a `braze_call` does with it: read sizes, and find tensors.

#include <map>
#include <string>

#include "codegen/llvm/index_emitter.h"
#include "ir/loops/module.h"

namespace braze {

/// The position of each of a module's symbols, by name.
using SymbolNumbers = std::map<std::string, int64_t>;
SymbolNumbers number_symbols(const Module& module);

/// Loads the model's symbols and the thread count from the call, when they are first needed.
class CallEmitter : public IndexEmitter {
 public:
  /// Borrows `numbers`.
  CallEmitter(llvm::IRBuilder<>& b, llvm::Value* call, const SymbolNumbers& numbers);
  CallEmitter(const CallEmitter&) = delete;
  CallEmitter& operator=(const CallEmitter&) = delete;

  llvm::Value* symbol_address(const std::string& name);
  /// `scratch` is needed only for an address in that space.
  llvm::Value* pointer_to(const Address& address, llvm::Value* scratch = nullptr);

 private:
  llvm::Value* call_;
  const SymbolNumbers& numbers_;
};

/// Ends the run with `message`. The function then has to return.
void emit_failure(llvm::IRBuilder<>& b, llvm::Value* call, const std::string& message);
/// A new block of the current function, which reports that sizes overflow and then returns.
llvm::BasicBlock* overflow_block(llvm::IRBuilder<>& b, llvm::Value* call);

}  // namespace braze
