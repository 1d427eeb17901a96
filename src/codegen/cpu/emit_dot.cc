// Products of words. Each has a portable form in plain vector arithmetic, which serves any width.

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsX86.h>

#include <algorithm>
#include <bit>
#include <deque>

#include "codegen/cpu/value_emitter.h"
#include "target/dot_products.h"

namespace braze {
namespace {

using llvm::Value;
namespace intrinsic = llvm::Intrinsic;

/// An x86 instruction on 4, 8 and 16 lanes.
using Widths = std::array<intrinsic::ID, 3>;
constexpr Widths kPmaddwd = {intrinsic::x86_sse2_pmadd_wd, intrinsic::x86_avx2_pmadd_wd,
                             intrinsic::x86_avx512_pmaddw_d_512};
constexpr Widths kPmaddubsw = {intrinsic::x86_ssse3_pmadd_ub_sw_128,
                               intrinsic::x86_avx2_pmadd_ub_sw,
                               intrinsic::x86_avx512_pmaddubs_w_512};
constexpr Widths kVpdpbusd = {intrinsic::x86_avx512_vpdpbusd_128,
                              intrinsic::x86_avx512_vpdpbusd_256,
                              intrinsic::x86_avx512_vpdpbusd_512};
constexpr Widths kVdpbf16ps = {intrinsic::x86_avx512bf16_dpbf16ps_128,
                               intrinsic::x86_avx512bf16_dpbf16ps_256,
                               intrinsic::x86_avx512bf16_dpbf16ps_512};

/// This many results of pmaddubsw on nibbles add up within 16 bits: 8 * 2 * 15 * 128 < 2^15.
constexpr int kMostPairs = 8;

/// Calls the intrinsic, with each argument's bits as the type that it wants.
Value* call(llvm::IRBuilder<>& b, intrinsic::ID id, std::vector<Value*> arguments,
            llvm::ArrayRef<llvm::Type*> overloads = {}) {
  llvm::Function* function =
      intrinsic::getOrInsertDeclaration(b.GetInsertBlock()->getModule(), id, overloads);
  for (unsigned i = 0; i < arguments.size(); ++i)
    arguments[i] = b.CreateBitCast(arguments[i], function->getArg(i)->getType());
  return b.CreateCall(function, arguments);
}

/// Has `sum` computed by this point. LLVM would otherwise finish one sum of an unrolled tile before
/// it starts the next, and so spill every operand that they share.
void keep_in_order(llvm::IRBuilder<>& b, Value* sum) {
  b.CreateCall(
      intrinsic::getOrInsertDeclaration(b.GetInsertBlock()->getModule(), intrinsic::fake_use),
      {sum});
}

intrinsic::ID on(const Widths& widths, int lanes) {
  return widths.at(std::countr_zero(static_cast<unsigned>(lanes)) - 2);
}

}  // namespace

bool ValueEmitter::has_instruction(int count) const {
  return !target_.expands_dots && count >= 4 && count * 4 <= target_.vector_bytes;
}

Value* ValueEmitter::pairs_of(const Expr& dot, int count) {
  const int unsigned_side = instruction_of(dot).left == DType::U8 ? 0 : 1;
  return call(
      b_, on(kPmaddubsw, count),
      {splat(value(dot[unsigned_side]), count), splat(value(dot[1 - unsigned_side]), count)});
}

Value* ValueEmitter::add_pairs(Value* sum, Value* pairs) {
  Value* ones = llvm::ConstantInt::get(pairs->getType(), 1);
  return b_.CreateAdd(sum, call(b_, on(kPmaddwd, lanes(sum)), {pairs, ones}));
}

int ValueEmitter::store_dots(std::span<const Stmt> stores) {
  /// An element of the tile, with the 16-bit sums that have yet to be widened and added to it.
  struct Sum {
    Place place;
    Value* pairs = nullptr;
    int pair_count = 0;
  };
  const auto is_at = [](const Store& store, const Place& place) {
    return store.buffer == place.buffer && store.offset == place.offset &&
           store.guard == place.guard;
  };
  const auto flush = [&](Sum& sum) {
    if (sum.pairs != nullptr) write(sum.place, add_pairs(load(sum.place), sum.pairs));
    sum.pairs = nullptr;
    sum.pair_count = 0;
  };
  std::deque<Sum> sums;
  for (const Stmt& stmt : stores) {
    const auto& store = std::get<Store>(stmt);
    const auto known =
        std::ranges::find_if(sums, [&](auto& sum) { return is_at(store, sum.place); });
    const bool is_new = known == sums.end();
    Sum& sum = is_new ? sums.emplace_back(Place{store.buffer, store.value->dtype, store.offset,
                                                store.guard, lanes_of(store.offset)})
                      : *known;
    if (instruction_of(store.value).range != RightRange::Nibble ||
        !has_instruction(sum.place.lanes)) {
      Value* total = add_dot(load(sum.place), store.value);
      if (!is_new) keep_in_order(b_, total);
      write(sum.place, total);
      continue;
    }
    if (sum.pair_count == kMostPairs) flush(sum);
    Value* pairs = pairs_of(store.value, sum.place.lanes);
    sum.pairs = sum.pair_count++ == 0 ? pairs : b_.CreateAdd(sum.pairs, pairs);
    keep_in_order(b_, sum.pairs);
  }
  std::ranges::for_each(sums, flush);
  return static_cast<int>(sums.size());
}

Value* ValueEmitter::add_dot(Value* sum, const Expr& dot) {
  const DotInstruction& instruction = instruction_of(dot);
  const int count = lanes(sum);
  Value* left = splat(value(dot[0]), count);
  Value* right = splat(value(dot[1]), count);
  const auto elements = [&](Value* words, DType dtype) {
    return b_.CreateBitCast(words, type(dtype, count * instruction.group));
  };
  if (!has_instruction(count))
    return expand_dot(instruction, sum, elements(left, instruction.left),
                      elements(right, instruction.right));
  if (instruction.range != RightRange::Any) return add_pairs(sum, pairs_of(dot, count));
  if (instruction.left == DType::BF16) return call(b_, on(kVdpbf16ps, count), {sum, left, right});
  if (instruction.left == DType::I16) {
    Value* wide = b_.CreateSExt(elements(right, DType::I8), type(DType::I16, 2 * count));
    return b_.CreateAdd(sum, call(b_, on(kPmaddwd, count), {left, wide}));
  }
  if (instruction.left == instruction.right) {
    return call(b_, intrinsic::aarch64_neon_sdot, {sum, left, right},
                {sum->getType(), type(DType::I8, 4 * count)});
  }
  // The unsigned operand comes first.
  if (instruction.left == DType::I8) std::swap(left, right);
  return call(b_, on(kVpdpbusd, count), {sum, left, right});
}

Value* ValueEmitter::expand_dot(const DotInstruction& instruction, Value* sum, Value* left,
                                Value* right) {
  const int count = lanes(sum);
  const auto part = [&](Value* elements, DType dtype, int i) {
    Value* x = count == 1 ? b_.CreateExtractElement(elements, i)
                          : b_.CreateShuffleVector(
                                elements, llvm::createStrideMask(i, instruction.group, count));
    x = b_.CreateIntCast(x, type(DType::I32, count), is_signed(dtype));
    return dtype == DType::BF16 ? b_.CreateBitCast(b_.CreateShl(x, 16), sum->getType()) : x;
  };
  for (int i = 0; i < instruction.group; ++i) {
    const std::array factors = {part(left, instruction.left, i), part(right, instruction.right, i)};
    sum = operate(Op::Add, instruction.sum,
                  std::array{sum, operate(Op::Mul, instruction.sum, factors)});
  }
  return sum;
}

}  // namespace braze
