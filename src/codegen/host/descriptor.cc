// The host's side of an artifact, laid out as runtime/descriptor.h declares it.

#include "codegen/host/descriptor.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstddef>

#include "codegen/host/call_emitter.h"
#include "codegen/host/tables.h"
#include "ir/diagnostics.h"
#include "ir/graph/symbols.h"
#include "runtime/descriptor.h"

namespace braze {
namespace {

using llvm::Constant;
using llvm::Value;

class DescriptorEmitter {
 public:
  DescriptorEmitter(llvm::Module& out, const Module& module, const Target& target)
      : out_(out),
        module_(module),
        target_(target),
        b_(out.getContext()),
        given_(std::span(module.symbols).first(module.given_symbols)),
        given_names_(names_of(given_)),
        numbers_(number_symbols(module)) {
    ports_ = module.inputs;
    ports_.insert(ports_.end(), module.outputs.begin(), module.outputs.end());
  }

  void emit(const CudaProgram& device) {
    std::vector<int64_t> settings(kSettingCount, -1);
    static_assert(kSettingCount == BRAZE_SETTING_COUNT);
    for (const auto& [which, symbol] : module_.settings)
      settings[static_cast<size_t>(which)] = number_of(symbol);
    Constant* descriptor = sized_record<braze_descriptor>({
        text(target_.name),
        text(target_.features),
        number(std::ssize(given_)),
        table(module_.symbols, [&](const Index& e) { return symbol(e); }),
        number(std::ssize(module_.inputs)),
        number(std::ssize(module_.outputs)),
        table(ports_, [&](const PortType& type) { return port(type); }),
        table(module_.requirements, [&](const Requirement& r) { return text(r.message); }),
        table(module_.sites, [&](const std::string& site) { return text(site); }),
        emit_measure(),
        run_function(out_),
        target_.is_gpu() ? cuda_code(device) : null(),
        needs(device),
        number(std::ssize(module_.symbols) - std::ssize(given_)),
        number(module_.block_count),
        numbers(settings),
    });
    new llvm::GlobalVariable(out_, descriptor->getType(), true, llvm::GlobalValue::ExternalLinkage,
                             descriptor, BRAZE_DESCRIPTOR_SYMBOL);
  }

 private:
  /// A global constant that holds `contents`. Equal contents share one global.
  llvm::GlobalVariable* global(Constant* contents) {
    llvm::GlobalVariable*& known = globals_[contents];
    return known = known ? known : private_constant(out_, contents);
  }
  Constant* null() { return llvm::ConstantPointerNull::get(b_.getPtrTy()); }
  Constant* number(int64_t value) { return b_.getInt64(value); }
  Constant* numbers(const std::vector<int64_t>& values) {
    return values.empty() ? null() : global(llvm::ConstantDataArray::get(b_.getContext(), values));
  }
  /// A global that holds `bytes` and a terminating NUL.
  llvm::GlobalVariable* raw(const std::string& bytes) {
    return global(llvm::ConstantDataArray::getString(b_.getContext(), bytes));
  }
  llvm::GlobalVariable* text(const std::string& value) { return raw(c_string(value)); }
  Constant* record(llvm::ArrayRef<Constant*> fields) {
    return llvm::ConstantStruct::getAnon(b_.getContext(), fields);
  }

  /// A `Record` made of its `size` and then `fields`, of one word each. The runtime reads any later
  /// fields as zero.
  template <typename Record>
  Constant* sized_record(std::vector<Constant*> fields) {
    static_assert(offsetof(Record, size) == 0);
    fields.insert(fields.begin(), number(sizeof(int64_t) * (fields.size() + 1)));
    return record(fields);
  }

  template <typename Item>
  Constant* table(const std::vector<Item>& items,
                  const std::function<Constant*(const std::type_identity_t<Item>&)>& entry) {
    std::vector<Constant*> entries;
    entries.reserve(items.size());
    for (const Item& item : items) entries.push_back(entry(item));
    return global(record(entries));
  }

  Constant* needs(const CudaProgram& device) {
    std::vector<std::string_view> names;
    if (std::ranges::any_of(device.kernels, [](auto& k) { return k.dynamic_shared_bytes > 0; }))
      names.emplace_back(BRAZE_NEEDS_DYNAMIC_SHARED_MEMORY);
    names.insert(names.end(), {BRAZE_NEEDS_HOST_PROGRAM, BRAZE_NEEDS_LAUNCH_QUEUE});
    const auto may_grow = [&](const PortAlias& alias) {
      return product(ports_[alias.output_port].shape) != product(ports_[alias.input_port].shape);
    };
    if (std::ranges::any_of(module_.aliases, may_grow))
      names.emplace_back(BRAZE_NEEDS_GROWING_ALIASES);
    return text(fmt::to_string(fmt::join(names, ",")));
  }

