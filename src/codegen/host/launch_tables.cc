#include "codegen/host/launch_tables.h"

#include <algorithm>
#include <cstddef>
#include <numeric>

#include "codegen/host/launcher.h"
#include "codegen/host/tables.h"
#include "codegen/kernel_words.h"
#include "runtime/descriptor.h"

namespace braze {
namespace {

using llvm::Value;

/// The columns of the table of launches. A launch's arguments run from its own `kFirstArgument` up
/// to the next row's.
constexpr int kRoutine = 0, kFirstSite = 1, kPosition = 2, kFirstArgument = 3, kLaunchColumns = 4;
/// The columns of the table of arguments. An address is `base + multiple * unit + constant`.
/// `kUnit` holds the number of a slot (see `Slots`). `kBase` holds one too, or `~position` for an
/// entry of `braze_call::tensors`.
constexpr int kBase = 0, kUnit = 1, kMultiple = 2, kConstant = 3, kArgumentColumns = 4;

/// Returns a function that loads a given column from row `number` of `table`.
auto row(llvm::IRBuilder<>& b, Value* table, Value* number, int columns) {
  Value* start = word_address(b, table, b.CreateMul(number, b.getInt64(columns)));
  return [&b, start](int column) { return load_word(b, start, b.getInt64(column)); };
}

Value* pointer_in(llvm::IRBuilder<>& b, const std::function<Value*(int)>& argument, Value* slots,
                  Value* tensors) {
  Value* base = argument(kBase);
  Value* holder = b.CreateSelect(b.CreateIsNeg(base), word_address(b, tensors, b.CreateNot(base)),
                                 word_address(b, slots, base));
  Value* bytes = b.CreateMul(argument(kMultiple), load_word(b, slots, argument(kUnit)));
  return b.CreatePtrAdd(b.CreateLoad(b.getPtrTy(), holder),
                        b.CreateAdd(bytes, argument(kConstant)));
}

/// `e` as `multiple * unit + constant`, so that its multiples can share a slot.
struct Factored {
  Index unit;
  int64_t multiple = 0;
};

Factored factored(const Index& e) {
  const auto terms = Polynomial::terms(e);
  std::vector<Term> reduced(terms.begin(), terms.end());
  int64_t multiple = 0;
  for (const Term& term : terms) multiple = std::gcd(multiple, term.coefficient);
  for (Term& term : reduced) term.coefficient /= multiple;
  return {Polynomial::from(std::move(reduced), 0), multiple};
}

}  // namespace

LaunchTables::LaunchTables(llvm::IRBuilder<>& b, const Module& module, Value* call,
                           std::span<llvm::Function* const> launchers)
    : b_(b), out_(*b.GetInsertBlock()->getModule()), module_(module), call_(call) {
  std::vector<llvm::Constant*> pointers(launchers.begin(), launchers.end());
  for (const PlacedChain& chain : module.chains)
    pointers.push_back(emit_chain_launcher(out_, module, chain, launchers));
  launchers_ = private_constant(out_, llvm::ConstantStruct::getAnon(b.getContext(), pointers));
  size_t most_arguments = 0;
  for (const PlacedLaunch& launch : module.launches)
    most_arguments = std::max(most_arguments, launch.arguments.size());
  words_ = b.CreateAlloca(b.getInt64Ty(), b.getInt64(kFirstParameter + most_arguments));
  set_word(b.getInt64(kSymbolsArgument), field(offsetof(braze_call, symbols)));
  set_word(b.getInt64(kFaultArgument), field(offsetof(braze_call, fault)));
}

Value* LaunchTables::field(size_t offset) { return load_field(b_, call_, offset); }

void LaunchTables::set_word(Value* position, Value* word) {
  b_.CreateStore(word, word_address(b_, words_, position));
}

Value* LaunchTables::start_of(Address::Space space) {
  return field(space == Address::Space::Arena ? offsetof(braze_call, arena)
                                              : offsetof(braze_call, weights));
}

Value* LaunchTables::pointer_to(const Address& address, IndexEmitter& indices) {
  if (address.space != Address::Space::Table)
    return b_.CreatePtrAdd(start_of(address.space), indices.index(address.place + address.offset));
  Value* entry =
      word_address(b_, field(offsetof(braze_call, tensors)), indices.index(address.place));
  return b_.CreatePtrAdd(b_.CreateLoad(b_.getPtrTy(), entry), indices.index(address.offset));
}

void LaunchTables::emit(const host::Launches& stretch, IndexEmitter& indices) {
  Slots slots(b_);
  std::vector<int64_t> launches;
  std::vector<int64_t> arguments;
  const auto add_argument = [&](const Address& address) {
    int64_t constant = Polynomial::offset(address.offset);
    int64_t base = ~Polynomial::offset(address.place);
    if (address.space != Address::Space::Table) {
      constant += Polynomial::offset(address.place);
      const Index start = address.place - Polynomial::offset(address.place);
      base = slots.add(Polynomial::digest(start).add(static_cast<int64_t>(address.space)),
                       [&] { return pointer_to({address.space, start}, indices); });
    }
    const Factored offset = factored(address.offset);
    const int64_t unit =
        slots.add(Polynomial::digest(offset.unit), [&] { return indices.index(offset.unit); });
    arguments.insert(arguments.end(), {base, unit, offset.multiple, constant});
  };
  for (size_t position = stretch.first; position < stretch.end; ++position) {
    const PlacedLaunch& launch = module_.launches[position];
    // A chain is one row. Its launcher follows those of the routines, and finds its own arguments.
    const PlacedChain* chain = range_holding(module_.chains, position);
    const int64_t launcher = chain != nullptr
                                 ? std::ssize(module_.routines) + (chain - module_.chains.data())
                                 : launch.routine;
    if (chain != nullptr) position = chain->end - 1;
    launches.insert(launches.end(), {launcher, launch.first_site, static_cast<int64_t>(position),
                                     std::ssize(arguments) / kArgumentColumns});
    if (chain == nullptr) std::ranges::for_each(launch.arguments, add_argument);
  }
  const int64_t rows = std::ssize(launches) / kLaunchColumns;
  launches.insert(launches.end(), {0, 0, 0, std::ssize(arguments) / kArgumentColumns});

  Value* known = slots.store();
  Value* tensors = field(offsetof(braze_call, tensors));
  Value* launch_table = word_table(out_, launches);
  Value* argument_table = word_table(out_, arguments);
  indices.emit_loop("launches", b_.getInt64(0), b_.getInt64(rows), [&](Value* i) {
    const auto launch = row(b_, launch_table, i, kLaunchColumns);
    Value* begin = launch(kFirstArgument);
    indices.emit_loop("arguments", begin, launch(kLaunchColumns + kFirstArgument), [&](Value* j) {
      set_word(b_.CreateAdd(b_.CreateSub(j, begin), b_.getInt64(kFirstParameter)),
               pointer_in(b_, row(b_, argument_table, j, kArgumentColumns), known, tensors));
    });
    set_word(b_.getInt64(kFirstSiteArgument), launch(kFirstSite));
    b_.CreateStore(launch(kPosition),
                   b_.CreatePtrAdd(call_, b_.getInt64(offsetof(braze_call, launch_number))));
    Value* launcher = b_.CreateLoad(b_.getPtrTy(), word_address(b_, launchers_, launch(kRoutine)));
    b_.CreateCall(llvm::FunctionType::get(b_.getVoidTy(), {b_.getPtrTy(), b_.getPtrTy()}, false),
                  launcher, {call_, words_});
  });
}

}  // namespace braze
