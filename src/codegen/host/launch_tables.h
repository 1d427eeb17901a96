#pragma once

// A stretch of launches is a table of the launches and a table of their arguments. One function
// loops over the tables of every stretch.

#include <llvm/IR/Module.h>

#include "codegen/host/call_emitter.h"

namespace braze {

class LaunchTables {
 public:
  LaunchTables(llvm::Module& out, const Module& module, const SymbolNumbers& numbers);

  /// A function of the `braze_call`, which makes the launches of `stretch` and waits for them.
  llvm::Function* emit(const host::Launches& stretch);

 private:
  llvm::Module& out_;
  const Module& module_;
  const SymbolNumbers& numbers_;
  llvm::Function* launch_rows_;
};

}  // namespace braze
