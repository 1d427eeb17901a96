// The host's side of an artifact, laid out as runtime/descriptor.h declares it.

#include <algorithm>
#include <cstddef>

#include "codegen/cpu/emitter.h"
#include "ir/diagnostics.h"
#include "runtime/descriptor.h"

namespace braze {
namespace {

using llvm::Constant;
using llvm::Value;

class DescriptorEmitter {
 public:
  DescriptorEmitter(llvm::Module& out, const Module& module, const Target& target)
      : out_(out), module_(module), target_(target), b_(out.getContext()) {
    ports_ = module.inputs;
    ports_.insert(ports_.end(), module.outputs.begin(), module.outputs.end());
  }

  void emit(std::span<llvm::Function* const> launchers, const CudaProgram& device) {
    Constant* descriptor = record({
        text(target_.name),
        text(target_.features),
        number(std::ssize(module_.symbols)),
        table(module_.symbols, [&](const Index& e) { return symbol(e); }),
        number(std::ssize(module_.inputs)),
        number(std::ssize(module_.outputs)),
        table(ports_, [&](const PortType& type) { return port(type); }),
        table(module_.requirements, [&](const Requirement& r) { return text(r.message); }),
        table(module_.sites, [&](const std::string& site) { return text(site); }),
        emit_measure(),
        emit_run(launchers),
        target_.is_gpu() ? cuda_code(device) : llvm::ConstantPointerNull::get(b_.getPtrTy()),
    });
    global(descriptor, llvm::GlobalValue::ExternalLinkage)->setName(BRAZE_DESCRIPTOR_SYMBOL);
  }

 private:
  llvm::GlobalVariable* global(Constant* contents, llvm::GlobalValue::LinkageTypes linkage =
                                                       llvm::GlobalValue::PrivateLinkage) {
    return new llvm::GlobalVariable(out_, contents->getType(), true, linkage, contents);
  }
  Constant* number(int64_t value) { return b_.getInt64(value); }
  /// With a zero after them.
  llvm::GlobalVariable* raw(const std::string& bytes) {
    return global(llvm::ConstantDataArray::getString(b_.getContext(), bytes));
  }
  llvm::GlobalVariable* text(const std::string& value) { return raw(without_nul(value)); }
  Constant* record(llvm::ArrayRef<Constant*> fields) {
    return llvm::ConstantStruct::getAnon(b_.getContext(), fields);
  }

  template <typename Item>
  Constant* table(const std::vector<Item>& items,
                  const std::function<Constant*(const std::type_identity_t<Item>&)>& entry) {
    std::vector<Constant*> entries;
    entries.reserve(items.size());
    for (const Item& item : items) entries.push_back(entry(item));
    return global(record(entries));
  }

  Constant* symbol(const Index& e) {
    const Interval range = interval_of(e);
    return record({text(given_name(*as_atom(e))), number(range.min), number(range.max)});
  }

  Constant* port(const PortType& type) {
    if (type.name.find('\0') != std::string::npos) {
      refuse("{:?}: the name of an input or output cannot hold a NUL character", type.name);
    }
    const auto axis = [&](const Index& size) {
      const auto found = std::ranges::find(module_.symbols, size);
      return record(
          {text(found == module_.symbols.end() ? to_string(size) : given_name(*as_atom(size))),
           number(size.constant().value_or(-1)),
           number(found == module_.symbols.end() ? -1 : found - module_.symbols.begin())});
    };
    return record({text(type.name), number(static_cast<int64_t>(type.dtype)),
                   number(std::ssize(type.shape)), table(type.shape, axis)});
  }

