// Emits `run`, which makes a model's launches by looping over a table of the launches and a table
// of their arguments.

#include <algorithm>
#include <cstddef>
#include <numeric>

#include "codegen/host/descriptor.h"
#include "codegen/host/launcher.h"
#include "codegen/host/tables.h"
#include "codegen/kernel_words.h"
#include "codegen/llvm/index_emitter.h"
#include "runtime/descriptor.h"

namespace braze {
namespace {

using llvm::Value;

/// The columns of the table of launches. A launch's arguments run from its own `kFirstArgument` up
/// to the next row's.
constexpr int kRoutine = 0, kFirstSite = 1, kFirstArgument = 2, kLaunchColumns = 3;
/// The columns of the table of arguments. An address is `base + multiple * unit + constant`.
/// `kUnit` holds the number of a slot (see `Slots`). `kBase` holds one too, or `~port` for an input
/// or output.
constexpr int kBase = 0, kUnit = 1, kMultiple = 2, kConstant = 3, kArgumentColumns = 4;

class RunEmitter {
 public:
  RunEmitter(llvm::Module& out, const Module& module)
      : out_(out), module_(module), b_(out.getContext()), indices_(b_) {}

  llvm::Function* emit(std::span<llvm::Function* const> launchers) {
    llvm::Function* function = begin_host_function(b_, out_, "run", b_.getVoidTy(), 1);
    call_ = function->getArg(0);
    std::vector<llvm::Constant*> pointers(launchers.begin(), launchers.end());
    for (const PlacedChain& chain : module_.chains)
      pointers.push_back(emit_chain_launcher(out_, module_, chain, launchers));
    launchers_ = private_constant(out_, llvm::ConstantStruct::getAnon(b_.getContext(), pointers));
    size_t most_arguments = 0;
    for (const PlacedLaunch& launch : module_.launches)
      most_arguments = std::max(most_arguments, launch.arguments.size());
    words_ = b_.CreateAlloca(b_.getInt64Ty(), b_.getInt64(kFirstParameter + most_arguments));
    Value* symbols = field(offsetof(braze_call, symbols));
    indices_.load_symbols(module_.symbols, symbols);
    set_word(b_.getInt64(kSymbolsArgument), symbols);
    set_word(b_.getInt64(kFaultArgument), field(offsetof(braze_call, fault)));

    size_t next = 0;
    for (const Repetition& loop : module_.repetitions) {
      emit_launches(next, loop.first);
      indices_.emit_loop("steps", b_.getInt64(0), indices_.index(extent_of(loop.step)),
                         [&](Value* step) {
                           indices_.bind(loop.step, step);
                           emit_launches(loop.first, loop.end);
                         });
      next = loop.end;
    }
    emit_launches(next, module_.launches.size());
    b_.CreateRetVoid();
    return function;
  }

 private:
  Value* field(size_t offset) {
    return b_.CreateLoad(b_.getPtrTy(), b_.CreatePtrAdd(call_, b_.getInt64(offset)));
  }

  void set_word(Value* position, Value* word) {
    b_.CreateStore(word, word_address(b_, words_, position));
  }

  /// Returns a function that loads a given column from row `number` of `table`.
  auto row(Value* table, Value* number, int columns) {
    Value* start = word_address(b_, table, b_.CreateMul(number, b_.getInt64(columns)));
    return [this, start](int column) { return load_word(b_, start, b_.getInt64(column)); };
  }

