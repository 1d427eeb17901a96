#include "codegen/llvm/compile_unit.h"

#include <llvm-c/Core.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Pass.h>
#include <llvm/PassInfo.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include <array>
#include <map>
#include <memory>
#include <mutex>

#include "codegen/cpu/mask_workarounds.h"
#include "codegen/llvm/object_symbols.h"
#include "ir/diagnostics.h"
#include "ir/interruption.h"

namespace braze {
namespace {

/// LLVM's names for a CPU family. `baseline` is the processor with only the features that the whole
/// family has.
struct MachineNames {
  const char* backend;
  const char* triple;
  const char* baseline;
};

MachineNames names_of(CpuFamily family) {
  if (family == CpuFamily::Arm) return {"aarch64", "aarch64-unknown-linux-gnu", "generic"};
  return {"x86-64", "x86_64-unknown-linux-gnu", "x86-64"};
}

/// The loops arrive vectorised and unrolled, so all that is left is to put accumulators in
/// registers and move invariants out. That is done twice, since InstCombine turns a hoisted sum of
/// offsets into a chain of addresses within the loop. More passes take longer and gain nothing.
constexpr const char* kPasses =
    "function(sroa,early-cse,simplifycfg,loop-mssa(licm),instcombine<no-verify-fixpoint>,"
    "early-cse<memssa>,loop-mssa(licm))";

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, void (*)(Handle)>;

Owned<LLVMTargetMachineRef> make_machine(const MachineNames& names) {
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  });
  return {
      LLVMCreateTargetMachine(LLVMGetTargetFromName(names.backend), names.triple, names.baseline,
                              "", LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelSmall),
      LLVMDisposeTargetMachine};
}

/// A machine takes milliseconds to set up for a processor, and serves one thread at a time.
LLVMTargetMachineRef this_threads_machine(CpuFamily family) {
  thread_local std::map<CpuFamily, Owned<LLVMTargetMachineRef>> machines;
  if (!machines.contains(family)) machines.emplace(family, make_machine(names_of(family)));
  return machines.at(family).get();
}

/// Lets `function` use exactly the CPU features that the runtime checks for.
void set_machine_attributes(llvm::Function& function, const Target& target) {
  function.addFnAttr("no-builtins");
  function.addFnAttr("probe-stack", "inline-asm");
  function.setDoesNotThrow();
  if (target.is_gpu()) return;  // Launching needs no more than any x86-64 has.
  std::string features = "+";
  for (const char c : target.features) features += c == ',' ? ",+" : std::string(1, c);
  const std::string width = std::to_string(8 * target.vector_bytes);
  function.addFnAttr("target-features", features);
  function.addFnAttr("tune-cpu",
                     target.tuning == "native" ? llvm::sys::getHostCPUName() : target.tuning);
  function.addFnAttr("prefer-vector-width", width);
  function.addFnAttr("min-legal-vector-width", width);
}

void optimize(llvm::Module& module, LLVMTargetMachineRef machine, const Target& target) {
  std::string faults;
  llvm::raw_string_ostream stream(faults);
  if (llvm::verifyModule(module, &stream)) internal_error("bad LLVM IR: {}", faults);
  const Owned<LLVMPassBuilderOptionsRef> options(LLVMCreatePassBuilderOptions(),
                                                 LLVMDisposePassBuilderOptions);
  if (LLVMErrorRef error = LLVMRunPasses(llvm::wrap(&module), kPasses, machine, options.get())) {
    const Owned<char*> message(LLVMGetErrorMessage(error), LLVMDisposeErrorMessage);
    internal_error("{}", message.get());
  }
  avoid_mask_miscompiles(module, target);
  poll_interruption();
}

/// Runs after the code generator has finished each function. LLVM cannot be told to stop, so on an
/// interruption this deletes the bodies of the remaining functions, which LLVM then skips.
class InterruptionPass : public llvm::FunctionPass {
 public:
  explicit InterruptionPass(DeferredInterruption& interruption)
      : FunctionPass(id_), interruption_(interruption) {}