  Constant* cuda_code(const CudaProgram& device) {
    std::vector<Constant*> kernels;
    for (const Routine& routine : module_.routines) {
      for (const Function& variant : routine.variants) {
        const auto locals = std::ranges::count(variant.buffers, Storage::Local, &Buffer::storage);
        const int64_t arguments = std::ssize(variant.buffers) - locals +
                                  std::ssize(device.kernels[kernels.size()].arguments);
        kernels.push_back(record({text(variant.name),
                                  number(int64_t{variant.team->size} * variant.team->per_block),
                                  number(arguments)}));
      }
    }
    const auto image = [&](const std::string& bytes, bool is_ptx) {
      llvm::GlobalVariable* contents = raw(bytes);
      contents->setAlignment(llvm::Align(16));
      return record({number(target_.cuda_architecture), number(is_ptx ? 1 : 0), contents});
    };
    const std::array images = {image(device.binary.cubin, false), image(device.binary.ptx, true)};
    return global(record({number(std::ssize(kernels)), global(record(kernels)),
                          number(std::ssize(images)), global(record(images))}));
  }

  llvm::Function* begin_function(const char* name, llvm::Type* result, size_t pointers) {
    const std::vector<llvm::Type*> parameters(pointers, b_.getPtrTy());
    auto* function = llvm::Function::Create(llvm::FunctionType::get(result, parameters, false),
                                            llvm::GlobalValue::InternalLinkage, name, out_);
    b_.SetInsertPoint(llvm::BasicBlock::Create(b_.getContext(), "entry", function));
    return function;
  }

  Value* word_at(Value* base, size_t i) { return b_.CreateConstGEP1_64(b_.getInt64Ty(), base, i); }

  llvm::Function* emit_measure() {
    llvm::Function* function = begin_function("measure", b_.getInt64Ty(), 2);
    ValueEmitter values(b_, target_);
    values.load_symbols(module_.symbols, function->getArg(0));
    values.check_overflow();

    std::vector<Index> sizes(BRAZE_MEASURE_AXES);
    sizes[BRAZE_MEASURE_ARENA_BYTES] = module_.arena_bytes;
    Index& scratch = sizes[BRAZE_MEASURE_SCRATCH_BYTES];
    for (const Routine& routine : module_.routines) {
      for (const Function& variant : routine.variants)
        scratch = max(scratch, variant.scratch_bytes);
    }
    for (const PortType& type : ports_)
      sizes.insert(sizes.end(), type.shape.begin(), type.shape.end());
    for (size_t i = 0; i < sizes.size(); ++i)
      b_.CreateStore(values.index(sizes[i]), word_at(function->getArg(1), i));

    Value* verdict = number(BRAZE_MEASURE_OK);
    for (int64_t i = std::ssize(module_.requirements) - 1; i >= 0; --i) {
      verdict = b_.CreateSelect(b_.CreateIsNeg(values.index(module_.requirements[i].slack)),
                                number(i), verdict);
    }
    b_.CreateRet(b_.CreateSelect(values.overflowed(), number(BRAZE_MEASURE_OVERFLOW), verdict));
    return function;
  }