  void add_argument(const Address& address, Slots& slots, std::vector<int64_t>& table) {
    int64_t constant = Polynomial::offset(address.offset);
    int64_t base = ~Polynomial::offset(address.place);
    if (address.space != Address::Space::Port) {
      const size_t space = address.space == Address::Space::Arena ? offsetof(braze_call, arena)
                                                                  : offsetof(braze_call, weights);
      constant += Polynomial::offset(address.place);
      const Index start = address.place - Polynomial::offset(address.place);
      base = slots.add(Polynomial::digest(start).add(static_cast<int64_t>(space)),
                       [&] { return b_.CreatePtrAdd(field(space), indices_.index(start)); });
    }
    const auto terms = Polynomial::terms(address.offset);
    std::vector<Term> reduced(terms.begin(), terms.end());
    int64_t multiple = 0;
    for (const Term& term : terms) multiple = std::gcd(multiple, term.coefficient);
    for (Term& term : reduced) term.coefficient /= multiple;
    const Index unit = Polynomial::from(std::move(reduced), 0);
    table.insert(table.end(),
                 {base, slots.add(Polynomial::digest(unit), [&] { return indices_.index(unit); }),
                  multiple, constant});
  }

  void emit_launches(size_t first, size_t end) {
    if (first == end) return;
    Slots slots(b_);
    std::vector<int64_t> launches;
    std::vector<int64_t> arguments;
    while (first < end) {
      const PlacedLaunch& launch = module_.launches[first];
      // A chain is one row. Its launcher follows those of the routines, and finds its own
      // arguments.
      const PlacedChain* chain = range_holding(module_.chains, first);
      const int64_t launcher = chain != nullptr
                                   ? std::ssize(module_.routines) + (chain - module_.chains.data())
                                   : launch.routine;
      launches.insert(launches.end(),
                      {launcher, launch.first_site, std::ssize(arguments) / kArgumentColumns});
      first = chain != nullptr ? chain->end : first + 1;
      if (chain != nullptr) continue;
      for (const Address& address : launch.arguments) add_argument(address, slots, arguments);
    }
    const int64_t rows = std::ssize(launches) / kLaunchColumns;
    launches.insert(launches.end(), {0, 0, std::ssize(arguments) / kArgumentColumns});

    Value* known = slots.store();
    Value* ports = field(offsetof(braze_call, tensors));
    Value* launch_table = word_table(out_, launches);
    Value* argument_table = word_table(out_, arguments);
    indices_.emit_loop("launches", b_.getInt64(0), b_.getInt64(rows), [&](Value* i) {
      const auto launch = row(launch_table, i, kLaunchColumns);
      Value* begin = launch(kFirstArgument);
      indices_.emit_loop(
          "arguments", begin, launch(kLaunchColumns + kFirstArgument), [&](Value* j) {
            set_word(b_.CreateAdd(b_.CreateSub(j, begin), b_.getInt64(kFirstParameter)),
                     pointer_of(row(argument_table, j, kArgumentColumns), known, ports));
          });
      set_word(b_.getInt64(kFirstSiteArgument), launch(kFirstSite));
      Value* launcher =
          b_.CreateLoad(b_.getPtrTy(), word_address(b_, launchers_, launch(kRoutine)));
      b_.CreateCall(llvm::FunctionType::get(b_.getVoidTy(), {b_.getPtrTy(), b_.getPtrTy()}, false),
                    launcher, {call_, words_});
    });
  }

  Value* pointer_of(const std::function<Value*(int)>& argument, Value* slots, Value* ports) {
    Value* base = argument(kBase);
    Value* holder =
        b_.CreateSelect(b_.CreateIsNeg(base), word_address(b_, ports, b_.CreateNot(base)),
                        word_address(b_, slots, base));
    Value* bytes = b_.CreateMul(argument(kMultiple), load_word(b_, slots, argument(kUnit)));
    return b_.CreatePtrAdd(b_.CreateLoad(b_.getPtrTy(), holder),
                           b_.CreateAdd(bytes, argument(kConstant)));
  }

  llvm::Module& out_;
  const Module& module_;
  llvm::IRBuilder<> b_;
  IndexEmitter indices_;
  Value* call_ = nullptr;
  Value* launchers_ = nullptr;
  /// The array that each launcher is passed, as kernel_words.h lays it out.
  Value* words_ = nullptr;
};

}  // namespace

llvm::Function* emit_run(llvm::Module& out, const Module& module,
                         std::span<llvm::Function* const> launchers) {
  return RunEmitter(out, module).emit(launchers);
}

}  // namespace braze
