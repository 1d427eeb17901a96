#pragma once

// What the compiler made of a model, and why, as plain data. Any string may hold text from the
// model, so escape it before showing it.

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace braze::explain {

/// One way to run a kernel. The first whose condition holds is taken.
struct VariantText {
  std::string name;
  /// Empty for the last variant, which serves every size.
  std::string condition;
  /// A step on each line.
  std::string schedule;
  std::string loops;
  /// Assembly, or CUDA C++.
  std::string code;
};

/// A distinct kernel. Several launches may share it, as those of a model's repeated layers do.
struct KernelText {
  /// As "reduce3". The letters are its kind: map, reduce, dot, attention, scan, sort or scatter.
  std::string name;
  /// The extents of the outer loops and then the inner ones, as "[batch, seq] by [768]".
  std::string shape;
  /// A formula on each line.
  std::string definition;
  std::vector<VariantText> variants;
};

/// A tensor that a launch reads or writes.
struct TensorText {
  enum class Kind : uint8_t { Input, Output, Constant, Temporary };
  Kind kind;
  /// The model's name for an input or an output, and otherwise empty.
  std::string name;
  /// As "float32[batch, 768]".
  std::string type;
};

/// An earlier launch whose result a launch reads.
struct Producer {
  size_t launch;
  /// Why the two are not one kernel.
  std::string reason;
};

struct Instructions {
  double all = 0;
  /// Those that handle a single element: scalar arithmetic, and each lane of a gather or a scatter.
  double single = 0;

  Instructions& operator+=(const Instructions& more) {
    return *this = {all + more.all, single + more.single};
  }
  Instructions operator*(double times) const { return {all * times, single * times}; }
};

/// What one launch does in one run of the model, summed over its repeats.
struct Work {
  double bytes = 0;
  /// Arithmetic on elements. A multiply-add is two.
  double operations = 0;
  /// None are counted for CUDA.
  Instructions instructions = {};
  /// Empty if the launch could not be timed, as on CUDA.
  std::optional<double> seconds = {};
  /// Present only for a launch that is far below its roofline: the share of it that it reaches.
  std::optional<double> shortfall = {};
};

struct LaunchText {
  size_t kernel;
  /// The model's nodes whose work it does, as "Softmax 'attn.probs'".
  std::vector<std::string> nodes;
  std::vector<TensorText> reads;
  std::vector<TensorText> writes;
  /// The bytes that one execution reads and writes, as a formula in the named dimensions.
  std::string bytes;
  /// How often a loop repeats the launch. Empty outside a loop.
  std::string repeats;
  std::vector<Producer> producers;
  /// Present only if inputs were given. A chain is timed as a whole, so its last link has the work
  /// of all, and the others have none.
  std::optional<Work> work = {};
  /// The first and last links of the chain that the launch is in.
  std::optional<std::pair<size_t, size_t>> chain = {};
};

/// The limits of the roofline plot: the peak speeds of braze's own kernels on this machine.
struct Roof {
  /// Measured by streaming a tensor that is larger than the caches.
  double bytes_per_second;
  /// Measured on a large float32 matrix product.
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
  /// Present only if the launches were timed.
  std::optional<Roof> roof = {};
};

}  // namespace braze::explain
