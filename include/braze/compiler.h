#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "braze/model.h"
#include "braze/precision.h"

namespace braze {

struct CompileOptions {
  /// "native", "x86-64-v2", "x86-64-v3", "x86-64-v4" or "aarch64"; "cuda" for this machine's card,
  /// or an architecture such as "cuda:sm_90". `compile` also takes several, with commas between
  /// them, unless one is "aarch64".
  std::string target = "native";
  /// On CUDA, lets float32 matrix products round their operands to 11 bits, for speed.
  bool allow_tf32 = false;
  /// The file of tuning records. By default it is the user's own, if that exists. An empty path
  /// means no records.
  std::optional<std::filesystem::path> records = std::nullopt;
  /// Text from `schedules_of`, after any edits. A kernel that the text omits is scheduled as usual.
  std::string schedules = {};
  Precision precision = Precision::Exact;
};

/// One kernel launch.
struct KernelSummary {
  /// The name of the generated function. Launches of identical kernels share one function.
  std::string name;
  /// The model's nodes that this launch computes.
  std::vector<std::string> nodes;
};

/// A compiled model: the bytes of its file, and what went into them.
class Artifact {
 public:
  [[nodiscard]] std::span<const std::byte> bytes() const { return file_.bytes(); }
  /// The same bytes, for `Executable::load` to share.
  [[nodiscard]] const Tensor& file() const { return file_; }
  /// The number of primitive operations left after simplification.
  [[nodiscard]] int op_count() const { return op_count_; }
  /// One entry for each launch, in order.
  [[nodiscard]] const std::vector<KernelSummary>& kernels() const { return kernels_; }

 private:
  friend struct Compilation;
  Tensor file_;
  int op_count_ = 0;
  std::vector<KernelSummary> kernels_;
};

/// Safe to call from several threads. With `BRAZE_DUMP` set, writes every stage's IR there.
Artifact compile(const Model& model, const CompileOptions& options = {});

/// The schedule of each kernel that `compile` would make, as text to edit. `options` must name a
/// single target.
std::string schedules_of(const Model& model, const CompileOptions& options = {});

/// Writes the file atomically: after a failure, any earlier file at `path` is unchanged.
void save(const Artifact& artifact, const std::filesystem::path& path);

/// How one compiled tensor compares with the reference interpreter's.
struct Comparison {
  /// An output's name, or the node that a kernel stores.
  std::string name;
  /// The largest absolute difference, divided by the largest finite magnitude in the reference.
  double error = 0;
  double tolerance = 0;
};

struct CheckReport {
  std::vector<Comparison> outputs;
  /// Set when an output is out of tolerance: the first kernel with a result that is out of
  /// tolerance, and that result's comparison.
  std::optional<std::pair<KernelSummary, Comparison>> first_difference;
};

/// Compiles `model`, runs it on `inputs`, and compares with the reference interpreter.
CheckReport check(const Model& model, const NamedTensors& inputs,
                  const CompileOptions& options = {});

}  // namespace braze
