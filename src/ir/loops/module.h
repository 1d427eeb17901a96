#pragma once

// All that a code generator needs: functions, the launches of one run, and where every tensor lies.

#include <optional>
#include <string>
#include <vector>

#include "ir/kernel/matmul.h"
#include "ir/loops/loops.h"

namespace braze {

struct Address {
  enum class Space : uint8_t { Port, Weights, Arena, Scratch };
  Space space;
  /// A port's number, or else an offset in bytes.
  Index place;
  /// Further bytes from `place`, which may depend on the step of a repetition or the task of a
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
  /// The kernel's own symbols. A launch passes their values after those of the model's.
  std::vector<Index> sizes = {};
};

/// A launch whose tensors have been given addresses.
struct PlacedLaunch {
  int routine;
  std::vector<Address> arguments;
  /// Where this launch's fault sites start in `Module::sites`. The routine numbers them from 0.
  int first_site;
  /// A value for each of `Routine::sizes`.
  std::vector<Index> sizes = {};
};

/// A chain whose Band tensors have been given places in each thread's scratch memory.
struct PlacedChain : Chain {
  /// The scratch memory of the links comes first, and then that of the Band tensors.
  Index scratch_bytes;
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
};

struct Module {
  std::vector<Index> symbols;
  std::vector<PortType> inputs;
  std::vector<PortType> outputs;
  std::vector<Requirement> requirements;
  std::vector<std::string> sites;
  std::vector<Routine> routines;
  std::vector<PlacedLaunch> launches;
  std::vector<Repetition> repetitions;
  std::vector<PlacedChain> chains;
  std::vector<Weight> weights;
  int64_t weights_bytes = 0;
  Index arena_bytes;
  /// What a thread needs for any launch that is not in a chain.
  Index scratch_bytes;
};

/// The memory plan and the launches, as text.
std::string to_string(const Module& module);
/// Throws unless each launch has an argument for every parameter, and no output has the same
/// address as another argument.
void verify(const Module& module);

}  // namespace braze
