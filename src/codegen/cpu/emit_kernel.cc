#include "codegen/cpu/emit_kernel.h"

#include <algorithm>

#include "codegen/cpu/value_emitter.h"
#include "codegen/kernel_words.h"
#include "runtime/descriptor.h"

namespace braze {
namespace {

using llvm::Value;

/// The positions of the body's arguments: the entry point's begin, end and scratch, the address of
/// the sizes, and from `kWords` on, the earlier words of its argument array (see kernel_words.h).
constexpr unsigned kBegin = 0;
constexpr unsigned kEnd = 1;
constexpr unsigned kScratch = 2;
constexpr unsigned kSizes = 3;
constexpr unsigned kWords = 4;

class KernelEmitter {
 public:
  KernelEmitter(llvm::Function* body, const Function& function, const Target& target)
      : body_(body),
        function_(function),
        b_(body->getContext()),
        values_(b_, target),
        registers_(target.vector_registers) {}

  void emit(std::span<const Definition> sizes) {
    b_.SetInsertPoint(new_block("entry"));
    values_.load_symbols(sizes, body_->getArg(kSizes));
    values_.bind_fault(body_->getArg(kWords + kFaultArgument),
                       body_->getArg(kWords + kFirstSiteArgument));
    for (unsigned i = kWords + kFirstParameter; i < body_->arg_size(); ++i) {
      const auto buffer = static_cast<BufferId>(i - kWords - kFirstParameter);
      body_->getArg(i)->setName(function_.buffers[buffer].name);
      values_.bind(buffer, body_->getArg(i));
    }
    emit_tasks();
    b_.CreateRetVoid();
  }

 private:
  llvm::BasicBlock* new_block(const llvm::Twine& name) {
    return llvm::BasicBlock::Create(b_.getContext(), name, body_);
  }

  llvm::AllocaInst* on_stack(uint64_t bytes, const llvm::Twine& name) {
    llvm::IRBuilder<> entry(&body_->getEntryBlock(), body_->getEntryBlock().begin());
    llvm::AllocaInst* slot =
        entry.CreateAlloca(llvm::ArrayType::get(b_.getInt8Ty(), bytes), nullptr, name);
    slot->setAlignment(llvm::Align(std::min<uint64_t>(
        llvm::PowerOf2Ceil(std::max<uint64_t>(bytes, 1)), BRAZE_BUFFER_ALIGNMENT)));
    return slot;
  }

  /// Emits the loop over tasks. Only the first task's number is divided into a counter for each
  /// axis. After that, the counters advance like an odometer.
  void emit_tasks() {
    const Axes& axes = function_.tasks;
    std::vector<Value*> counters(axes.size());
    Value* rest = body_->getArg(kBegin);
    for (size_t i = axes.size(); i-- > 0;) {
      counters[i] = on_stack(sizeof(int64_t), "task");
      Value* extent = values_.index(max(extent_of(axes[i]), 1));
      b_.CreateStore(i == 0 ? rest : b_.CreateURem(rest, extent), counters[i]);
      rest = b_.CreateUDiv(rest, extent);
    }
    values_.emit_loop("tasks", body_->getArg(kBegin), body_->getArg(kEnd), [&](Value*) {
      Value* carry = b_.getTrue();
      for (size_t i = axes.size(); i-- > 0;) {
        Value* counter = b_.CreateLoad(b_.getInt64Ty(), counters[i]);
        values_.bind(axes[i], counter);
        Value* next = b_.CreateAdd(counter, b_.CreateZExt(carry, b_.getInt64Ty()));
        carry = i == 0 ? b_.getFalse() : b_.CreateICmpEQ(next, values_.index(extent_of(axes[i])));
        b_.CreateStore(b_.CreateSelect(carry, b_.getInt64(0), next), counters[i]);
      }
      emit_block(function_.body);
    });
  }

  void emit_block(const Block& block) {
    const auto adds_dot = [&](const Stmt& stmt) {
      const auto* store = std::get_if<Store>(&stmt);
      return store != nullptr && store->combiner == Op::Add && store->value.is(Op::Dot);
    };
    for (auto next = block.begin(); next != block.end();) {
      if (const auto end = std::find_if_not(next, block.end(), adds_dot); end != next) {
        constexpr int kOperandRegisters = 6;
        const int sums = values_.store_dots({std::exchange(next, end), end});
        are_registers_full_ = 2 * sums + kOperandRegisters > registers_;
        continue;
      }
      const Stmt& stmt = *next++;
      if (const auto* loop = std::get_if<Loop>(&stmt)) {
        loop->condition ? emit_if_any(*loop->condition, *loop) : emit(*loop);
      } else if (const auto* store = std::get_if<Store>(&stmt)) {
        values_.store(*store);
        if (are_registers_full_ && store->combiner) keep_last_store_in_memory();
      } else if (const auto* hint = std::get_if<Prefetch>(&stmt)) {
        values_.prefetch(*hint, function_.buffers[hint->buffer].dtype);
      } else {
        emit(std::get<Allocate>(stmt));
      }
    }
  }

