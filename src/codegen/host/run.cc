// Emits `run`, which is the host's program.

#include <cstddef>
#include <memory>

#include "codegen/host/descriptor.h"
#include "codegen/host/launch_tables.h"
#include "codegen/host/tables.h"
#include "runtime/descriptor.h"

namespace braze {
namespace {

using llvm::BasicBlock;
using llvm::Value;

class RunEmitter {
 public:
  RunEmitter(llvm::Module& out, const Module& module)
      : out_(out),
        module_(module),
        numbers_(number_symbols(module)),
        tables_(out, module, numbers_),
        b_(out.getContext()),
        function_(begin_body(b_, run_function(out))),
        call_(function_->getArg(0)),
        end_(new_block("end")),
        overflow_(overflow_block(b_, call_)) {}

  void emit() {
    function_->addFnAttr(llvm::Attribute::OptimizeForSize);
    emit_steps(module_.steps);
    b_.CreateBr(end_);
    b_.SetInsertPoint(end_);
    b_.CreateRetVoid();
  }

  void operator()(const host::Launches& stretch) { b_.CreateCall(tables_.emit(stretch), {call_}); }

  void operator()(const host::ReadSizes& read) {
    std::vector<int64_t> numbers;
    numbers.reserve(read.symbols.size());
    for (const Index& symbol : read.symbols) numbers.push_back(numbers_.at(name_of(symbol)));
    ask(offsetof(braze_call, read_sizes),
        {indices_->pointer_to(module_.places.at(read.tensor)), word_table(out_, numbers),
         b_.getInt64(numbers.size()), text(read.origin)});
  }

  void operator()(const host::Assign& assign) {
    std::vector<Value*> values;
    values.reserve(assign.definitions.size());
    for (const Definition& each : assign.definitions) values.push_back(indices_->index(each.value));
    for (size_t i = 0; i < values.size(); ++i)
      b_.CreateStore(values[i], indices_->symbol_address(name_of(assign.definitions[i].symbol)));
  }

  void operator()(const host::Check& check) {
    for (const auto& [slack, message] : check.requirements) {
      BasicBlock* fails = new_block("fails");
      go_on_if(b_.CreateIsNotNeg(indices_->index(slack)), fails);
      const llvm::IRBuilderBase::InsertPointGuard restores(b_);
      b_.SetInsertPoint(fails);
      emit_failure(b_, call_, message);
    }
  }

  void operator()(const host::Reserve& reserve) {
    const int64_t output = entry_of(reserve.tensor) - std::ssize(module_.inputs);
    if (output >= std::ssize(module_.outputs)) {
      return ask(offsetof(braze_call, reserve_block),
                 {block_of(reserve.tensor), indices_->index(reserve.bytes),
                  indices_->index(reserve.kept)});
    }
    std::vector<Value*> sizes;
    for (const Index& size : module_.outputs[output].shape) sizes.push_back(indices_->index(size));
    ask(offsetof(braze_call, allocate_output),
        {b_.getInt64(entry_of(reserve.tensor)), store_words(b_, sizes)});
  }

  void operator()(const host::ReserveScratch& scratch) {
    ask(offsetof(braze_call, reserve_scratch), {indices_->greatest(scratch.bytes)});
  }

  void operator()(const host::Swap& swap) {
    call_runtime(b_, call_, offsetof(braze_call, swap_blocks), b_.getVoidTy(),
                 {block_of(swap.state), block_of(swap.next)});
  }

  void operator()(const host::Fork& fork) {
    BasicBlock* otherwise = new_block("else");
    BasicBlock* after = new_block("joined");
    go_on_if(is_positive(fork.condition), otherwise);
    emit_steps(fork.if_true);
    b_.CreateBr(after);
    b_.SetInsertPoint(otherwise);
    emit_steps(fork.if_false);
    b_.CreateBr(after);
    b_.SetInsertPoint(after);
  }

  void operator()(const host::Repeat& repeat) {
    BasicBlock* test = new_block("while");
    BasicBlock* after = new_block("done");
    b_.CreateBr(test);
    b_.SetInsertPoint(test);
    go_on_if(is_positive(repeat.condition), after);
    ask(offsetof(braze_call, may_go_on), {});
    emit_steps(repeat.body);
    b_.CreateBr(test);
    b_.SetInsertPoint(after);
  }

 private:
  void emit_steps(const host::Steps& steps) {
    for (const host::Step::variant& step : steps) {
      // Symbols change as the run goes on, so each step loads them anew.
      indices_ = std::make_unique<CallEmitter>(b_, call_, numbers_);
      indices_->check_overflow(overflow_);
      std::visit(*this, step);
    }
  }

  BasicBlock* new_block(const char* name) {
    return BasicBlock::Create(b_.getContext(), name, function_);
  }
  Value* text(const std::string& value) { return b_.CreateGlobalString(c_string(value)); }
  [[nodiscard]] int64_t entry_of(TensorId tensor) const {
    return Polynomial::offset(module_.places.at(tensor).place);
  }
  Value* block_of(TensorId tensor) {
    return b_.getInt64(entry_of(tensor) - module_.inputs.size() - module_.outputs.size());
  }

  Value* is_positive(const Index& e) {
    return b_.CreateICmpSGT(indices_->index(e), b_.getInt64(0));
  }

  void go_on_if(Value* condition, BasicBlock* otherwise) {
    BasicBlock* next = new_block("next");
    b_.CreateCondBr(condition, next, otherwise);
    b_.SetInsertPoint(next);
  }
  /// Calls a function of the runtime that may end the run.
  void ask(size_t function, std::vector<Value*> arguments) {
    Value* answer = call_runtime(b_, call_, function, b_.getInt64Ty(), std::move(arguments));
    go_on_if(b_.CreateIsNotNull(answer), end_);
  }

  llvm::Module& out_;
  const Module& module_;
  SymbolNumbers numbers_;
  LaunchTables tables_;
  llvm::IRBuilder<> b_;
  llvm::Function* function_;
  Value* call_;
  BasicBlock* end_;
  BasicBlock* overflow_;
  /// For the current step.
  std::unique_ptr<CallEmitter> indices_;
};

}  // namespace

llvm::Function* run_function(llvm::Module& out) { return linked_function(out, "run", 1); }

void emit_run(llvm::Module& out, const Module& module) { RunEmitter(out, module).emit(); }

}  // namespace braze
