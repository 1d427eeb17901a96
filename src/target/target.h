#pragma once

#include <cstdint>
#include <string>

#include "braze/precision.h"
#include "target/machine_model.h"

namespace braze {

enum class CpuFamily : uint8_t { X86, Arm };

/// A machine to compile for, and the model of it that fusion and schedules use.
struct Target {
  /// The CPU level or CUDA architecture whose instructions may be used.
  std::string name;
  /// For a GPU, that of the code which launches its kernels.
  CpuFamily family = CpuFamily::X86;
  /// The processor that instruction selection favours.
  std::string tuning;
  /// As in braze_descriptor.
  std::string features;
  int vector_bytes = 16;
  int vector_registers = 16;
  bool has_fma = false;
  /// Casts between float16 and float32.
  bool has_f16_casts = false;

  int l1_ways = 8;
  int64_t l2_bytes = 512 << 10;
  /// How many threads kernels are shaped for. Any number can run them.
  int cores = 8;
  /// 90 for sm_90, and 0 for a CPU. In the model of a GPU, a core is a multiprocessor, a vector is
  /// a warp's, and the second cache is one core's share.
  int cuda_architecture = 0;
  /// A model whose kernels have more instructions than this is fused less, if that halves them, so
  /// as to compile sooner. With 0, every model is fused less.
  int64_t code_budget = 80'000;
  MachineModel machine = kCpuModel;
  /// Graph passes and fusion read this. Kernels then state their own rounding.
  Precision precision = Precision::Exact;

  [[nodiscard]] bool is_gpu() const { return cuda_architecture != 0; }
};

/// Throws Error for a name that is not a target's.
Target find_target(const std::string& name);

}  // namespace braze
