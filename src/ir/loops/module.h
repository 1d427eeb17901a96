#pragma once

// All that a code generator needs: functions, the launches of one run, and where every tensor lies.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/kernel/matmul.h"
#include "ir/loops/loops.h"

namespace braze {

struct Address {
  /// The table holds the address of each port, and then that of each block.
  enum class Space : uint8_t { Table, Weights, Arena, Scratch };
  Space space;
  /// A position in the table, or else an offset in bytes.
  Index place;
  /// Further bytes from `place`, which may depend on the step of a loop or the task of a
  /// chain.
  Index offset = 0;

  friend bool operator==(const Address&, const Address&) = default;
};

/// The ways to run one kernel. They all take the kernel's parameters.
struct Routine {
  /// The first variant whose precondition holds is run. The last one's always holds.
  std::vector<Function> variants;
  /// The kernel as a library's product, which is tried before the variants if the library is there.
  std::optional<Matmul> matmul = {};
  /// What the kernel computes. It goes into its functions' symbol names, for profilers to show.
  std::string label = {};
  /// The only symbols that the rest of the routine mentions, and what each stands for.
  std::vector<Definition> sizes = {};
  /// Set for a copy. It has nothing to do if this is 0 and both parameters have one address.
  std::optional<Index> copy_padding = {};
};

/// One of a routine's parameters, in one layout.
struct Argument {
  BufferId buffer;
  std::optional<Packing> packing;

  friend bool operator==(const Argument&, const Argument&) = default;
};

/// What `variant` reads or writes as its parameter `buffer`.
Argument argument_of(const Function& variant, BufferId buffer);
/// Each parameter as the last variant takes it, and then each other layout that a variant needs.
std::vector<Argument> arguments_of(const Routine& routine);

/// A launch whose tensors have been given addresses.
struct PlacedLaunch {
  int routine;
  /// An address for each of `arguments_of` the routine.
  std::vector<Address> arguments;
  /// Where this launch's fault sites start in `Module::sites`. The routine numbers them from 0.
  int first_site;
  /// A value for each of `Routine::sizes`.
  std::vector<Index> sizes = {};
  /// The launches that this has to wait for, as `braze_call::launch_after` gives them. A chain
  /// counts as its last link.
  uint64_t after = 0;
};

/// A chain whose Band tensors have been given places in each thread's scratch memory.
struct PlacedChain : Chain {
  /// The scratch memory of the Band tensors comes first, and then that of the links.
  Index band_bytes;
  host::ReserveScratch links;
  /// The estimated cycles of one task.
  Index cycles;
};

struct Weight {
  int64_t offset;
  Tensor source;
  std::optional<Packing> packing;
};

struct PortType {
  std::string name;
  DType dtype;
  Shape shape;
  /// For an input: the symbols that its elements are.
  std::vector<Index> defines;
};

struct Module {
  /// The first `given_symbols` have their values when a run starts, and the run computes the rest.
  std::vector<Index> symbols;
  size_t given_symbols = 0;
  /// The symbol of each setting that the model uses.
  std::map<Setting, Index> settings;
  std::vector<PortType> inputs;
  std::vector<PortType> outputs;
  std::vector<PortAlias> aliases;
  /// Those that can be checked before a run starts.
  std::vector<Requirement> requirements;
  std::vector<std::string> sites;
  std::vector<Routine> routines;
  std::vector<PlacedLaunch> launches;
  host::Steps steps;
  /// Where each tensor lies that `steps` name.
  std::map<TensorId, Address> places;
  std::vector<PlacedChain> chains;
  std::vector<Weight> weights;
  int64_t weights_bytes = 0;
  /// The arena holds the temporaries whose sizes are known when a run starts. Each of the others is
  /// in a *block*, which the run enlarges as it needs to.
  Index arena_bytes;
  int block_count = 0;
  /// The scratch memory that is reserved before a run starts.
  host::ReserveScratch scratch;
};

/// The memory plan and the launches, as text.
std::string to_string(const Module& module);
/// Throws unless each launch has an argument for every parameter, and no output has the same
/// address as another argument.
void verify(const Module& module);

}  // namespace braze