  void getAnalysisUsage(llvm::AnalysisUsage& usage) const override { usage.setPreservesAll(); }

  bool runOnFunction(llvm::Function& done) override {
    if (!interruption_.poll()) return false;
    for (auto next = std::next(done.getIterator()); next != done.getParent()->end(); ++next)
      next->deleteBody();
    return false;
  }

 private:
  static inline char id_ = 0;
  DeferredInterruption& interruption_;
};

/// The code generator's passes, without those that cost more than they gain. LLVM's options that
/// disable them belong to the whole process, and each link resets them.
class CodeGenPasses : public llvm::legacy::PassManager {
 public:
  void add(llvm::Pass* pass) override {
    // Strength reduction takes most of the time of compiling a tile with symbolic strides.
    // Addresses arrive as a pointer for each row plus one shared offset, which is what it would
    // look for. A second pass of scheduling takes a tenth of the time, and gains nothing out of
    // order.
    constexpr std::array kLeftOut = {"canon-freeze", "loop-reduce", "post-RA-sched", "postmisched"};
    const llvm::PassInfo* info = llvm::Pass::lookupPassInfo(pass->getPassID());
    if (info != nullptr && llvm::is_contained(kLeftOut, info->getPassArgument())) {
      delete pass;
    } else {
      PassManager::add(pass);
    }
  }
};

std::string generate(llvm::Module& module, LLVMTargetMachineRef machine,
                     llvm::CodeGenFileType kind) {
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  DeferredInterruption interruption;
  CodeGenPasses passes;
  if (reinterpret_cast<llvm::TargetMachine*>(machine)->addPassesToEmitFile(passes, stream, nullptr,
                                                                           kind))
    internal_error("LLVM cannot write this kind of file");
  passes.add(new InterruptionPass(interruption));
  passes.run(module);
  interruption.rethrow();
  return std::string(bytes);
}

void list(const llvm::Module& module, LLVMTargetMachineRef machine, const Target& target,
          const ListingSink& listings) {
  const std::unique_ptr<llvm::Module> copy = llvm::CloneModule(module);
  optimize(*copy, machine, target);
  std::string text;
  llvm::raw_string_ostream stream(text);
  copy->print(stream, nullptr);
  listings("ll", text);
  listings("s", generate(*copy, machine, llvm::CodeGenFileType::AssemblyFile));
}

/// Numbers the functions. Returns the name that each number stands for.
std::map<std::string, std::string> take_names(llvm::Module& module) {
  std::map<std::string, std::string> names;
  for (llvm::Function& function : module) {
    if (function.isIntrinsic()) continue;
    const std::string number = fmt::format("function.{}", names.size());
    names.emplace(number, function.getName());
    function.setName(number);
  }
  return names;
}

}  // namespace

std::string compile_unit(const std::function<void(llvm::Module&)>& emit, const Target& target,
                         const CodeCache& cache, const ListingSink& listings) {
  LLVMTargetMachineRef machine = this_threads_machine(target.family);
  const Owned<LLVMTargetDataRef> layout(LLVMCreateTargetDataLayout(machine), LLVMDisposeTargetData);
  llvm::LLVMContext context;
  context.setDiscardValueNames(!listings);
  llvm::Module out("braze", context);
  LLVMSetTarget(llvm::wrap(&out), names_of(target.family).triple);
  LLVMSetModuleDataLayout(llvm::wrap(&out), layout.get());
  emit(out);
  for (llvm::Function& function : out) {
    if (!function.isDeclaration()) set_machine_attributes(function, target);
  }
  if (listings) list(out, machine, target, listings);

  const std::map<std::string, std::string> names = take_names(out);
  llvm::SmallVector<char, 0> bitcode;
  llvm::BitcodeWriter writer(bitcode);
  writer.writeModule(out);
  writer.writeStrtab();
  const auto compile = [&] {
    optimize(out, machine, target);
    return generate(out, machine, llvm::CodeGenFileType::ObjectFile);
  };
  return with_symbols_renamed(cache({bitcode.data(), bitcode.size()}, compile), names);
}

}  // namespace braze
