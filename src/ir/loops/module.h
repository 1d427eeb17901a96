#pragma once

// All that a code generator needs: functions, the calls of one run, and where every tensor lies.

#include <optional>
#include <string>
#include <vector>

#include "ir/kernel/matmul.h"
#include "ir/loops/loops.h"

namespace braze {

struct Address {
  enum class Space : uint8_t { Port, Weights, Arena };
  Space space;
  /// A port's number, or else an offset in bytes.
  Index place;
  /// Bytes on from there. They may depend on the step of a repetition.
  Index offset = 0;

  friend bool operator==(const Address&, const Address&) = default;
};

/// The ways to run one kernel. All have its parameters.
struct Routine {
  /// The first whose precondition holds is run. The last has none.
  std::vector<Function> variants;
  /// Tried first, where a library for it is present.
  std::optional<Matmul> matmul = {};
  /// What it is for, as part of its functions' symbols, which a profiler shows.
  std::string label = {};
};

struct PlacedLaunch {
  int routine;
  std::vector<Address> arguments;
  /// Added to the routine's site numbers.
  int first_site;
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
  std::vector<PlacedLaunch> calls;
  std::vector<Repetition> repetitions;
  std::vector<Weight> weights;
  int64_t weights_bytes = 0;
  Index arena_bytes;
};

/// The memory plan and the calls.
std::string to_string(const Module& module);
/// Throws unless each call has its function's parameters, and writes nothing that it also reads.
void verify(const Module& module);

}  // namespace braze
