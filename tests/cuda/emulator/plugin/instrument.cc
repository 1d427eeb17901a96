// A plug-in for clang that puts a check before each access to memory and each integer division in a
// kernel. Clang's sanitisers would not do: they miss the alignment and the bounds of a struct that
// is copied whole, which is what a vector access is.
//
// It runs before any optimisation could add, move or drop an access.

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Plugins/PassPlugin.h>
#include <llvm/Transforms/IPO/AlwaysInliner.h>
#include <llvm/Transforms/Scalar/SROA.h>
#include <llvm/Transforms/Utils/Mem2Reg.h>

namespace braze::emulator {
namespace {

using namespace llvm;

// device/builtins.h marks kernels and shared arrays by putting them in these sections.
bool is_kernel(const Function& function) { return function.getSection() == "emulated_kernels"; }
bool is_shared(const Value* object) {
  const auto* global = dyn_cast<GlobalVariable>(object);
  return global && global->getSection() == "emulated_shared";
}

/// Inlines everything into the kernels, so that a pointer can be traced to its array.
struct MarkForInlining : PassInfoMixin<MarkForInlining> {
  static PreservedAnalyses run(Function& function, FunctionAnalysisManager&) {
    if (is_kernel(function)) return PreservedAnalyses::all();
    function.removeFnAttr(Attribute::NoInline);
    function.addFnAttr(Attribute::AlwaysInline);
    return PreservedAnalyses::none();
  }
};

struct Access {
  Value* pointer;
  Value* size;
  Align alignment;
  bool writes;
};

SmallVector<Access, 2> accesses_of(Instruction& instruction) {
  const auto size_of = [&](Type* type) {
    return ConstantInt::get(Type::getInt64Ty(type->getContext()),
                            instruction.getDataLayout().getTypeStoreSize(type));
  };
  SmallVector<Access, 2> accesses;
  if (isa<LoadInst, StoreInst>(instruction)) {
    accesses.push_back({getLoadStorePointerOperand(&instruction),
                        size_of(getLoadStoreType(&instruction)),
                        getLoadStoreAlignment(&instruction), isa<StoreInst>(instruction)});
  }
  if (auto* copy = dyn_cast<MemTransferInst>(&instruction)) {
    accesses.push_back(
        {copy->getRawSource(), copy->getLength(), copy->getSourceAlign().valueOrOne(), false});
  }
  if (auto* fill = dyn_cast<MemIntrinsic>(&instruction)) {
    accesses.push_back(
        {fill->getRawDest(), fill->getLength(), fill->getDestAlign().valueOrOne(), true});
  }
  return accesses;
}

/// The size of `object` in bytes, if it is a local, shared or constant variable.
std::optional<uint64_t> size_of(const Value* object, const DataLayout& layout) {
  if (const auto* local = dyn_cast<AllocaInst>(object)) return local->getAllocationSize(layout);
  if (const auto* global = dyn_cast<GlobalVariable>(object)) {
    return layout.getTypeAllocSize(global->getValueType());
  }
  return std::nullopt;
}

bool is_surely_within(const Access& access, const Value* object, const DataLayout& layout) {
  const std::optional<int64_t> offset = access.pointer->getPointerOffsetFrom(object, layout);
  const auto* size = dyn_cast<ConstantInt>(access.size);
  return offset && size && *offset >= 0 && isAligned(access.alignment, *offset) &&
         *offset + size->getZExtValue() <= size_of(object, layout);
}

/// The instruction's line in the kernel's source. For inlined code, that is the line of the call.
Value* line_of(const Instruction& instruction) {
  const DILocation* location = instruction.getDebugLoc();
  while (location && location->getInlinedAt()) location = location->getInlinedAt();
  return ConstantInt::get(Type::getInt32Ty(instruction.getContext()),
                          location ? location->getLine() : 0);
}

/// Calls a function of hooks.cc before `instruction`, with its line as last argument.
void call_hook(Instruction& instruction, StringRef name, SmallVector<Value*> arguments) {
  IRBuilder<> builder(&instruction);
  arguments.push_back(line_of(instruction));
  const auto types = to_vector(map_range(arguments, [](Value* value) { return value->getType(); }));
  FunctionType* type = FunctionType::get(builder.getVoidTy(), types, /*isVarArg=*/false);
  builder.CreateCall(instruction.getModule()->getOrInsertFunction(name, type), arguments);
}

Value* word(const Instruction& instruction, uint64_t value) {
  return ConstantInt::get(Type::getInt64Ty(instruction.getContext()), value);
}

/// Checks the bounds of the accesses that can be traced to a variable. A second run of the pass
/// skips the accesses that the first has checked.
struct CheckArrays : PassInfoMixin<CheckArrays> {
  static PreservedAnalyses run(Function& function, FunctionAnalysisManager&) {
    if (!is_kernel(function)) return PreservedAnalyses::all();
    const DataLayout& layout = function.getDataLayout();
    for (Instruction& instruction : instructions(function)) {
      for (const Access& access : accesses_of(instruction)) {
        const StringRef mark = access.writes ? "write.is.checked" : "read.is.checked";
        Value* object = getUnderlyingObject(access.pointer, /*MaxLookup=*/0);
        const std::optional<uint64_t> size = size_of(object, layout);
        if (!size || instruction.getMetadata(mark) || is_surely_within(access, object, layout)) {
          continue;
        }
        instruction.setMetadata(mark, MDNode::get(function.getContext(), {}));
        call_hook(instruction, "emulated_check_array",
                  {object, word(instruction, *size), access.pointer, access.size,
                   word(instruction, access.alignment.value())});
      }
    }
    return PreservedAnalyses::none();
  }
};

/// Checks the accesses that other threads might see.
struct CheckMemory : PassInfoMixin<CheckMemory> {
  static PreservedAnalyses run(Function& function, FunctionAnalysisManager&) {
    if (!is_kernel(function)) return PreservedAnalyses::all();
    for (Instruction& instruction : instructions(function)) {
      for (const Access& access : accesses_of(instruction)) {
        const Value* object = getUnderlyingObject(access.pointer, /*MaxLookup=*/0);
        if (isa<AllocaInst, GlobalVariable>(object) && !is_shared(object)) continue;
        call_hook(instruction, access.writes ? "emulated_check_write" : "emulated_check_read",
                  {access.pointer, access.size, word(instruction, access.alignment.value())});
      }
    }
    return PreservedAnalyses::none();
  }
};

/// Checks integer divisions, because one that is merely undefined on a card would kill the host.
struct CheckDivisions : PassInfoMixin<CheckDivisions> {
  static PreservedAnalyses run(Function& function, FunctionAnalysisManager&) {
    if (!is_kernel(function)) return PreservedAnalyses::all();
    for (Instruction& division : instructions(function)) {
      if (!division.isIntDivRem()) continue;
      IRBuilder<> builder(&division);
      Value* divisor = division.getOperand(1);
      Value* is_undefined = builder.CreateIsNull(divisor);
      if (division.getOpcode() == Instruction::SDiv || division.getOpcode() == Instruction::SRem) {
        const unsigned bits = divisor->getType()->getIntegerBitWidth();
        Value* overflows = builder.CreateAnd(
            builder.CreateICmpEQ(divisor, builder.getInt(APInt::getAllOnes(bits))),
            builder.CreateICmpEQ(division.getOperand(0),
                                 builder.getInt(APInt::getSignedMinValue(bits))));
        is_undefined = builder.CreateOr(is_undefined, overflows);
      }
      call_hook(division, "emulated_check_division",
                {builder.CreateZExt(is_undefined, builder.getInt32Ty())});
    }
    return PreservedAnalyses::none();
  }
};

struct NumberLinesOfBuiltIns : PassInfoMixin<NumberLinesOfBuiltIns> {
  static PreservedAnalyses run(Function& function, FunctionAnalysisManager&) {
    for (Instruction& instruction : instructions(function)) {
      auto* call = dyn_cast<CallInst>(&instruction);
      if (call &&
          is_contained({"emulated_barrier", "emulated_shuffle_xor", "emulated_compare_and_swap",
                        "emulated_start_copy", "emulated_load_lines", "emulated_multiply"},
                       call->getCalledOperand()->getName())) {
        call->setArgOperand(call->arg_size() - 1, line_of(*call));
      }
    }
    return PreservedAnalyses::none();
  }
};

/// Refuses more than 48 KB of static shared memory. Real NVRTC does too, but a test may skip it.
struct LimitSharedMemory : PassInfoMixin<LimitSharedMemory> {
  static PreservedAnalyses run(Function& function, FunctionAnalysisManager&) {
    if (!is_kernel(function)) return PreservedAnalyses::all();
    SmallPtrSet<const Value*, 8> arrays;
    uint64_t bytes = 0;
    for (const Instruction& instruction : instructions(function)) {
      for (const Value* operand : instruction.operand_values()) {
        const Value* object = getUnderlyingObject(operand, /*MaxLookup=*/0);
        if (!is_shared(object) || !arrays.insert(object).second) continue;
        bytes += *size_of(object, function.getDataLayout());
      }
    }
    if (bytes > 48 << 10) {
      function.getContext().emitError("kernel '" + function.getName() + "' has " + Twine(bytes) +
                                      " bytes of static shared memory, which is over 48 KB");
    }
    return PreservedAnalyses::all();
  }
};

void add_passes(ModulePassManager& passes, OptimizationLevel) {
  passes.addPass(createModuleToFunctionPassAdaptor(MarkForInlining()));
  passes.addPass(AlwaysInlinerPass(/*InsertLifetime=*/false));

  FunctionPassManager checks;
  checks.addPass(PromotePass());
  // CheckArrays runs twice: before SROA, which deletes an overrun at a constant offset, and after
  // it, when the pointers that lambdas capture can be traced.
  checks.addPass(CheckArrays());
  checks.addPass(SROAPass(SROAOptions::PreserveCFG));
  checks.addPass(CheckArrays());
  checks.addPass(CheckMemory());
  checks.addPass(CheckDivisions());
  checks.addPass(NumberLinesOfBuiltIns());
  checks.addPass(LimitSharedMemory());
  passes.addPass(createModuleToFunctionPassAdaptor(std::move(checks)));
}

}  // namespace
}  // namespace braze::emulator

extern "C" llvm::PassPluginLibraryInfo llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "braze-emulator", "1", [](llvm::PassBuilder& builder) {
            builder.registerPipelineStartEPCallback(braze::emulator::add_passes);
          }};
}
