// The runtime sees a chain as one kernel, whose tasks are the bands. Each task calls the links' own
// launchers, but hands them a `braze_call` that runs their tasks on the spot.
//
// If there is only one band, the chain's launcher calls that kernel itself. The links then get the
// real `braze_call`, and so are queued for all threads, and the Band tensors lie in shared memory.

#include <cstddef>

#include "codegen/host/call_emitter.h"
#include "codegen/host/launcher.h"
#include "codegen/host/tables.h"
#include "runtime/descriptor.h"

namespace braze {
namespace {

using llvm::Value;

/// The words of a chain's kernel. From `kFirstDefinition` on come the chain's definitions.
constexpr unsigned kCall = 0, kIsOneBand = 1, kBandBytes = 2, kFirstDefinition = 3;

class ChainEmitter {
 public:
  ChainEmitter(llvm::Module& out, const Module& module, const PlacedChain& chain)
      : out_(out),
        module_(module),
        chain_(chain),
        numbers_(number_symbols(module)),
        b_(out.getContext()) {}

  void emit() {
    llvm::Function* kernel = emit_kernel();
    llvm::Function* launcher = begin_body(b_, launcher_of(out_, chain_));
    // Otherwise each of the many divisions gets a second path for small numbers.
    for (llvm::Function* function : {kernel, launcher})
      function->addFnAttr(llvm::Attribute::OptimizeForSize);
    Value* call = launcher->getArg(0);
    CallEmitter indices(b_, call, numbers_);
    indices.define(chain_.definitions);
    indices.check_overflow(overflow_block(b_, call));
    Value* band_bytes = indices.index(chain_.band_bytes);
    Value* link_bytes = indices.greatest(chain_.links.bytes);
    indices.check_overflow(nullptr);
    Value* tasks = indices.index(product(extents_of(chain_.bands)));
    Value* is_one_band = b_.CreateICmpSLE(tasks, b_.getInt64(1));
    std::vector<Value*> words = {call, b_.CreateZExt(is_one_band, b_.getInt64Ty()), band_bytes};
    for (const Definition& each : chain_.definitions) words.push_back(indices.index(each.symbol));
    Value* array = store_words(b_, words);

    Value* all_bytes = b_.CreateBinaryIntrinsic(llvm::Intrinsic::sadd_sat, band_bytes, link_bytes);
    // After a failure here, the runtime ignores the launches.
    call_runtime(b_, call, offsetof(braze_call, reserve_scratch), b_.getInt64Ty(),
                 {b_.CreateSelect(is_one_band, link_bytes, all_bytes)});
    auto* whole = llvm::BasicBlock::Create(b_.getContext(), "whole", launcher);
    auto* in_bands = llvm::BasicBlock::Create(b_.getContext(), "bands", launcher);
    b_.CreateCondBr(is_one_band, whole, in_bands);
    b_.SetInsertPoint(whole);
    Value* shared =
        call_runtime(b_, call, offsetof(braze_call, reserve_shared), b_.getPtrTy(), {band_bytes});
    b_.CreateCall(kernel, {array, b_.getInt64(0), tasks, shared});
    b_.CreateRetVoid();
    b_.SetInsertPoint(in_bands);
    call_runtime(b_, call, offsetof(braze_call, queue), b_.getVoidTy(),
                 {kernel, array, b_.getInt64(words.size()), tasks,
                  b_.CreateMul(tasks, indices.index(chain_.cycles))});
    b_.CreateRetVoid();
  }

 private:
  /// The chain as a `braze_kernel`.
  llvm::Function* emit_kernel() {
    llvm::Function* kernel = begin_body(
        b_, local_function(out_, fmt::format("chain{}", chain_.first), b_.getVoidTy(),
                           {b_.getPtrTy(), b_.getInt64Ty(), b_.getInt64Ty(), b_.getPtrTy()}));
    const auto given = [&](unsigned i) {
      return word_address(b_, kernel->getArg(0), b_.getInt64(i));
    };
    Value* call = b_.CreateLoad(b_.getPtrTy(), given(kCall));
    Value* scratch = kernel->getArg(3);
    const auto links = std::span(module_.launches).subspan(chain_.first, chain_.end - chain_.first);
    unsigned most_words = 0;
    for (const PlacedLaunch& link : links)
      most_words = std::max(most_words, word_count(module_.routines[link.routine]));
    Value* words = b_.CreateAlloca(b_.getInt64Ty(), b_.getInt64(most_words));
    Value* in_place =
        b_.CreateAlloca(b_.getInt64Ty(), b_.getInt64(sizeof(braze_call) / sizeof(int64_t)));
    const auto set = [&](size_t i, Value* word) {
      b_.CreateStore(word, word_address(b_, words, b_.getInt64(i)));
    };

    b_.CreateStore(load_field(b_, call, offsetof(braze_call, run_link)),
                   field_address(b_, in_place, offsetof(braze_call, queue)));
    b_.CreateStore(call, field_address(b_, in_place, offsetof(braze_call, owner)));
    b_.CreateStore(b_.CreatePtrAdd(scratch, b_.CreateLoad(b_.getInt64Ty(), given(kBandBytes))),
                   field_address(b_, in_place, offsetof(braze_call, arena)));
    set(kFaultArgument, load_field(b_, call, offsetof(braze_call, fault)));
    CallEmitter indices(b_, call, numbers_);
    indices.load_symbols(chain_.definitions, given(kFirstDefinition));
    Value* is_one_band = b_.CreateIsNotNull(b_.CreateLoad(b_.getInt64Ty(), given(kIsOneBand)));
    Value* link_call = b_.CreateSelect(is_one_band, call, in_place);
    Value* threads =
        b_.CreateLoad(b_.getInt64Ty(), indices.symbol_address(name_of(thread_count())));
    indices.bind(thread_count(), b_.CreateSelect(is_one_band, threads, b_.getInt64(1)));

    indices.emit_loop("tasks", kernel->getArg(1), kernel->getArg(2), [&](Value* rest) {
      for (auto band = chain_.bands.rbegin(); band != chain_.bands.rend(); ++band) {
        Value* count = indices.index(extent_of(*band));
        indices.bind(*band, b_.CreateURem(rest, count));
        rest = b_.CreateUDiv(rest, count);
      }
      for (const PlacedLaunch& link : links) {
        size_t next = kFirstParameter;
        for (const Address& address : link.arguments)
          set(next++, indices.pointer_to(address, scratch));
        for (const Index& size : link.sizes) set(next++, indices.index(size));
        set(kFirstSiteArgument, b_.getInt64(link.first_site));
        b_.CreateStore(b_.getInt64(&link - module_.launches.data()),
                       field_address(b_, link_call, offsetof(braze_call, position)));
        b_.CreateCall(launcher_of(out_, module_.routines[link.routine]), {link_call, words});
      }
    });
    b_.CreateRetVoid();
    return kernel;
  }

  llvm::Module& out_;
  const Module& module_;
  const PlacedChain& chain_;
  SymbolNumbers numbers_;
  llvm::IRBuilder<> b_;
};

}  // namespace

void emit_chain(llvm::Module& out, const Module& module, const PlacedChain& chain) {
  ChainEmitter(out, module, chain).emit();
}

}  // namespace braze
