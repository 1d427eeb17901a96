#pragma once

#include <cstdint>
#include <string>

#include "braze/precision.h"
#include "target/machine_model.h"
#include "tunables/knobs.h"

namespace braze {

enum class CpuFamily : uint8_t { X86, Arm };

/// A machine to compile for, and the model of it that fusion and schedules use.
struct Target {
  /// The CPU level or CUDA architecture whose instructions may be used.
  std::string name;
  /// The CPU's family. For a GPU, this is the family of the host that launches its kernels.
  CpuFamily family = CpuFamily::X86;
  /// The processor that instruction selection favours.
  std::string tuning;
  /// The CPU features that the code needs, separated by commas, as in `braze_descriptor`.
  std::string features;
  /// More features, in the same form, whose dot instructions schedules may use. The code needs only
  /// those that it does use.
  std::string extensions = {};
  /// For tests: whether plain arithmetic stands in for every dot instruction.
  bool expands_dots = false;
  int vector_bytes = 16;
  int vector_registers = 16;
  bool has_fma = false;
  /// Whether there are instructions that cast between float16 and float32.
  bool has_f16_casts = false;

  int l1_ways = 8;
  int64_t l2_bytes = 512 << 10;
  /// 0 for a CPU, whose code is the same for any number of cores.
  int multiprocessors = 0;
  /// 90 for sm_90, and 0 for a CPU. For a GPU, `vector_bytes` is a warp's width, and `l2_bytes` is
  /// one multiprocessor's share.
  int cuda_architecture = 0;
  /// The shared memory that a block may have, on every card that can run this target's code.
  int64_t shared_bytes = 0;
  /// Whether a GPU's float32 products may round their operands to 11 significant bits.
  bool allows_tf32 = false;
  /// The instructions that a model's kernels may total. Past it, some ops are left unfused so as to
  /// compile sooner, provided that this halves the code. With 0, they always are.
  int64_t code_budget = 800'000;
  /// Whether kernels may run as chains, a band at a time.
  bool forms_chains = true;
  MachineModel machine = kCpuModel;
  /// Only graph passes and fusion read this. After them, each expression states its own rounding.
  Precision precision = Precision::Exact;
  /// Several threads may call it at once.
  Chooser choose = [](const Knob& knob) { return knob.usual; };

  [[nodiscard]] bool is_gpu() const { return cuda_architecture != 0; }
};

/// The target called `name`, such as "native", "x86-64-v3+avxvnni" or "cuda:sm_90". Throws Error if
/// there is none.
Target find_target(const std::string& name);

}  // namespace braze
