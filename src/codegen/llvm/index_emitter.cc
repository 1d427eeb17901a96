#include "codegen/llvm/index_emitter.h"

#include <algorithm>

namespace braze {

using llvm::Value;

void IndexEmitter::load_symbols(std::span<const Definition> symbols, Value* values) {
  for (size_t i = 0; i < symbols.size(); ++i) {
    bind(symbols[i].symbol,
         b_.CreateLoad(b_.getInt64Ty(), b_.CreateConstGEP1_64(b_.getInt64Ty(), values, i)));
  }
}

void IndexEmitter::in_scope(const std::function<void()>& emit) {
  const size_t outer = known_order_.size();
  emit();
  for (; known_order_.size() > outer; known_order_.pop_back()) known_.erase(known_order_.back());
}

void IndexEmitter::emit_loop(const std::string& name, Value* begin, Value* end,
                             const std::function<void(Value*)>& emit_body) {
  llvm::BasicBlock* before = b_.GetInsertBlock();
  llvm::BasicBlock* body = new_block(name);
  llvm::BasicBlock* after = new_block(name + ".end");
  b_.CreateCondBr(b_.CreateICmpSLT(begin, end), body, after);
  b_.SetInsertPoint(body);
  llvm::PHINode* counter = b_.CreatePHI(b_.getInt64Ty(), 2, name);
  counter->addIncoming(begin, before);
  in_scope([&] { emit_body(counter); });
  Value* next = b_.CreateNSWAdd(counter, b_.getInt64(1));
  counter->addIncoming(next, b_.GetInsertBlock());
  b_.CreateCondBr(b_.CreateICmpNE(next, end), body, after);
  after->moveAfter(b_.GetInsertBlock());
  b_.SetInsertPoint(after);
}

Value* IndexEmitter::remember(const Digest& key, const std::function<Value*()>& emit) {
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  Value* result = emit();
  known_order_.push_back(key);
  return known_[key] = result;
}

Value* IndexEmitter::index(const Index& e) {
  const int64_t offset = Polynomial::offset(e);
  if (e.constant()) return b_.getInt64(offset);
  // Unrolled copies differ only in the constant, and so share the rest.
  if (offset != 0)
    return index_arithmetic(llvm::Instruction::Add, index(e - offset), b_.getInt64(offset));
  return remember(Polynomial::digest(e).add(gathered_),
                  [&] { return mentions_variables(e) ? sum_by_loops(e) : sum_of_terms(e); });
}

Value* IndexEmitter::greatest(std::span<const Index> list) {
  Value* most = b_.getInt64(0);
  for (const Index& e : list)
    most = b_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, most, index(e));
  return most;
}

size_t IndexEmitter::last_bound(const Index& e) const {
  size_t last = 0;
  for_each_atom(e, [&](const AtomRef& atom) {
    if (atom->kind != AtomKind::Variable) return;
    const auto leaf = leaves_.find(atom->name);
    last = std::max(last, leaf == leaves_.end() ? SIZE_MAX : leaf->second.order);
  });
  return last;
}

Index IndexEmitter::innermost_part(const Index& e) const {
  const size_t innermost = last_bound(e);
  Index part = 0;
  for (const auto& [factor, size] : by_variables(e)) {
    if (last_bound(factor) == innermost) part = part + factor * size;
  }
  return part;
}

Value* IndexEmitter::sum_by_loops(const Index& e) {
  std::vector<Summand> parts = by_variables(e);
  std::ranges::sort(parts, {}, [&](const Summand& part) {
    return std::pair(last_bound(part.factor), Polynomial::digest(part.factor));
  });
  Value* sum = nullptr;
  for (const auto& [factor, size] : parts) {
    Value* part = factor == 1 ? index(size) : sum_of_terms(factor);
    if (factor != 1 && size != 1)
      part = index_arithmetic(llvm::Instruction::Mul, part, index(size));
    sum = sum ? index_arithmetic(llvm::Instruction::Add, sum, part) : part;
  }
  return sum;
}

Value* IndexEmitter::sum_of_terms(const Index& e) {
  Value* sum = nullptr;
  for (const Term& term : Polynomial::terms(e)) {
    Value* product = b_.getInt64(term.coefficient);
    for (const AtomRef& factor : term.factors) {
      Value* next = remember(Digest(factor->digest).add(gathered_), [&] { return atom(*factor); });
      product = product == b_.getInt64(1) ? next
                                          : index_arithmetic(llvm::Instruction::Mul, next, product);
    }
    sum = sum ? index_arithmetic(llvm::Instruction::Add, sum, product) : product;
  }
  return sum;
}

Value* IndexEmitter::index_arithmetic(llvm::Instruction::BinaryOps op, Value* a, Value* b) {
  if (!on_overflow_) return b_.CreateBinOp(op, splat(a, lanes(b)), splat(b, lanes(a)));
  Value* pair =
      b_.CreateBinaryIntrinsic(op == llvm::Instruction::Add ? llvm::Intrinsic::sadd_with_overflow
                                                            : llvm::Intrinsic::smul_with_overflow,
                               a, b);
  // Gathering the flags in one long block would take LLVM quadratic time to schedule.
  llvm::BasicBlock* fits = new_block("fits");
  b_.CreateCondBr(b_.CreateExtractValue(pair, 1), on_overflow_, fits);
  b_.SetInsertPoint(fits);
  return b_.CreateExtractValue(pair, 0);
}