  /// For the totals that a tile's sums are added to. LLVM would give them registers, and then move
  /// each one to the stack and back twice in every step.
  void keep_last_store_in_memory() {
    if (auto* store = llvm::dyn_cast<llvm::StoreInst>(&b_.GetInsertBlock()->back()))
      store->setVolatile(true);
  }

  void emit_if_any(const Expr& condition, const Loop& loop) {
    llvm::BasicBlock* needed = new_block("needed");
    llvm::BasicBlock* after = new_block("needed.end");
    values_.in_scope([&] {
      Value* holds = values_.value(condition);
      b_.CreateCondBr(condition->lanes > 1 ? b_.CreateOrReduce(holds) : holds, needed, after);
      b_.SetInsertPoint(needed);
      emit(loop);
    });
    b_.CreateBr(after);
    after->moveAfter(b_.GetInsertBlock());
    b_.SetInsertPoint(after);
  }

  void emit(const Loop& loop) {
    const Index& extent = extent_of(loop.variable);
    // A loop of at most one iteration is a branch.
    const bool once = prove_at_most(extent, 1);
    Value* count = values_.index(extent);
    if (!once) {
      return values_.emit_loop(name_of(loop.variable).substr(1), b_.getInt64(0), count,
                               [&](Value* counter) {
                                 values_.bind(loop.variable, counter);
                                 emit_block(loop.body);
                                 are_registers_full_ = false;
                               });
    }
    llvm::BasicBlock* body = new_block("once");
    llvm::BasicBlock* after = new_block("once.end");
    b_.CreateCondBr(b_.CreateICmpSGT(count, b_.getInt64(0)), body, after);
    b_.SetInsertPoint(body);
    values_.bind(loop.variable, b_.getInt64(0));
    values_.in_scope([&] { emit_block(loop.body); });
    b_.CreateBr(after);
    after->moveAfter(b_.GetInsertBlock());
    b_.SetInsertPoint(after);
  }

  void emit(const Allocate& allocate) {
    const Buffer& buffer = function_.buffers[allocate.buffer];
    values_.bind(
        allocate.buffer,
        allocate.scratch_offset
            ? b_.CreatePtrAdd(body_->getArg(kScratch), values_.index(*allocate.scratch_offset),
                              buffer.name)
            : on_stack(Polynomial::offset(allocate.size) * size_of(buffer.dtype), buffer.name));
  }

  llvm::Function* body_;
  const Function& function_;
  llvm::IRBuilder<> b_;
  ValueEmitter values_;
  int registers_;
  /// Whether the innermost loop so far has a tile of sums that leaves no registers for as many
  /// totals.
  bool are_registers_full_ = false;
};

}  // namespace

llvm::Function* emit_cpu_kernel(llvm::Module& out, const Routine& routine, const Function& function,
                                const Target& target) {
  llvm::IRBuilder<> b(out.getContext());
  llvm::Type* word = b.getInt64Ty();
  llvm::Type* pointer = b.getPtrTy();
  const auto create = [&](const std::vector<llvm::Type*>& parameters, const std::string& name) {
    return llvm::Function::Create(llvm::FunctionType::get(b.getVoidTy(), parameters, false),
                                  llvm::GlobalValue::InternalLinkage, name, out);
  };

  // The body is a function of its own, since only parameters can be declared not to overlap.
  std::vector<llvm::Type*> parameters = {word, word, pointer, pointer, pointer, word};
  const auto first_buffer = static_cast<int>(parameters.size());
  for (const Buffer& buffer : function.buffers) {
    if (buffer.storage != Storage::Local) parameters.push_back(pointer);
  }
  const std::string& label = routine.label;
  llvm::Function* body = create(parameters, function.name + (label.empty() ? "" : "." + label));
  for (llvm::Argument& argument : body->args()) {
    const BufferId buffer = static_cast<int>(argument.getArgNo()) - first_buffer;
    if (argument.getType() == pointer && (buffer < 0 || !may_be_aliased(function.buffers, buffer)))
      argument.addAttr(llvm::Attribute::NoAlias);
  }
  KernelEmitter(body, function, target).emit(routine.sizes);

  llvm::Function* entry = create({pointer, word, word, pointer}, function.name + ".entry");
  b.SetInsertPoint(llvm::BasicBlock::Create(b.getContext(), "entry", entry));
  std::vector<Value*> arguments = {
      entry->getArg(1), entry->getArg(2), entry->getArg(3),
      b.CreateConstGEP1_64(word, entry->getArg(0), first_size_word(routine))};
  const std::vector<Argument> given = arguments_of(routine);
  for (int i = kWords; i < std::ssize(parameters); ++i) {
    const size_t position =
        i < first_buffer
            ? i - kWords
            : kFirstParameter + (std::ranges::find(given, argument_of(function, i - first_buffer)) -
                                 given.begin());
    arguments.push_back(
        b.CreateLoad(parameters[i], b.CreateConstGEP1_64(word, entry->getArg(0), position)));
  }
  b.CreateCall(body, arguments);
  b.CreateRetVoid();
  return entry;
}

}  // namespace braze
