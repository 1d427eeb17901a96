// The runtime sees a chain as one kernel, whose tasks are the bands. Each task calls the links' own
// launchers, but hands them a `braze_call` that runs their tasks on the spot.
//
// If there are too few bands for the threads, the chain claims to cost nothing, so that the runtime
// leaves it on the calling thread. The links then get the real `braze_call`, and run on all
// threads.

#include <cstddef>

#include "codegen/host/launcher.h"
#include "codegen/host/tables.h"
#include "runtime/descriptor.h"

namespace braze {
namespace {

using llvm::Value;

llvm::FunctionType* kernel_type(llvm::IRBuilder<>& b) {
  return llvm::FunctionType::get(
      b.getVoidTy(), {b.getPtrTy(), b.getInt64Ty(), b.getInt64Ty(), b.getPtrTy()}, false);
}

Value* field_of(llvm::IRBuilder<>& b, Value* call, size_t offset) {
  return b.CreatePtrAdd(call, b.getInt64(offset));
}

/// A `braze_call::launch` that runs all tasks on the calling thread. It finds its scratch memory in
/// the call's `arena`.
llvm::Function* launch_in_place(llvm::Module& out) {
  constexpr const char* kName = "launch_in_place";
  if (llvm::Function* existing = out.getFunction(kName)) return existing;
  llvm::IRBuilder<> b(out.getContext());
  auto* function = llvm::Function::Create(
      llvm::FunctionType::get(
          b.getVoidTy(), {b.getPtrTy(), b.getPtrTy(), b.getPtrTy(), b.getInt64Ty(), b.getInt64Ty()},
          false),
      llvm::GlobalValue::InternalLinkage, kName, out);
  b.SetInsertPoint(llvm::BasicBlock::Create(b.getContext(), "entry", function));
  b.CreateCall(kernel_type(b), function->getArg(1),
               {function->getArg(2), b.getInt64(0), function->getArg(3),
                load_field(b, function->getArg(0), offsetof(braze_call, arena))});
  b.CreateRetVoid();
  return function;
}

class ChainEmitter {
 public:
  ChainEmitter(llvm::Module& out, const Module& module, const PlacedChain& chain)
      : out_(out),
        module_(module),
        chain_(chain),
        name_(fmt::format("chain{}", chain.first)),
        b_(out.getContext()) {}

  llvm::Function* emit(std::span<llvm::Function* const> launchers) {
    llvm::Function* kernel = emit_kernel(launchers);
    llvm::Function* launcher = begin_host_function(b_, out_, name_ + ".launch", b_.getVoidTy(), 2);
    // Otherwise each of the many divisions gets a second path for small numbers.
    for (llvm::Function* function : {kernel, launcher})
      function->addFnAttr(llvm::Attribute::OptimizeForSize);
    Value* call = launcher->getArg(0);
    IndexEmitter indices = indices_in(call);
    Value* tasks = indices.index(product(extents_of(chain_.bands)));
    Value* cycles = b_.CreateSelect(has_few_tasks(indices), b_.getInt64(0),
                                    b_.CreateMul(tasks, indices.index(chain_.cycles)));
    b_.CreateCall(launch_in_place(out_)->getFunctionType(),
                  load_field(b_, call, offsetof(braze_call, launch)),
                  {call, kernel, call, tasks, cycles});
    b_.CreateRetVoid();
    return launcher;
  }

 private:
  IndexEmitter indices_in(Value* call) {
    IndexEmitter indices(b_);
    indices.load_symbols(module_.symbols, load_field(b_, call, offsetof(braze_call, symbols)));
    indices.define(chain_.definitions);
    return indices;
  }

  Value* has_few_tasks(IndexEmitter& indices) {
    return b_.CreateICmpSLT(indices.index(product(extents_of(chain_.bands))),
                            b_.getInt64(chain_.fewest_tasks));
  }

