#include <llvm/IR/MDBuilder.h>

#include <array>

#include "codegen/cpu/value_emitter.h"
#include "ir/diagnostics.h"
#include "runtime/descriptor.h"

namespace braze {
namespace {

using llvm::Value;
namespace intrinsic = llvm::Intrinsic;

/// The function `report_fault(record, code, site, value, limit)`, which fills a braze_fault unless
/// a fault is already recorded there.
llvm::Function* fault_reporter(llvm::Module& module) {
  if (llvm::Function* existing = module.getFunction("report_fault")) return existing;
  llvm::IRBuilder<> b(module.getContext());
  llvm::Type* word = b.getInt64Ty();
  auto* function = llvm::Function::Create(
      llvm::FunctionType::get(b.getVoidTy(), {b.getPtrTy(), word, word, word, word}, false),
      llvm::GlobalValue::InternalLinkage, "report_fault", module);
  function->addFnAttr(llvm::Attribute::Cold);
  function->addFnAttr(llvm::Attribute::WillReturn);
  function->setOnlyAccessesArgMemory();
  auto* entry = llvm::BasicBlock::Create(b.getContext(), "entry", function);
  auto* first = llvm::BasicBlock::Create(b.getContext(), "first", function);
  auto* done = llvm::BasicBlock::Create(b.getContext(), "done", function);
  b.SetInsertPoint(entry);
  Value* record = function->getArg(0);
  Value* exchange = b.CreateAtomicCmpXchg(record, b.getInt64(BRAZE_FAULT_NONE), function->getArg(1),
                                          llvm::Align(8), llvm::AtomicOrdering::Monotonic,
                                          llvm::AtomicOrdering::Monotonic);
  b.CreateCondBr(b.CreateExtractValue(exchange, 1), first, done);
  b.SetInsertPoint(first);
  for (int field = 1; field < 4; ++field)
    b.CreateStore(function->getArg(field + 1), b.CreateConstGEP1_64(word, record, field));
  b.CreateBr(done);
  b.SetInsertPoint(done);
  b.CreateRetVoid();
  return function;
}

}  // namespace

Value* ValueEmitter::with_gathered(const Expr& e, const std::function<Value*()>& emit) {
  std::vector<Value*> operands;
  for (const Expr& operand : e->operands) operands.push_back(value(operand));
  for (int k = 0; k < std::ssize(operands); ++k) {
    bind(gathered(k, 1), operands[k]);
    gathered_.add(e[k]->digest);
  }
  Value* result = emit();
  gathered_ = {};
  return result;
}

Value* ValueEmitter::value(const Expr& e) {
  return remember(e->digest, [&] { return splat(compute(e), e->lanes); });
}

Value* ValueEmitter::compute(const Expr& e) {
  switch (e->kind) {
    case ExprKind::Literal:
      if (is_half(e->dtype))
        return b_.getInt16(encode_half(e->dtype, static_cast<float>(real_value(e))));
      if (is_float(e->dtype)) return llvm::ConstantFP::get(type(e->dtype), real_value(e));
      return b_.CreateTrunc(b_.getInt64(e->number), type(e->dtype));
    case ExprKind::Position:
      return with_gathered(e, [&] { return index(e->indices[0]); });
    case ExprKind::Holds:
      return with_gathered(e, [&] { return condition(e->guard); });
    case ExprKind::Load:
      return with_gathered(e, [&] {
        return load(
            {static_cast<BufferId>(e->number), e->dtype, e->indices[0], e->guard, e->lanes});
      });
    case ExprKind::SafeIndex:
    case ExprKind::SafeDivisor:
      return made_safe(e);
    case ExprKind::FoldLanes:
      return fold_lanes(e->op, e->dtype, value(e[0]));
    case ExprKind::Update:
      internal_error("an update has no value");
    case ExprKind::Shuffle:
    case ExprKind::Apply:
      break;
  }
  if (e.is(Op::Dot)) return add_dot(llvm::Constant::getNullValue(type(e->dtype, e->lanes)), e);
  std::vector<Value*> x;
  for (const Expr& operand : e->operands) x.push_back(splat(value(operand), e->lanes));
  if (e->kind == ExprKind::Shuffle) {
    std::vector<int> picks;
    for (const Index& pick : e->indices)
      picks.push_back(static_cast<int>(Polynomial::offset(pick)));
    return b_.CreateShuffleVector(x[0], x[1], picks);
  }
  if (e->op == Op::Cast) return convert(x[0], e[0]->dtype, e->dtype);
  if (e->op == Op::Bitcast) return b_.CreateBitCast(x[0], type(e->dtype, e->lanes));
  if (e->op == Op::Select) return b_.CreateSelect(x[0], x[1], x[2]);
  return operate(e->op, e[0]->dtype, x);
}

Value* ValueEmitter::operate(Op op, DType dtype, std::span<Value* const> x) {
  return is_float(dtype) ? float_op(op, x) : integer_op(op, dtype, x);
}

Value* ValueEmitter::float_op(Op op, std::span<Value* const> x) {
  switch (op) {
    case Op::Neg:
      return b_.CreateFNeg(x[0]);
    case Op::Abs:
      return b_.CreateUnaryIntrinsic(intrinsic::fabs, x[0]);
    case Op::Floor:
      return b_.CreateUnaryIntrinsic(intrinsic::floor, x[0]);
    case Op::Ceil:
      return b_.CreateUnaryIntrinsic(intrinsic::ceil, x[0]);
    case Op::Round:
      return b_.CreateUnaryIntrinsic(intrinsic::roundeven, x[0]);
    case Op::Sqrt:
      return b_.CreateUnaryIntrinsic(intrinsic::sqrt, x[0]);
    case Op::Add:
      return b_.CreateFAdd(x[0], x[1]);
    case Op::Sub:
      return b_.CreateFSub(x[0], x[1]);
    case Op::Mul:
      return b_.CreateFMul(x[0], x[1]);
    case Op::Div:
      return b_.CreateFDiv(x[0], x[1]);
    case Op::Eq:
      return b_.CreateFCmpOEQ(x[0], x[1]);
    case Op::Lt:
      return b_.CreateFCmpOLT(x[0], x[1]);
    case Op::Le:
      return b_.CreateFCmpOLE(x[0], x[1]);
    case Op::Fma:
      return target_.has_fma ? b_.CreateFMA(x[0], x[1], x[2])
                             : b_.CreateFAdd(b_.CreateFMul(x[0], x[1]), x[2]);
    case Op::Min:
    case Op::Max: {
      if (target_.family == CpuFamily::Arm) {
        // NEON's minimum and maximum already propagate a NaN from either operand.
        return op == Op::Min ? b_.CreateMinimum(x[0], x[1]) : b_.CreateMaximum(x[0], x[1]);
      }
      // The select becomes one x86 instruction, which propagates a NaN only from `second`. For a
      // NaN in `first`, the result is ORed with all ones, which is a NaN too.
      const bool swaps = llvm::isa<llvm::Constant>(x[1]);
      Value* first = x[swaps ? 1 : 0];
      Value* second = x[swaps ? 0 : 1];
      Value* chosen = b_.CreateSelect(
          op == Op::Min ? b_.CreateFCmpOLT(first, second) : b_.CreateFCmpOGT(first, second), first,
          second);
      llvm::Type* bits =
          first->getType()->getWithNewType(b_.getIntNTy(first->getType()->getScalarSizeInBits()));
      Value* not_a_number = b_.CreateSExt(b_.CreateFCmpUNO(first, first), bits);
      return b_.CreateBitCast(b_.CreateOr(b_.CreateBitCast(chosen, bits), not_a_number),
                              first->getType());
    }
    case Op::Not:
    BRAZE_CASES(BRAZE_TRANSCENDENTAL_OPS)
    case Op::Cast:
    case Op::Bitcast:
    case Op::Rem:
    case Op::Pow:
    case Op::And:
    case Op::Or:
    case Op::Xor:
    case Op::Shl:
    case Op::Shr:
    case Op::Random:
    case Op::Select:
    BRAZE_CASES(BRAZE_STRUCTURAL_OPS)
      break;
  }
  internal_error("no instruction for float {}", info(op).name);
}

Value* ValueEmitter::integer_op(Op op, DType dtype, std::span<Value* const> x) {
  const bool sign = is_signed(dtype);
  const auto constant = [&](int64_t n) { return llvm::ConstantInt::getSigned(x[0]->getType(), n); };
  const int64_t width = int64_t{8} * size_of(dtype);
  switch (op) {
    case Op::Neg:
      return b_.CreateNeg(x[0]);
    case Op::Not:
      return b_.CreateNot(x[0]);
    case Op::Abs:
      return sign ? b_.CreateBinaryIntrinsic(intrinsic::abs, x[0], b_.getFalse()) : x[0];
    case Op::Add:
      return b_.CreateAdd(x[0], x[1]);
    case Op::Sub:
      return b_.CreateSub(x[0], x[1]);
    case Op::Mul:
      return b_.CreateMul(x[0], x[1]);
    case Op::And:
      return b_.CreateAnd(x[0], x[1]);
    case Op::Or:
      return b_.CreateOr(x[0], x[1]);
    case Op::Xor:
      return b_.CreateXor(x[0], x[1]);
    case Op::Min:
      return b_.CreateBinaryIntrinsic(sign ? intrinsic::smin : intrinsic::umin, x[0], x[1]);
    case Op::Max:
      return b_.CreateBinaryIntrinsic(sign ? intrinsic::smax : intrinsic::umax, x[0], x[1]);
    case Op::Eq:
      return b_.CreateICmpEQ(x[0], x[1]);
    case Op::Lt:
      return sign ? b_.CreateICmpSLT(x[0], x[1]) : b_.CreateICmpULT(x[0], x[1]);
    case Op::Le:
      return sign ? b_.CreateICmpSLE(x[0], x[1]) : b_.CreateICmpULE(x[0], x[1]);
    case Op::Div:
    case Op::Rem: {
      if (!sign) return op == Op::Div ? b_.CreateUDiv(x[0], x[1]) : b_.CreateURem(x[0], x[1]);
      // The lowest integer divided by -1 would trap; it has to wrap.
      Value* negates = b_.CreateICmpEQ(x[1], constant(-1));
      Value* divisor = b_.CreateSelect(negates, constant(1), x[1]);
      if (op == Op::Rem) return b_.CreateSRem(x[0], divisor);
      return b_.CreateSelect(negates, b_.CreateNeg(x[0]), b_.CreateSDiv(x[0], divisor));
    }
    case Op::Shl:
    case Op::Shr: {
      Value* fits = b_.CreateICmpULT(x[1], constant(width));
      if (op == Op::Shr && sign)
        return b_.CreateAShr(x[0], b_.CreateSelect(fits, x[1], constant(width - 1)));
      return b_.CreateSelect(
          fits, op == Op::Shl ? b_.CreateShl(x[0], x[1]) : b_.CreateLShr(x[0], x[1]), constant(0));
    }
    case Op::Floor:
    case Op::Ceil:
    case Op::Round:
    case Op::Sqrt:
    BRAZE_CASES(BRAZE_TRANSCENDENTAL_OPS)
    case Op::Cast:
    case Op::Bitcast:
    case Op::Pow:
    case Op::Random:
    case Op::Select:
    case Op::Fma:
    BRAZE_CASES(BRAZE_STRUCTURAL_OPS)
      break;
  }
  internal_error("no instruction for integer {}", info(op).name);
}

Value* ValueEmitter::convert(Value* x, DType from, DType to) {
  llvm::Type* result = type(to, lanes(x));
  llvm::Type* half = result->getWithNewType(b_.getHalfTy());
  if (from == DType::F16 && to == DType::F32) {
    Value* wide = b_.CreateFPExt(b_.CreateBitCast(x, half), result);
    // LLVM would narrow a maximum of halves to float16, which NEON then does a lane at a time.
    return target_.family == CpuFamily::Arm ? b_.CreateArithmeticFence(wide, result) : wide;
  }
  if (from == DType::F32 && to == DType::F16)
    return b_.CreateBitCast(b_.CreateFPTrunc(x, half), result);
  if (is_half(from) || is_half(to))
    internal_error("no instruction casts {} to {}", name_of(from), name_of(to));
  if (to == DType::Bool) {
    return is_float(from) ? b_.CreateFCmpUNE(x, llvm::Constant::getNullValue(x->getType()))
                          : b_.CreateIsNotNull(x);
  }
  if (!is_float(from)) {
    if (!is_float(to)) return b_.CreateIntCast(x, result, is_signed(from));
    return is_signed(from) ? b_.CreateSIToFP(x, result) : b_.CreateUIToFP(x, result);
  }
  if (is_float(to)) return b_.CreateFPCast(x, result);
  // A float that is out of range gives an unspecified integer. That may become a subscript, so it
  // is frozen, and never left as LLVM's poison.
  if (size_of(to) < 4) return b_.CreateTrunc(convert(x, from, DType::I32), result);
  return b_.CreateFreeze(is_signed(to) ? b_.CreateFPToSI(x, result) : b_.CreateFPToUI(x, result));
}

Value* ValueEmitter::fold_lanes(Op op, DType dtype, Value* x) {
  for (int half = lanes(x) / 2; half > 0; half /= 2) {
    std::vector<int> picks(lanes(x));
    for (int i = 0; i < std::ssize(picks); ++i) picks[i] = i ^ half;
    x = operate(op, dtype, std::array{x, b_.CreateShuffleVector(x, picks)});
  }
  return b_.CreateExtractElement(x, uint64_t{0});
}

Value* ValueEmitter::made_safe(const Expr& e) {
  Value* x = value(e[0]);
  if (e->kind == ExprKind::SafeDivisor) {
    Value* bad = b_.CreateIsNull(x);
    report_if(bad, e, b_.getInt64(0), b_.getInt64(0));
    return b_.CreateSelect(bad, llvm::ConstantInt::get(x->getType(), 1), x);
  }
  Value* limit = index(e->indices[0]);
  Value* limits = splat(limit, lanes(x));
  Value* wrapped =
      is_signed(e[0]->dtype) ? b_.CreateSelect(b_.CreateIsNeg(x), b_.CreateAdd(x, limits), x) : x;
  Value* bad = b_.CreateICmpUGE(wrapped, limits);
  report_if(bad, e, x, limit);
  return b_.CreateSelect(bad, llvm::Constant::getNullValue(x->getType()), wrapped);
}

void ValueEmitter::report_if(Value* bad, const Expr& e, Value* value, Value* limit) {
  llvm::BasicBlock* report = new_block("fault");
  llvm::BasicBlock* done = new_block("safe");
  Value* bits = b_.CreateBitCast(bad, b_.getIntNTy(lanes(bad)));
  b_.CreateCondBr(b_.CreateIsNotNull(bits), report, done,
                  llvm::MDBuilder(b_.getContext()).createUnlikelyBranchWeights());
  b_.SetInsertPoint(report);
  if (lanes(value) > 1) {
    value = b_.CreateExtractElement(value,
                                    b_.CreateBinaryIntrinsic(intrinsic::cttz, bits, b_.getFalse()));
  }
  Value* code =
      b_.getInt64(e->kind == ExprKind::SafeIndex ? BRAZE_FAULT_INDEX : BRAZE_FAULT_DIVISOR);
  Value* site = b_.CreateAdd(first_site_, b_.getInt64(e->number));
  b_.CreateCall(fault_reporter(*report->getModule()), {fault_, code, site, value, limit});
  b_.CreateBr(done);
  b_.SetInsertPoint(done);
}

}  // namespace braze