  /// The position of `size` among the symbols that a run is given, or -1.
  [[nodiscard]] int64_t number_of(const Index& size) const {
    const Atom* atom = as_atom(size);
    return atom != nullptr && given_names_.contains(atom->name) ? numbers_.at(atom->name) : -1;
  }
  [[nodiscard]] bool is_given(const Index& size) const { return mentions_only(size, given_names_); }

  Constant* symbol(const Index& e) {
    const Interval range = interval_of(e);
    return record({text(given_name(*as_atom(e))), number(range.min), number(range.max)});
  }

  Constant* port(const PortType& type) {
    if (type.name.find('\0') != std::string::npos) {
      refuse("{:?}: the name of an input or output cannot hold a NUL character", type.name);
    }
    const auto axis = [&](const Index& size) {
      const int64_t symbol = number_of(size);
      return record({text(symbol < 0 ? to_string(size) : given_name(*as_atom(size))),
                     number(size.constant().value_or(-1)), number(symbol)});
    };
    std::vector<int64_t> elements, aliases;
    for (const Index& symbol : type.defines) elements.push_back(number_of(symbol));
    for (const auto& [output, input] : module_.aliases) {
      if (output == &type - ports_.data()) aliases.push_back(input);
    }
    const bool is_computed =
        !std::ranges::all_of(type.shape, [&](const Index& size) { return is_given(size); });
    return sized_record<braze_port>({text(type.name), number(static_cast<int64_t>(type.dtype)),
                                     number(std::ssize(type.shape)), table(type.shape, axis),
                                     numbers(elements), number(std::ssize(aliases)),
                                     numbers(aliases), number(is_computed ? 1 : 0)});
  }

  Constant* cuda_code(const CudaProgram& device) {
    std::vector<Constant*> kernels;
    for (const Routine& routine : module_.routines) {
      for (const Function& variant : routine.variants) {
        const auto locals = std::ranges::count(variant.buffers, Storage::Local, &Buffer::storage);
        const int64_t arguments = std::ssize(variant.buffers) - locals +
                                  std::ssize(device.kernels[kernels.size()].arguments);
        kernels.push_back(sized_record<braze_cuda_kernel>(
            {text(variant.name), number(int64_t{variant.team->size} * variant.team->per_block),
             number(arguments), number(device.kernels[kernels.size()].dynamic_shared_bytes)}));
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

  llvm::Function* emit_measure() {
    llvm::Function* function = begin_body(
        b_, local_function(out_, "measure", b_.getInt64Ty(), {b_.getPtrTy(), b_.getPtrTy()}));
    function->addFnAttr(llvm::Attribute::OptimizeForSize);
    IndexEmitter indices(b_);
    indices.load_on_demand([&](const std::string& name) {
      return load_word(b_, function->getArg(0), number(numbers_.at(name)));
    });
    auto* overflow = llvm::BasicBlock::Create(b_.getContext(), "overflow", function);
    llvm::IRBuilder<>(overflow).CreateRet(number(BRAZE_MEASURE_OVERFLOW));
    indices.check_overflow(overflow);

    std::vector<Index> sizes(BRAZE_MEASURE_AXES);
    sizes[BRAZE_MEASURE_ARENA_BYTES] = module_.arena_bytes;
    sizes[BRAZE_MEASURE_SCRATCH_BYTES] = braze::symbol("$scratch");
    indices.bind(sizes[BRAZE_MEASURE_SCRATCH_BYTES], indices.greatest(module_.scratch.bytes));
    for (const PortType& type : ports_) {
      for (const Index& size : type.shape) sizes.push_back(is_given(size) ? size : -1);
    }
    Slots slots(b_);
    std::vector<int64_t> slot_numbers;
    slot_numbers.reserve(sizes.size());
    for (const Index& size : sizes)
      slot_numbers.push_back(
          slots.add(Polynomial::digest(size), [&] { return indices.index(size); }));
    Value* known = slots.store();
    Value* choices = word_table(out_, slot_numbers);
    indices.emit_loop("sizes", number(0), number(std::ssize(sizes)), [&](Value* i) {
      b_.CreateStore(load_word(b_, known, load_word(b_, choices, i)),
                     word_address(b_, function->getArg(1), i));
    });

    Value* verdict = number(BRAZE_MEASURE_OK);
    for (int64_t i = std::ssize(module_.requirements) - 1; i >= 0; --i) {
      verdict = b_.CreateSelect(b_.CreateIsNeg(indices.index(module_.requirements[i].slack)),
                                number(i), verdict);
    }
    b_.CreateRet(verdict);
    return function;
  }

  llvm::Module& out_;
  const Module& module_;
  const Target& target_;
  llvm::IRBuilder<> b_;
  std::span<const Index> given_;
  SymbolNames given_names_;
  SymbolNumbers numbers_;
  std::vector<PortType> ports_;
  std::unordered_map<Constant*, llvm::GlobalVariable*> globals_;
};

}  // namespace

void emit_descriptor(llvm::Module& out, const Module& module, const CudaProgram& device,
                     const Target& target) {
  DescriptorEmitter(out, module, target).emit(device);
}

}  // namespace braze