Value* IndexEmitter::atom(const Atom& atom) {
  if (atom.kind == AtomKind::Div || atom.kind == AtomKind::Mod) return divide(atom);
  if (atom.kind == AtomKind::Variable && atom.name == name_of(lane(2))) {
    return b_.CreateStepVector(type(DType::I64, static_cast<int>(atom.interval.max + 1)));
  }
  if (atom.kind == AtomKind::Symbol || atom.kind == AtomKind::Variable)
    return load_ && !leaves_.contains(atom.name) ? load_(atom.name) : leaves_.at(atom.name).value;
  return fold(atom.kind, atom.args);
}

// Many arguments are cut where their digests say. Atoms that differ in one argument then share most
// of their code, as the growing sizes in a long sum do.
Value* IndexEmitter::fold(AtomKind kind, std::span<const Index> args) {
  if (args.size() == 1) return index(args[0]);
  Digest key = Digest(gathered_).add(static_cast<int64_t>(kind));
  for (const Index& arg : args) key.add(Polynomial::digest(arg));
  return remember(key, [&] {
    constexpr size_t kFewArgs = 4;
    const auto priority = [](const Index& arg) { return Polynomial::digest(arg).high; };
    const size_t cut = args.size() <= kFewArgs
                           ? args.size() - 1
                           : std::ranges::max_element(args.subspan(1), {}, priority) - args.begin();
    Value* first = fold(kind, args.first(cut));
    Value* rest = splat(fold(kind, args.subspan(cut)), lanes(first));
    first = splat(first, lanes(rest));
    if (kind == AtomKind::Broadcast)
      return b_.CreateSelect(b_.CreateICmpEQ(first, b_.getInt64(1)), rest, first);
    return b_.CreateBinaryIntrinsic(
        kind == AtomKind::Min ? llvm::Intrinsic::smin : llvm::Intrinsic::smax, first, rest);
  });
}

Value* IndexEmitter::divide(const Atom& atom) {
  Value* x = index(atom.args[0]);
  // A divisor is 0 only when there is nothing to compute, but the division must not trap.
  Value* d = index(atom.args[1]);
  if (!prove_at_most(1, atom.args[1])) {
    d = b_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, d, llvm::ConstantInt::get(d->getType(), 1));
  }
  d = splat(d, lanes(x));
  x = splat(x, lanes(d));
  if (prove_nonnegative(atom.args[0]))
    return atom.kind == AtomKind::Div ? b_.CreateUDiv(x, d) : b_.CreateURem(x, d);
  // For negative x, floor(x / d) is ~(~x / d).
  Value* sign = b_.CreateAShr(x, 63);
  Value* quotient = b_.CreateXor(b_.CreateUDiv(b_.CreateXor(x, sign), d), sign);
  return atom.kind == AtomKind::Div ? quotient : b_.CreateSub(x, b_.CreateMul(quotient, d));
}

std::optional<Index> IndexEmitter::lane_stride(const Index& e, int count) {
  bool gathers_lanes = false;
  for_each_atom(e, [&](const AtomRef& atom) {
    const auto leaf = leaves_.find(atom->name);
    gathers_lanes = gathers_lanes || (leaf != leaves_.end() && lanes(leaf->second.value) > 1);
  });
  return gathers_lanes ? std::nullopt : coefficient_of(e, lane(count));
}

Value* IndexEmitter::is_nonnegative(const Index& slack) {
  constexpr int64_t kSmall = 1 << 20;
  const int count = lanes_of(slack);
  const int64_t stride = lane_stride(slack, count).value_or(0).constant().value_or(0);
  if (stride == 0 || std::abs(stride) * count >= kSmall) return b_.CreateIsNotNeg(index(slack));
  // The slack is `stride * lane + rest`, so test `stride * lane >= -rest`. With the scalar `-rest`
  // clamped, the lanes can be compared in 32 bits.
  Value* bound = index(min(max(lane(count) * stride - slack, -kSmall), kSmall));
  llvm::Type* narrow = type(DType::I32, count);
  Value* steps =
      b_.CreateMul(b_.CreateStepVector(narrow), llvm::ConstantInt::getSigned(narrow, stride));
  return b_.CreateICmpSGE(steps, splat(b_.CreateTrunc(bound, b_.getInt32Ty()), count));
}

Value* IndexEmitter::condition(const Guard& guard) {
  Value* all = nullptr;
  for (const Index& slack : guard) {
    Value* holds = remember(Polynomial::digest(slack).add(gathered_).add("holds"),
                            [&] { return is_nonnegative(slack); });
    all = all ? b_.CreateAnd(splat(all, lanes(holds)), splat(holds, lanes(all))) : holds;
  }
  return all;
}

llvm::Type* IndexEmitter::type(DType dtype, int lanes) {
  llvm::Type* scalar = b_.getIntNTy(dtype == DType::Bool ? 1 : 8 * size_of(dtype));
  if (dtype == DType::F32) scalar = b_.getFloatTy();
  if (dtype == DType::F64) scalar = b_.getDoubleTy();
  return lanes == 1 ? scalar : llvm::FixedVectorType::get(scalar, lanes);
}

int IndexEmitter::lanes(const Value* x) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(x->getType());
  return vector ? static_cast<int>(vector->getNumElements()) : 1;
}

Value* IndexEmitter::splat(Value* x, int count) {
  return lanes(x) < count ? b_.CreateVectorSplat(count, x) : x;
}

llvm::BasicBlock* IndexEmitter::new_block(const llvm::Twine& name) {
  return llvm::BasicBlock::Create(b_.getContext(), name, b_.GetInsertBlock()->getParent());
}

}  // namespace braze
