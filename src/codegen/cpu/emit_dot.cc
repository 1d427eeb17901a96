// Products of words. Each has a portable form in plain vector arithmetic, which serves any width.

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsX86.h>

#include <algorithm>
#include <bit>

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

intrinsic::ID on(const Widths& widths, int lanes) {
  return widths.at(std::countr_zero(static_cast<unsigned>(lanes)) - 2);
}

}  // namespace

bool ValueEmitter::has_instruction(int count) const {
  return !target_.expands_dots && count >= 4 && count * 4 <= target_.vector_bytes;
}

bool ValueEmitter::adds_pairs(const Store& store) const {
  return store.combiner == Op::Add && store.value.is(Op::Dot) &&
         instruction_of(store.value).range == RightRange::Nibble &&
         has_instruction(lanes_of(store.offset));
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

void ValueEmitter::store_pairs(std::span<const Stmt> stores) {
  struct Pending {
    const Store* store;
    Value* pairs;
    int count;
  };
  const auto flush = [&](const Pending& pending) {
    const Store& store = *pending.store;
    const Place place{store.buffer, DType::I32, store.offset, store.guard, lanes_of(store.offset)};
    write(place, add_pairs(load(place), pending.pairs));
  };
  std::vector<Pending> all;
  for (const Stmt& stmt : stores) {
    const auto& store = std::get<Store>(stmt);
    Value* pairs = pairs_of(store.value, lanes_of(store.offset));
    const auto pending = std::ranges::find_if(all, [&](const Pending& other) {
      return other.count < kMostPairs && other.store->buffer == store.buffer &&
             other.store->offset == store.offset && other.store->guard == store.guard;
    });
    if (pending == all.end()) {
      all.push_back({&store, pairs, 1});
    } else {
      *pending = {&store, b_.CreateAdd(pending->pairs, pairs), pending->count + 1};
    }
  }
  std::ranges::for_each(all, flush);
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
