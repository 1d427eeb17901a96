#include "codegen/cpu/mask_workarounds.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <vector>

namespace braze {
namespace {

using llvm::Value;

constexpr unsigned kRegisterBits = 256;

Value* lanes(llvm::IRBuilder<>& b, Value* vector, unsigned first, unsigned count,
             unsigned padding = 0) {
  return b.CreateShuffleVector(vector, llvm::createSequentialMask(first, count, padding));
}

/// `count` lanes of `mask` from `first`, widened to `bits` each and passed through empty assembly,
/// so that LLVM cannot see their values. The assembly goes next to the mask's definition, which may
/// be outside a loop.
Value* hidden_register(llvm::Instruction& mask, unsigned bits, unsigned first, unsigned count) {
  llvm::IRBuilder<> b(mask.getContext());
  b.SetInsertPoint(mask.getInsertionPointAfterDef().value_or(mask.getIterator()));
  const unsigned width = kRegisterBits / bits;
  llvm::Type* type = llvm::FixedVectorType::get(b.getIntNTy(bits), width);
  auto* identity =
      llvm::InlineAsm::get(llvm::FunctionType::get(type, {type}, false), "", "=x,0", false);
  return b.CreateCall(identity, b.CreateSExt(lanes(b, &mask, first, count, width - count), type));
}

/// Hides the mask of `load` from LLVM. With AVX2, the back end may load a whole register without a
/// mask once it finds that all of that register's lanes are off.
void hide_mask(llvm::IntrinsicInst& load) {
  constexpr unsigned kPointer = 0, kMask = 1, kOtherwise = 2;
  auto* mask = llvm::dyn_cast<llvm::Instruction>(load.getArgOperand(kMask));
  const auto* type = llvm::cast<llvm::FixedVectorType>(load.getType());
  const unsigned bits = type->getScalarSizeInBits();
  // Narrower elements are loaded one by one.
  if (mask == nullptr || bits < 32) return;
  llvm::IRBuilder<> b(&load);
  llvm::Type* element = type->getElementType();
  std::vector<Value*> parts;
  for (unsigned first = 0; first < type->getNumElements(); first += kRegisterBits / bits) {
    const unsigned count = std::min(kRegisterBits / bits, type->getNumElements() - first);
    parts.push_back(b.CreateMaskedLoad(
        llvm::FixedVectorType::get(element, count),
        b.CreateConstGEP1_64(element, load.getArgOperand(kPointer), first), llvm::Align(bits / 8),
        b.CreateIsNeg(lanes(b, hidden_register(*mask, bits, first, count), 0, count)),
        lanes(b, load.getArgOperand(kOtherwise), first, count)));
  }
  load.replaceAllUsesWith(parts.size() == 1 ? parts[0] : llvm::concatenateVectors(b, parts));
  load.eraseFromParent();
}

/// Turns a masked store of one lane into a scalar store. With AVX-512, LLVM's truncating store of
/// one lane writes the element at its original width (llvm-project issue 179489).
void unmask_if_single(llvm::IntrinsicInst& store) {
  constexpr unsigned kValue = 0, kPointer = 1, kMask = 2;
  if (!llvm::isa<llvm::Constant>(store.getArgOperand(kMask))) return;
  const llvm::APInt on = llvm::possiblyDemandedEltsInMask(store.getArgOperand(kMask));
  if (!on.isPowerOf2()) return;
  llvm::IRBuilder<> b(&store);
  Value* element = b.CreateExtractElement(store.getArgOperand(kValue), on.logBase2());
  llvm::Type* type = element->getType();
  b.CreateAlignedStore(element,
                       b.CreateConstGEP1_64(type, store.getArgOperand(kPointer), on.logBase2()),
                       llvm::Align(type->getScalarSizeInBits() / 8));
  store.eraseFromParent();
}

std::vector<llvm::IntrinsicInst*> calls_of(llvm::Intrinsic::ID intrinsic, llvm::Module& module) {
  std::vector<llvm::IntrinsicInst*> calls;
  for (llvm::Function& function : module) {
    for (llvm::Instruction& instruction : llvm::instructions(function)) {
      auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
      if (call && call->getIntrinsicID() == intrinsic) calls.push_back(call);
    }
  }
  return calls;
}

}  // namespace

void avoid_mask_miscompiles(llvm::Module& module, const Target& target) {
  const llvm::StringRef features = target.features;
  if (features.contains("avx512")) {
    for (auto* store : calls_of(llvm::Intrinsic::masked_store, module)) unmask_if_single(*store);
  } else if (features.contains("avx2")) {
    for (auto* load : calls_of(llvm::Intrinsic::masked_load, module)) hide_mask(*load);
  }
}

}  // namespace braze