  /// The chain as a `braze_kernel`, whose argument is the run's `braze_call`.
  llvm::Function* emit_kernel(std::span<llvm::Function* const> launchers) {
    auto* kernel =
        llvm::Function::Create(kernel_type(b_), llvm::GlobalValue::InternalLinkage, name_, out_);
    b_.SetInsertPoint(llvm::BasicBlock::Create(b_.getContext(), "entry", kernel));
    Value* call = kernel->getArg(0);
    Value* scratch = kernel->getArg(3);
    const auto links = std::span(module_.launches).subspan(chain_.first, chain_.end - chain_.first);
    size_t most_sizes = 0;
    size_t most_arguments = 0;
    for (const PlacedLaunch& link : links) {
      most_sizes = std::max(most_sizes, link.sizes.size());
      most_arguments = std::max(most_arguments, link.arguments.size());
    }
    const auto on_stack = [&](size_t words) {
      return b_.CreateAlloca(b_.getInt64Ty(), b_.getInt64(words));
    };
    Value* symbols = on_stack(module_.symbols.size() + most_sizes);
    Value* words = on_stack(kFirstParameter + most_arguments);
    Value* in_place = on_stack(sizeof(braze_call) / sizeof(int64_t));
    const auto set = [&](Value* array, size_t i, Value* word) {
      b_.CreateStore(word, word_address(b_, array, b_.getInt64(i)));
    };

    IndexEmitter indices = indices_in(call);
    b_.CreateStore(launch_in_place(out_), field_of(b_, in_place, offsetof(braze_call, launch)));
    b_.CreateStore(scratch, field_of(b_, in_place, offsetof(braze_call, arena)));
    Value* link_call = b_.CreateSelect(has_few_tasks(indices), call, in_place);
    for (size_t i = 0; i < module_.symbols.size(); ++i)
      set(symbols, i, indices.index(module_.symbols[i]));
    set(words, kSymbolsArgument, symbols);
    set(words, kFaultArgument, load_field(b_, call, offsetof(braze_call, fault)));

    indices.emit_loop("tasks", kernel->getArg(1), kernel->getArg(2), [&](Value* rest) {
      for (auto band = chain_.bands.rbegin(); band != chain_.bands.rend(); ++band) {
        Value* count = indices.index(extent_of(*band));
        indices.bind(*band, b_.CreateURem(rest, count));
        rest = b_.CreateUDiv(rest, count);
      }
      for (const PlacedLaunch& link : links) {
        for (size_t i = 0; i < link.sizes.size(); ++i)
          set(symbols, module_.symbols.size() + i, indices.index(link.sizes[i]));
        for (size_t i = 0; i < link.arguments.size(); ++i)
          set(words, kFirstParameter + i, pointer_to(link.arguments[i], call, scratch, indices));
        set(words, kFirstSiteArgument, b_.getInt64(link.first_site));
        b_.CreateCall(launchers[link.routine], {link_call, words});
      }
    });
    b_.CreateRetVoid();
    return kernel;
  }

  Value* pointer_to(const Address& address, Value* call, Value* scratch, IndexEmitter& indices) {
    if (address.space == Address::Space::Table) {
      Value* table = load_field(b_, call, offsetof(braze_call, tensors));
      return b_.CreatePtrAdd(
          b_.CreateLoad(b_.getPtrTy(), word_address(b_, table, indices.index(address.place))),
          indices.index(address.offset));
    }
    Value* base =
        address.space == Address::Space::Scratch
            ? scratch
            : load_field(b_, call,
                         address.space == Address::Space::Arena ? offsetof(braze_call, arena)
                                                                : offsetof(braze_call, weights));
    return b_.CreatePtrAdd(base, indices.index(address.place + address.offset));
  }

  llvm::Module& out_;
  const Module& module_;
  const PlacedChain& chain_;
  std::string name_;
  llvm::IRBuilder<> b_;
};

}  // namespace

llvm::Function* emit_chain_launcher(llvm::Module& out, const Module& module,
                                    const PlacedChain& chain,
                                    std::span<llvm::Function* const> launchers) {
  return ChainEmitter(out, module, chain).emit(launchers);
}

}  // namespace braze
