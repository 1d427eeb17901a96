// Emits `run`, which is the host's program.

#include <cstddef>
#include <map>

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
  RunEmitter(llvm::Module& out, const Module& module, std::span<llvm::Function* const> launchers)
      : out_(out),
        module_(module),
        b_(out.getContext()),
        function_(begin_host_function(b_, out, "run", b_.getVoidTy(), 1)),
        call_(function_->getArg(0)),
        symbols_(load_field(b_, call_, offsetof(braze_call, symbols))),
        tables_(b_, module, call_, launchers),
        end_(new_block("end")),
        overflow_(new_block("overflow")) {
    for (const Index& symbol : module.symbols) numbers_.emplace(name_of(symbol), numbers_.size());
  }

  llvm::Function* emit() {
    // Unrolling the launches of a long program would take LLVM far more time than it saves.
    if (module_.steps.size() > 1) function_->addFnAttr(llvm::Attribute::OptimizeForSize);
    emit_steps(module_.steps);
    b_.CreateBr(end_);
    b_.SetInsertPoint(overflow_);
    fail("the model's sizes overflow");
    b_.SetInsertPoint(end_);
    b_.CreateRetVoid();
    return function_;
  }

  void operator()(const host::Launches& stretch) {
    IndexEmitter indices = current_indices();
    tables_.emit(stretch, indices);
  }

  void operator()(const host::ReadSizes& read) {
    std::vector<int64_t> numbers;
    numbers.reserve(read.symbols.size());
    for (const Index& symbol : read.symbols) numbers.push_back(numbers_.at(name_of(symbol)));
    IndexEmitter indices = current_indices();
    ask(offsetof(braze_call, read_sizes),
        {tables_.pointer_to(module_.places.at(read.tensor), indices), word_table(out_, numbers),
         b_.getInt64(numbers.size()), text(read.origin)});
  }

  void operator()(const host::Assign& assign) {
    IndexEmitter indices = checked_indices();
    std::vector<Value*> values;
    values.reserve(assign.definitions.size());
    for (const Definition& each : assign.definitions) values.push_back(indices.index(each.value));
    for (size_t i = 0; i < values.size(); ++i)
      b_.CreateStore(values[i], address_of(name_of(assign.definitions[i].symbol)));
  }

  void operator()(const host::Check& check) {
    IndexEmitter indices = checked_indices();
    for (const auto& [slack, message] : check.requirements) {
      BasicBlock* fails = new_block("fails");
      go_on_if(b_.CreateIsNotNeg(indices.index(slack)), fails);
      const llvm::IRBuilderBase::InsertPointGuard restores(b_);
      b_.SetInsertPoint(fails);
      fail(message);
    }
  }

  void operator()(const host::Reserve& reserve) {
    IndexEmitter indices = checked_indices();
    const int64_t output = entry_of(reserve.tensor) - std::ssize(module_.inputs);
    if (output >= std::ssize(module_.outputs)) {
      return ask(
          offsetof(braze_call, reserve_block),
          {block_of(reserve.tensor), indices.index(reserve.bytes), indices.index(reserve.kept)});
    }
    std::vector<Value*> sizes;
    for (const Index& size : module_.outputs[output].shape) sizes.push_back(indices.index(size));
    ask(offsetof(braze_call, allocate_output),
        {b_.getInt64(entry_of(reserve.tensor)), store_words(b_, sizes)});
  }

  void operator()(const host::ReserveScratch& scratch) {
    IndexEmitter indices = checked_indices();
    indices.define(scratch.definitions);
    ask(offsetof(braze_call, reserve_scratch), {indices.index(scratch.bytes)});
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
    for (const host::Step::variant& step : steps) std::visit(*this, step);
  }

  BasicBlock* new_block(const char* name) {
    return BasicBlock::Create(b_.getContext(), name, function_);
  }
  Value* text(const std::string& value) { return b_.CreateGlobalString(c_string(value)); }
  Value* address_of(const std::string& symbol) {
    return word_address(b_, symbols_, b_.getInt64(numbers_.at(symbol)));
  }
  [[nodiscard]] int64_t entry_of(TensorId tensor) const {
    return Polynomial::offset(module_.places.at(tensor).place);
  }
  Value* block_of(TensorId tensor) {
    return b_.getInt64(entry_of(tensor) - module_.inputs.size() - module_.outputs.size());
  }

  /// Symbols change as the run goes on, so each step loads them anew.
  IndexEmitter current_indices() {
    IndexEmitter indices(b_);
    indices.load_on_demand([this](const std::string& name) {
      return b_.CreateLoad(b_.getInt64Ty(), address_of(name));
    });
    return indices;
  }
  IndexEmitter checked_indices() {
    IndexEmitter indices = current_indices();
    indices.check_overflow(overflow_);
    return indices;
  }
  Value* is_positive(const Index& e) {
    return b_.CreateICmpSGT(checked_indices().index(e), b_.getInt64(0));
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
  void fail(const std::string& message) {
    call_runtime(b_, call_, offsetof(braze_call, fail), b_.getVoidTy(), {text(message)});
    b_.CreateBr(end_);
  }

  llvm::Module& out_;
  const Module& module_;
  llvm::IRBuilder<> b_;
  llvm::Function* function_;
  Value* call_;
  Value* symbols_;
  LaunchTables tables_;
  BasicBlock* end_;
  BasicBlock* overflow_;
  std::map<std::string, int64_t> numbers_;
};

}  // namespace

llvm::Function* emit_run(llvm::Module& out, const Module& module,
                         std::span<llvm::Function* const> launchers) {
  return RunEmitter(out, module, launchers).emit();
}

}  // namespace braze
