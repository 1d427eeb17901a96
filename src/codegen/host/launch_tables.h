#pragma once

// A stretch of launches is a loop over a table of the launches and a table of their arguments.

#include <llvm/IR/Module.h>

#include <span>

#include "codegen/llvm/index_emitter.h"
#include "ir/loops/module.h"

namespace braze {

class LaunchTables {
 public:
  /// `b` is at the start of the function that takes `call`. `launchers` has one function for each
  /// routine.
  LaunchTables(llvm::IRBuilder<>& b, const Module& module, llvm::Value* call,
               std::span<llvm::Function* const> launchers);

  void emit(const host::Launches& stretch, IndexEmitter& indices);
  llvm::Value* pointer_to(const Address& address, IndexEmitter& indices);

 private:
  llvm::Value* field(size_t offset);
  void set_word(llvm::Value* position, llvm::Value* word);
  llvm::Value* start_of(Address::Space space);

  llvm::IRBuilder<>& b_;
  llvm::Module& out_;
  const Module& module_;
  llvm::Value* call_;
  llvm::Value* launchers_;
  /// The array that each launcher is passed, as kernel_words.h lays it out.
  llvm::Value* words_;
};

}  // namespace braze
