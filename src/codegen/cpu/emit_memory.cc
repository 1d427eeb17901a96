#include <llvm/Analysis/VectorUtils.h>

#include <algorithm>
#include <array>

#include "codegen/cpu/value_emitter.h"

namespace braze {
namespace {

using llvm::Value;

/// The block of zeros that a load is pointed at when its guard fails. It is as long as any vector.
Value* zeros(llvm::IRBuilder<>& b) {
  llvm::Module& module = *b.GetInsertBlock()->getModule();
  llvm::Type* type = llvm::ArrayType::get(b.getInt64Ty(), 64);
  return module.getOrInsertGlobal("zeros", type, [&] {
    return new llvm::GlobalVariable(module, type, true, llvm::GlobalValue::PrivateLinkage,
                                    llvm::Constant::getNullValue(type), "zeros");
  });
}

/// The n for which `guard` holds in exactly the first n of `lanes` lanes, or 0 if there is none.
int leading_lanes(const Guard& guard, int lanes) {
  if (guard.size() != 1 || lanes == 1) return 0;
  const int64_t count = (guard[0] + lane(lanes) + 1).constant().value_or(0);
  return static_cast<int>(std::clamp<int64_t>(count, 0, lanes));
}

}  // namespace

Value* ValueEmitter::address(const Place& place, const Index& offset) {
  llvm::Type* element = stored_type(place.dtype);
  const int64_t constant = Polynomial::offset(offset);
  Value* base = buffers_.at(place.buffer);
  // The rows of a tile then each have a pointer that the innermost loop does not change.
  const Index inner = innermost_part(offset - constant);
  for (const Index& part : {offset - constant - inner, inner}) {
    if (part != 0) base = b_.CreateGEP(element, base, index(part));
  }
  return b_.CreateGEP(element, base, b_.getInt64(constant));
}

Value* ValueEmitter::load(const Place& place) {
  Value* stored = load_stored(place);
  return place.dtype == DType::Bool ? b_.CreateIsNotNull(stored) : stored;
}

Value* ValueEmitter::load_stored(const Place& place) {
  Value* mask = condition(place.guard);
  const auto stride = lane_stride(place.offset, place.lanes);
  if (!stride) return load_apart(place, mask);
  if (stride->constant() || interval_of(*stride).max > 1) return load_strided(place, *stride, mask);

  // A run-time broadcast: the stride is the same throughout a run, so the branch is predicted.
  llvm::BasicBlock* done = new_block("loaded");
  llvm::BasicBlock* other = new_block("strided");
  llvm::SwitchInst* choice = b_.CreateSwitch(index(*stride), other);
  llvm::PHINode* result = llvm::PHINode::Create(stored_type(place.dtype, place.lanes), 3, "", done);
  const auto add_case = [&](llvm::BasicBlock* block, const Index& known) {
    b_.SetInsertPoint(block);
    in_scope(
        [&] { result->addIncoming(splat(load_strided(place, known, mask), place.lanes), block); });
    b_.CreateBr(done);
  };
  for (const int known : {1, 0}) {
    llvm::BasicBlock* block = new_block("stride");
    choice->addCase(b_.getInt64(known), block);
    add_case(block, known);
  }
  add_case(other, *stride);
  b_.SetInsertPoint(done);
  return result;
}

Value* ValueEmitter::load_strided(const Place& place, const Index& stride, Value* mask) {
  const Index first = substitute(place.offset, {{name_of(lane(2)), 0}});
  const bool lanes_differ = mask && lanes(mask) > 1;
  if (stride == 1) return load_adjacent(place, first, place.lanes, mask);
  if (stride == 0 && !lanes_differ) return splat(load_adjacent(place, first, 1, mask), place.lanes);
  if (stride == 0) {
    Value* element = splat(load_adjacent(place, first, 1, b_.CreateOrReduce(mask)), place.lanes);
    return b_.CreateSelect(mask, element, llvm::Constant::getNullValue(element->getType()));
  }
  return load_apart(place, mask);
}

Value* ValueEmitter::load_adjacent(const Place& place, const Index& first, int count, Value* mask) {
  llvm::Type* result = stored_type(place.dtype, count);
  const llvm::Align alignment(size_of(place.dtype));
  Value* pointer = address(place, first);
  if (mask && lanes(mask) > 1) {
    // A row of padding may lie on no page. Its load does not fault, but takes hundreds of cycles.
    Guard in_all_lanes = place.guard;
    std::erase_if(in_all_lanes, [](const Index& slack) { return lanes_of(slack) > 1; });
    if (Value* is_present = condition(in_all_lanes); is_present && lanes(is_present) == 1)
      pointer = b_.CreateSelect(is_present, pointer, zeros(b_));
    return b_.CreateMaskedLoad(result, pointer, alignment, mask,
                               llvm::Constant::getNullValue(result));
  }
  return b_.CreateAlignedLoad(result, mask ? b_.CreateSelect(mask, pointer, zeros(b_)) : pointer,
                              alignment);
}

Value* ValueEmitter::load_apart(const Place& place, Value* mask) {
  if (place.lanes == 1) return load_adjacent(place, place.offset, 1, mask);
  llvm::Type* result = stored_type(place.dtype, place.lanes);
  if (mask || !lane_stride(place.offset, place.lanes)) {
    return b_.CreateMaskedGather(
        result, splat(address(place, place.offset), place.lanes), llvm::Align(size_of(place.dtype)),
        mask ? splat(mask, place.lanes) : nullptr, llvm::Constant::getNullValue(result));
  }
  Value* vector = llvm::PoisonValue::get(result);
  for (int i = 0; i < place.lanes; ++i) {
    const Index offset = substitute(place.offset, {{name_of(lane(2)), i}});
    vector = b_.CreateInsertElement(vector, load_adjacent(place, offset, 1, nullptr), i);
  }
  return vector;
}

void ValueEmitter::store(const Store& store) {
  if (const Expr& e = store.value; e->kind == ExprKind::Update) {
    with_gathered(e, [&] {
      this->store({store.buffer, store.offset + e->indices[0], e[0],
                   e->op == kReplace ? std::nullopt : std::optional(e->op), store.guard});
      return nullptr;
    });
    return;
  }
  const DType dtype = store.value->dtype;
  const Place place{store.buffer, dtype, store.offset, store.guard, lanes_of(store.offset)};
  const auto operand = [&](const Expr& e) { return splat(value(e), place.lanes); };
  if (!store.combiner) return write(place, operand(store.value));
  if (store.combiner == Op::Add && is_unrounded_product(store.value)) {
    const std::array operands = {operand(store.value[0]), operand(store.value[1]), load(place)};
    return write(place, float_op(Op::Fma, operands));
  }
  const std::array operands = {operand(store.value), load(place)};
  write(place, operate(*store.combiner, dtype, operands));
}

void ValueEmitter::prefetch(const Prefetch& hint, DType dtype) {
  constexpr int kRead = 0;
  constexpr int kSecondCache = 2;
  constexpr int kData = 1;
  b_.CreateIntrinsic(llvm::Intrinsic::prefetch, {b_.getPtrTy()},
                     {address({hint.buffer, dtype, hint.offset, {}, 1}, hint.offset),
                      b_.getInt32(kRead), b_.getInt32(kSecondCache), b_.getInt32(kData)});
}

void ValueEmitter::write(const Place& place, Value* value) {
  if (place.dtype == DType::Bool)
    value = b_.CreateZExt(value, stored_type(place.dtype, place.lanes));
  const llvm::Align alignment(size_of(place.dtype));
  Value* mask = condition(place.guard);
  const auto at_lane = [&](int i) {
    return address(place, substitute(place.offset, {{name_of(lane(2)), i}}));
  };
  const bool adjacent = place.lanes == 1 || lane_stride(place.offset, place.lanes) == Index(1);
  if (const int live = adjacent ? leading_lanes(place.guard, place.lanes) : 0; live > 0) {
    b_.CreateAlignedStore(b_.CreateShuffleVector(value, llvm::createSequentialMask(0, live, 0)),
                          at_lane(0), alignment);
  } else if (mask && adjacent) {
    b_.CreateMaskedStore(value, at_lane(0), alignment, splat(mask, place.lanes));
  } else if (mask || (!adjacent && !lane_stride(place.offset, place.lanes))) {
    b_.CreateMaskedScatter(value, address(place, place.offset), alignment,
                           mask ? splat(mask, place.lanes) : nullptr);
  } else if (adjacent) {
    b_.CreateAlignedStore(value, at_lane(0), alignment);
  } else {
    for (int i = 0; i < place.lanes; ++i)
      b_.CreateAlignedStore(b_.CreateExtractElement(value, i), at_lane(i), alignment);
  }
}

}  // namespace braze
