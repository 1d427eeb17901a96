#pragma once

// What the compiler made of a model, and why, as plain data. Any text may come from the model.

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace braze::explain {

/// One way to run a kernel. The first whose condition holds is taken.
struct VariantText {
  std::string name;
  /// Empty for the last.
  std::string condition;
  /// A step on each line.
  std::string schedule;
  std::string loops;
  /// Assembly, or CUDA C++.
  std::string code;
};

/// Equal launches, such as those of a model's repeated layers, share one.
struct KernelText {
  /// As "reduce3". The letters are its kind: map, reduce, dot, attention, scan or scatter.
  std::string name;
  /// Its loops' extents, as "[batch, seq] by [768]".
  std::string shape;
  /// A formula on each line.
  std::string definition;
  std::vector<VariantText> variants;
};

/// A tensor that a launch reads or writes.
struct Port {
  enum class Kind : uint8_t { Input, Output, Constant, Temporary };
  Kind kind;
  /// The model's name for an input or an output, and otherwise empty.
  std::string name;
  /// As "float32[batch, 768]".
  std::string type;
};

/// An earlier launch whose result this one reads.
struct Producer {
  size_t launch;
  /// Why the two are not one kernel.
  std::string reason;
};

/// Of a launch in one run, with all of its repeats.
struct Work {
  double bytes = 0;
  /// Arithmetic on elements. A multiply-add is two.
  double operations = 0;
  /// Nothing if it could not be timed, as on CUDA.
  std::optional<double> seconds = {};
};

struct LaunchText {
  size_t kernel;
  /// The model's nodes whose work it does, as "Softmax 'attn.probs'".
  std::vector<std::string> nodes;
  std::vector<Port> reads;
  std::vector<Port> writes;
  /// What it reads and writes each time, in terms of the named dimensions.
  std::string bytes;
  /// How often a loop repeats it. Empty outside a loop.
  std::string repeats;
  std::vector<Producer> producers;
  /// Only given inputs.
  std::optional<Work> work = {};
};

/// What braze's own kernels reach on this machine.
struct Roof {
  /// A copy of more than the caches hold.
  double bytes_per_second;
  /// A large float32 matrix product.
  double operations_per_second;
  int threads;
};

struct Explanation {
  /// The model's file, if it has one.
  std::string source;
  std::string target;
  int op_count = 0;
  std::vector<KernelText> kernels;
  /// In the order of a run.
  std::vector<LaunchText> launches;
  /// The size of each named dimension in the given inputs.
  std::map<std::string, int64_t> sizes = {};
  /// Only if the launches were timed.
  std::optional<Roof> roof = {};
};

}  // namespace braze::explain