  llvm::Function* emit_run(std::span<llvm::Function* const> launchers) {
    llvm::Function* function = begin_function("run", b_.getVoidTy(), 1);
    Value* call = function->getArg(0);
    const auto field = [&](size_t offset) {
      return b_.CreateLoad(b_.getPtrTy(), b_.CreatePtrAdd(call, b_.getInt64(offset)));
    };
    size_t most_arguments = 0;
    for (const Call& launch : module_.calls)
      most_arguments = std::max(most_arguments, launch.arguments.size());
    Value* words = b_.CreateAlloca(b_.getInt64Ty(), b_.getInt64(kFirstParameter + most_arguments));
    ValueEmitter values(b_, target_);
    values.load_symbols(module_.symbols, field(offsetof(braze_call, symbols)));
    b_.CreateStore(field(offsetof(braze_call, symbols)), word_at(words, kSymbolsArgument));
    b_.CreateStore(field(offsetof(braze_call, fault)), word_at(words, kFaultArgument));

    const auto pointer_to = [&](const Address& address) -> Value* {
      if (address.space == Address::Space::Port) {
        return b_.CreateLoad(b_.getPtrTy(), word_at(field(offsetof(braze_call, tensors)),
                                                    Polynomial::offset(address.place)));
      }
      const size_t base = address.space == Address::Space::Arena ? offsetof(braze_call, arena)
                                                                 : offsetof(braze_call, weights);
      return b_.CreatePtrAdd(field(base), values.index(address.place));
    };
    size_t next = 0;
    const auto launch_up_to = [&](size_t end) {
      for (; next < end; ++next) {
        const auto& [routine, arguments, first_site] = module_.calls[next];
        b_.CreateStore(number(first_site), word_at(words, kFirstSiteArgument));
        for (size_t i = 0; i < arguments.size(); ++i) {
          Value* pointer =
              b_.CreatePtrAdd(pointer_to(arguments[i]), values.index(arguments[i].offset));
          b_.CreateStore(pointer, word_at(words, kFirstParameter + i));
        }
        b_.CreateCall(launchers[routine], {call, words});
      }
    };
    for (const Repetition& loop : module_.repetitions) {
      launch_up_to(loop.first);
      values.emit_loop("steps", number(0), values.index(extent_of(loop.step)), [&](Value* step) {
        values.bind(loop.step, step);
        launch_up_to(loop.end);
      });
    }
    launch_up_to(module_.calls.size());
    b_.CreateRetVoid();
    return function;
  }

  llvm::Module& out_;
  const Module& module_;
  const Target& target_;
  llvm::IRBuilder<> b_;
  std::vector<PortType> ports_;
};

}  // namespace

Launcher::Launcher(llvm::Module& out, const std::string& name, std::span<const Index> symbols,
                   const Target& target)
    : b_(out.getContext()),
      function_(llvm::Function::Create(
          llvm::FunctionType::get(b_.getVoidTy(), {b_.getPtrTy(), b_.getPtrTy()}, false),
          llvm::GlobalValue::InternalLinkage, name + ".launch", out)),
      values_(b_, target) {
  b_.SetInsertPoint(llvm::BasicBlock::Create(b_.getContext(), "entry", function_));
  values_.load_symbols(symbols, b_.CreateIntToPtr(word(kSymbolsArgument), b_.getPtrTy()));
}

Value* Launcher::word(unsigned position) {
  return b_.CreateLoad(b_.getInt64Ty(),
                       b_.CreateConstGEP1_64(b_.getInt64Ty(), function_->getArg(1), position));
}

Value* Launcher::call_runtime(size_t offset, llvm::Type* result, std::vector<Value*> arguments) {
  Value* call = function_->getArg(0);
  arguments.insert(arguments.begin(), call);
  std::vector<llvm::Type*> types(arguments.size());
  std::ranges::transform(arguments, types.begin(), &Value::getType);
  Value* callee = b_.CreateLoad(b_.getPtrTy(), b_.CreatePtrAdd(call, b_.getInt64(offset)));
  return b_.CreateCall(llvm::FunctionType::get(result, types, false), callee, arguments);
}

void Launcher::finish_if(Value* condition, const Guard& sizes, const std::function<void()>& emit) {
  for (const Index& slack : sizes)
    condition = b_.CreateAnd(condition, b_.CreateIsNotNeg(values_.index(slack)));
  auto* taken = llvm::BasicBlock::Create(b_.getContext(), "taken", function_);
  auto* next = llvm::BasicBlock::Create(b_.getContext(), "next", function_);
  b_.CreateCondBr(condition, taken, next);
  b_.SetInsertPoint(taken);
  values_.in_scope(emit);
  b_.CreateRetVoid();
  b_.SetInsertPoint(next);
}

llvm::Function* Launcher::finish() {
  b_.CreateRetVoid();
  return function_;
}

void emit_descriptor(llvm::Module& out, const Module& module,
                     std::span<llvm::Function* const> launchers, const CudaProgram& device,
                     const Target& target) {
  DescriptorEmitter(out, module, target).emit(launchers, device);
}

}  // namespace braze
