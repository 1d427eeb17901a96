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
constexpr int kLauncher = 0, kFirstSite = 1, kPosition = 2, kAfter = 3, kFirstArgument = 4,
              kLaunchColumns = 5;
/// The columns of the table of arguments. An address or a size is `base + multiple * unit +
/// constant`. `kUnit` holds the number of a slot (see `Slots`). `kBase` holds one too, or
/// `~position` for an entry of `braze_call::tensors`.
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

/// Takes the `braze_call`, the slots, the two tables, and the number of launches.
llvm::Function* emit_launch_rows(llvm::Module& out, const Module& module) {
  llvm::IRBuilder<> b(out.getContext());
  llvm::Type* pointer = b.getPtrTy();
  llvm::Function* function =
      begin_body(b, local_function(out, "launch_rows", b.getVoidTy(),
                                   {pointer, pointer, pointer, pointer, b.getInt64Ty()}));
  Value* call = function->getArg(0);
  unsigned most_words = kFirstParameter;
  for (const Routine& routine : module.routines)
    most_words = std::max(most_words, word_count(routine));
  Value* words = b.CreateAlloca(b.getInt64Ty(), b.getInt64(most_words));
  const auto set_word = [&](Value* position, Value* word) {
    b.CreateStore(word, word_address(b, words, position));
  };
  set_word(b.getInt64(kFaultArgument), load_field(b, call, offsetof(braze_call, fault)));
  Value* tensors = load_field(b, call, offsetof(braze_call, tensors));

  IndexEmitter loops(b);
  loops.emit_loop("launches", b.getInt64(0), function->getArg(4), [&](Value* i) {
    const auto launch = row(b, function->getArg(2), i, kLaunchColumns);
    Value* begin = launch(kFirstArgument);
    loops.emit_loop("arguments", begin, launch(kLaunchColumns + kFirstArgument), [&](Value* j) {
      const auto argument = row(b, function->getArg(3), j, kArgumentColumns);
      set_word(b.CreateAdd(b.CreateSub(j, begin), b.getInt64(kFirstParameter)),
               pointer_in(b, argument, function->getArg(1), tensors));
    });
    set_word(b.getInt64(kFirstSiteArgument), launch(kFirstSite));
    for (const size_t field : {offsetof(braze_call, launch_number), offsetof(braze_call, position)})
      b.CreateStore(launch(kPosition), field_address(b, call, field));
    b.CreateStore(launch(kAfter), field_address(b, call, offsetof(braze_call, launch_after)));
    b.CreateCall(llvm::FunctionType::get(b.getVoidTy(), {pointer, pointer}, false),
                 b.CreateIntToPtr(launch(kLauncher), pointer), {call, words});
  });
  call_runtime(b, call, offsetof(braze_call, wait), b.getVoidTy(), {});
  b.CreateRetVoid();
  return function;
}

/// Fills the table of arguments, and emits the slots that it refers to.
class ArgumentTable {
 public:
  ArgumentTable(llvm::IRBuilder<>& b, CallEmitter& indices) : slots_(b), indices_(indices) {}

  void add_address(const Address& address) {
    const int64_t place = Polynomial::offset(address.place);
    if (address.space == Address::Space::Table) return add(~place, address.offset);
    const Index start = address.place - place;
    add(slots_.add(Polynomial::digest(start).add(static_cast<int64_t>(address.space)),
                   [&] { return indices_.pointer_to({address.space, start}); }),
        address.offset + place);
  }
  void add_size(const Index& size) { add(slot_of(0), size); }

  [[nodiscard]] int64_t rows() const { return std::ssize(words_) / kArgumentColumns; }
  [[nodiscard]] const std::vector<int64_t>& words() const { return words_; }
  Value* store_slots() { return slots_.store(); }

 private:
  int64_t slot_of(const Index& e) {
    return slots_.add(Polynomial::digest(e), [&] { return indices_.index(e); });
  }
  void add(int64_t base, const Index& offset) {
    const auto [unit, multiple] = factored(offset);
    words_.insert(words_.end(), {base, slot_of(unit), multiple, Polynomial::offset(offset)});
  }

  Slots slots_;
  CallEmitter& indices_;
  std::vector<int64_t> words_;
};

}  // namespace

LaunchTables::LaunchTables(llvm::Module& out, const Module& module, const SymbolNumbers& numbers)
    : out_(out), module_(module), numbers_(numbers), launch_rows_(emit_launch_rows(out, module)) {}

llvm::Function* LaunchTables::emit(const host::Launches& stretch) {
  llvm::IRBuilder<> b(out_.getContext());
  llvm::Function* function = begin_body(
      b,
      local_function(out_, "stretch." + llvm::Twine(stretch.first), b.getVoidTy(), {b.getPtrTy()}));
  CallEmitter indices(b, function->getArg(0), numbers_);
  ArgumentTable arguments(b, indices);
  std::vector<llvm::Constant*> launches;
  const auto add_row = [&](llvm::Constant* launcher, const PlacedLaunch& launch, size_t position) {
    launches.insert(launches.end(), {launcher, b.getInt64(launch.first_site), b.getInt64(position),
                                     b.getInt64(launch.after), b.getInt64(arguments.rows())});
  };
  for (size_t position = stretch.first; position < stretch.end; ++position) {
    // A chain is one row, and its launcher finds its own arguments.
    if (const PlacedChain* chain = range_holding(module_.chains, position)) {
      position = chain->end - 1;
      add_row(launcher_of(out_, *chain), module_.launches[position], position);
      continue;
    }
    const PlacedLaunch& launch = module_.launches[position];
    add_row(launcher_of(out_, module_.routines[launch.routine]), launch, position);
    for (const Address& address : launch.arguments) arguments.add_address(address);
    for (const Index& size : launch.sizes) arguments.add_size(size);
  }
  const size_t rows = launches.size() / kLaunchColumns;
  add_row(b.getInt64(0), {}, 0);

  b.CreateCall(launch_rows_,
               {function->getArg(0), arguments.store_slots(),
                private_constant(out_, llvm::ConstantStruct::getAnon(b.getContext(), launches)),
                word_table(out_, arguments.words()), b.getInt64(rows)});
  b.CreateRetVoid();
  return function;
}

}  // namespace braze
