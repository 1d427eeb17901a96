#include "codegen/host/call_emitter.h"

#include <cstddef>

#include "codegen/host/tables.h"
#include "runtime/descriptor.h"

namespace braze {

using llvm::Value;

SymbolNumbers number_symbols(const Module& module) {
  SymbolNumbers numbers;
  for (const Index& symbol : module.symbols) numbers.emplace(name_of(symbol), numbers.size());
  return numbers;
}

CallEmitter::CallEmitter(llvm::IRBuilder<>& b, Value* call, const SymbolNumbers& numbers)
    : IndexEmitter(b), call_(call), numbers_(numbers) {
  load_on_demand([this](const std::string& name) {
    return b_.CreateLoad(b_.getInt64Ty(), symbol_address(name));
  });
}

Value* CallEmitter::symbol_address(const std::string& name) {
  if (name == name_of(thread_count()))
    return field_address(b_, call_, offsetof(braze_call, threads));
  Value* symbols = remember(Digest().add("symbols"),
                            [&] { return load_field(b_, call_, offsetof(braze_call, symbols)); });
  return word_address(b_, symbols, b_.getInt64(numbers_.at(name)));
}

Value* CallEmitter::pointer_to(const Address& address, Value* scratch) {
  if (address.space == Address::Space::Table) {
    Value* table = load_field(b_, call_, offsetof(braze_call, tensors));
    Value* entry = b_.CreateLoad(b_.getPtrTy(), word_address(b_, table, index(address.place)));
    return b_.CreatePtrAdd(entry, index(address.offset));
  }
  const size_t field = address.space == Address::Space::Arena ? offsetof(braze_call, arena)
                                                              : offsetof(braze_call, weights);
  Value* start = address.space == Address::Space::Scratch ? scratch : load_field(b_, call_, field);
  return b_.CreatePtrAdd(start, index(address.place + address.offset));
}

void emit_failure(llvm::IRBuilder<>& b, Value* call, const std::string& message) {
  call_runtime(b, call, offsetof(braze_call, fail), b.getVoidTy(),
               {b.CreateGlobalString(c_string(message))});
  b.CreateRetVoid();
}

llvm::BasicBlock* overflow_block(llvm::IRBuilder<>& b, Value* call) {
  auto* block =
      llvm::BasicBlock::Create(b.getContext(), "overflow", b.GetInsertBlock()->getParent());
  llvm::IRBuilder<> failing(block);
  emit_failure(failing, call, "the model's sizes overflow");
  return block;
}

}  // namespace braze
