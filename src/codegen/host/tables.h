#pragma once

// The host's code loops over tables, so that it does not grow with a model's launches or outputs.

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include <functional>
#include <map>
#include <vector>

#include "ir/digest.h"

namespace braze {

/// Creates a function whose parameters are `pointers` pointers, and moves `b` to its entry block.
inline llvm::Function* begin_host_function(llvm::IRBuilder<>& b, llvm::Module& out,
                                           const llvm::Twine& name, llvm::Type* result,
                                           size_t pointers) {
  const std::vector<llvm::Type*> parameters(pointers, b.getPtrTy());
  auto* function = llvm::Function::Create(llvm::FunctionType::get(result, parameters, false),
                                          llvm::GlobalValue::InternalLinkage, name, out);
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
  llvm::Value* store() {
    llvm::BasicBlock& first = b_.GetInsertBlock()->getParent()->getEntryBlock();
    llvm::Value* array = llvm::IRBuilder<>(&first, first.begin())
                             .CreateAlloca(b_.getInt64Ty(), b_.getInt64(words_.size()));
    for (size_t i = 0; i < words_.size(); ++i)
      b_.CreateStore(words_[i], word_address(b_, array, b_.getInt64(i)));
    return array;
  }

 private:
  llvm::IRBuilder<>& b_;
  std::map<Digest, int64_t> numbers_;
  std::vector<llvm::Value*> words_;
};

}  // namespace braze
