// Drives LLVM: a short list of passes, and then its x86 or AArch64 code generator.

#include <llvm-c/Core.h>
#include <llvm-c/Support.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Pass.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>

#include <array>
#include <memory>
#include <mutex>

#include "codegen/codegen.h"
#include "codegen/cpu/emit_kernel.h"
#include "codegen/cpu/mask_workarounds.h"
#include "codegen/host/descriptor.h"
#include "codegen/host/launcher.h"
#include "ir/diagnostics.h"
#include "ir/interruption.h"
#include "target/dot_products.h"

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
    "sroa,early-cse,simplifycfg,loop-mssa(licm),instcombine<no-verify-fixpoint>,early-cse<memssa>,"
    "loop-mssa(licm)";

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, void (*)(Handle)>;

Owned<LLVMTargetMachineRef> make_machine(const MachineNames& names) {
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    // Strength reduction takes most of the time of compiling a tile with symbolic strides.
    // Addresses arrive as a pointer for each row plus one shared offset, which is what it would
    // look for.
    const std::array options = {"braze", "-disable-lsr"};
    LLVMParseCommandLineOptions(options.size(), options.data(), "");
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

void optimize(llvm::Module& module, LLVMTargetMachineRef machine) {
  const Owned<LLVMPassBuilderOptionsRef> options(LLVMCreatePassBuilderOptions(),
                                                 LLVMDisposePassBuilderOptions);
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    poll_interruption();
    if (LLVMErrorRef error =
            LLVMRunPassesOnFunction(llvm::wrap(&function), kPasses, machine, options.get())) {
      const Owned<char*> message(LLVMGetErrorMessage(error), LLVMDisposeErrorMessage);
      internal_error("{}", message.get());
    }
  }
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

std::string generate(llvm::Module& module, LLVMTargetMachineRef machine,
                     llvm::CodeGenFileType kind) {
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  DeferredInterruption interruption;
  llvm::legacy::PassManager passes;
  if (reinterpret_cast<llvm::TargetMachine*>(machine)->addPassesToEmitFile(passes, stream, nullptr,
                                                                           kind))
    internal_error("LLVM cannot write this kind of file");
  passes.add(new InterruptionPass(interruption));
  passes.run(module);
  interruption.rethrow();
  return std::string(bytes);
}

/// Emits a kernel for each of the routine's variants, and returns the launcher that picks one.
llvm::Function* emit_cpu_routine(llvm::Module& out, const Routine& routine,
                                 const std::vector<Index>& model_symbols, const Target& target) {
  const std::vector<Index> symbols = joined(model_symbols, routine.sizes);
  std::vector<llvm::Function*> kernels;
  kernels.reserve(routine.variants.size());
  for (const Function& variant : routine.variants)
    kernels.push_back(emit_cpu_kernel(out, variant, routine.label, symbols, target));
  return emit_cpu_launcher(out, routine, symbols, kernels);
}

/// `target`, with the extensions that `module` uses among its features.
Target with_used_extensions(Target target, const Module& module) {
  if (target.extensions.empty() || target.expands_dots) return target;
  for (const Routine& routine : module.routines) {
    for (const Function& variant : routine.variants) {
      for (const Expr& e : subexpressions(stored_values(variant.body))) {
        const std::string_view feature =
            e.is(Op::Dot) ? feature_for(instruction_of(e), target) : "";
        if (target.features.find(feature) == std::string::npos)
          target.features += fmt::format(",{}", feature);
      }
    }
  }
  return target;
}

}  // namespace

std::string emit_object(const Module& module, const CudaProgram& device, const Target& allowed,
                        const ListingSink& listings) {
  const Target target = with_used_extensions(allowed, module);
  const MachineNames names = names_of(target.family);
  const auto machine = make_machine(names);
  const Owned<LLVMTargetDataRef> layout(LLVMCreateTargetDataLayout(machine.get()),
                                        LLVMDisposeTargetData);
  llvm::LLVMContext context;
  context.setDiscardValueNames(!listings);
  llvm::Module out("braze", context);
  LLVMSetTarget(llvm::wrap(&out), names.triple);
  LLVMSetModuleDataLayout(llvm::wrap(&out), layout.get());

  std::vector<llvm::Function*> launchers;
  launchers.reserve(module.routines.size());
  int64_t kernels = 0;
  for (const Routine& routine : module.routines) {
    poll_interruption();
    launchers.push_back(target.is_gpu()
                            ? emit_cuda_launcher(out, routine, module.symbols, device, kernels)
                            : emit_cpu_routine(out, routine, module.symbols, target));
    kernels += std::ssize(routine.variants);
  }
  emit_descriptor(out, module, launchers, device, target);
  for (llvm::Function& function : out) {
    if (!function.isDeclaration()) set_machine_attributes(function, target);
  }

  std::string text;
  llvm::raw_string_ostream stream(text);
  if (llvm::verifyModule(out, &stream)) internal_error("bad LLVM IR: {}", text);
  optimize(out, machine.get());
  avoid_mask_miscompiles(out, target);
  if (listings) {
    out.print(stream, nullptr);
    listings("ll", text);
    const Owned<LLVMModuleRef> copy(LLVMCloneModule(llvm::wrap(&out)), LLVMDisposeModule);
    listings("s", generate(*llvm::unwrap(copy.get()), machine.get(),
                           llvm::CodeGenFileType::AssemblyFile));
  }
  return generate(out, machine.get(), llvm::CodeGenFileType::ObjectFile);
}

}  // namespace braze
