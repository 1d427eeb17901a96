#pragma once

// The host's code loops over tables, so that it does not grow with a model's launches or outputs.

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "ir/digest.h"

namespace braze {

/// A function that only its own unit calls.
inline llvm::Function* local_function(llvm::Module& out, const llvm::Twine& name,
                                      llvm::Type* result, llvm::ArrayRef<llvm::Type*> parameters) {
  return llvm::Function::Create(llvm::FunctionType::get(result, parameters, false),
                                llvm::GlobalValue::InternalLinkage, name, out);
}

/// A function of `pointers` pointers that one unit defines, and the others find by its name.
inline llvm::Function* linked_function(llvm::Module& out, const std::string& name,
                                       size_t pointers) {
  llvm::IRBuilder<> b(out.getContext());
  const std::vector<llvm::Type*> parameters(pointers, b.getPtrTy());
  auto* function = llvm::cast<llvm::Function>(
      out.getOrInsertFunction(name, llvm::FunctionType::get(b.getVoidTy(), parameters, false))
          .getCallee());
  function->setVisibility(llvm::GlobalValue::HiddenVisibility);
  return function;
}

/// Moves `b` to the entry block of `function`, which has no body yet.
inline llvm::Function* begin_body(llvm::IRBuilder<>& b, llvm::Function* function) {
  b.SetInsertPoint(llvm::BasicBlock::Create(b.getContext(), "entry", function));
  return function;
}

inline llvm::GlobalVariable* private_constant(llvm::Module& out, llvm::Constant* contents) {
  return new llvm::GlobalVariable(out, contents->getType(), true, llvm::GlobalValue::PrivateLinkage,
                                  contents);
}

inline llvm::Value* word_table(llvm::Module& out, const std::vector<int64_t>& words) {
  return private_constant(out, llvm::ConstantDataArray::get(out.getContext(), words));
}

inline llvm::Value* word_address(llvm::IRBuilder<>& b, llvm::Value* words, llvm::Value* i) {
  return b.CreateGEP(b.getInt64Ty(), words, i);
}

inline llvm::Value* load_word(llvm::IRBuilder<>& b, llvm::Value* words, llvm::Value* i) {
  return b.CreateLoad(b.getInt64Ty(), word_address(b, words, i));
}

/// Stores `words` in an array on the stack, and returns its address.
inline llvm::Value* store_words(llvm::IRBuilder<>& b, const std::vector<llvm::Value*>& words) {
  llvm::BasicBlock& first = b.GetInsertBlock()->getParent()->getEntryBlock();
  llvm::Value* array = llvm::IRBuilder<>(&first, first.begin())
                           .CreateAlloca(b.getInt64Ty(), b.getInt64(words.size()));
  for (size_t i = 0; i < words.size(); ++i)
    b.CreateStore(words[i], word_address(b, array, b.getInt64(i)));
  return array;
}

inline llvm::Value* field_address(llvm::IRBuilder<>& b, llvm::Value* call, size_t offset) {
  return b.CreatePtrAdd(call, b.getInt64(offset));
}

/// Loads the pointer at `offset` in the `braze_call`.
inline llvm::Value* load_field(llvm::IRBuilder<>& b, llvm::Value* call, size_t offset) {
  return b.CreateLoad(b.getPtrTy(), field_address(b, call, offset));
}

/// Calls the function at `offset` in the `braze_call`, passing the `braze_call` first.
inline llvm::Value* call_runtime(llvm::IRBuilder<>& b, llvm::Value* call, size_t offset,
                                 llvm::Type* result, std::vector<llvm::Value*> arguments) {
  arguments.insert(arguments.begin(), call);
  std::vector<llvm::Type*> types(arguments.size());
  std::ranges::transform(arguments, types.begin(), &llvm::Value::getType);
  return b.CreateCall(llvm::FunctionType::get(result, types, false), load_field(b, call, offset),
                      arguments);
}

/// `text` with each NUL spelt out, since a C string would end there.
inline std::string c_string(std::string text) {
  for (size_t at = text.find('\0'); at != std::string::npos; at = text.find('\0', at))
    text.replace(at, 1, "\\0");
  return text;
}

/// Numbered words that are computed at run time. A constant table refers to one by its number.
class Slots {
 public:
  explicit Slots(llvm::IRBuilder<>& b) : b_(b) {}

  /// The number of the slot for `key`. Calls `emit` for the slot's value only if `key` is new.
  int64_t add(const Digest& key, const std::function<llvm::Value*()>& emit) {
    const auto [entry, is_new] = numbers_.emplace(key, words_.size());
    if (is_new) words_.push_back(emit());
    return entry->second;
  }

  /// Stores the slots in an array on the stack, and returns its address.
  llvm::Value* store() { return store_words(b_, words_); }

 private:
  llvm::IRBuilder<>& b_;
  std::map<Digest, int64_t> numbers_;
  std::vector<llvm::Value*> words_;
};

}  // namespace braze
