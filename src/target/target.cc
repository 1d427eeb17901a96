#include "target/target.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <optional>

#include "ir/diagnostics.h"

namespace braze {
namespace {

Target x86_level(int level) {
  Target target{
      .name = fmt::format("x86-64-v{}", level), .tuning = "generic", .features = "sse4.2"};
  if (level >= 3) {
    target.features += ",avx,avx2,fma,f16c,bmi,bmi2";
    target.vector_bytes = 32;
    target.has_fma = target.has_f16_casts = true;
  }
  if (level >= 4) {
    target.features += ",avx512f,avx512bw,avx512cd,avx512dq,avx512vl";
    target.vector_bytes = 64;
    target.vector_registers = 32;
    target.l2_bytes = 1 << 20;
  }
  return target;
}

/// ARMv8.0-A, which every 64-bit ARM processor runs.
Target aarch64() {
  return {.name = "aarch64",
          .family = CpuFamily::Arm,
          .tuning = "generic",
          .features = "neon",
          .vector_registers = 32,
          .has_fma = true,
          .has_f16_casts = true};
}

struct Extension {
  std::string_view name;
  /// The target that it extends.
  std::string_view base;
};
constexpr Extension kExtensions[] = {{"avxvnni", "x86-64-v3"},
                                     {"avx512vnni", "x86-64-v4"},
                                     {"avx512bf16", "x86-64-v4"},
                                     {"dotprod", "aarch64"}};

void extend(Target& target, std::string_view extension) {
  target.extensions += fmt::format("{}{}", target.extensions.empty() ? "" : ",", extension);
}

Target with_extension(Target target, const std::string& name) {
  const auto* found = std::ranges::find(kExtensions, name, &Extension::name);
  if (found == std::end(kExtensions) || !target.name.starts_with(found->base)) {
    refuse(
        "target '{}' has no extension '{}': there are x86-64-v3+avxvnni, x86-64-v4+avx512vnni, "
        "x86-64-v4+avx512bf16 and aarch64+dotprod",
        target.name, name);
  }
  extend(target, name);
  // A bundle prefers the target whose name sorts last, so extensions have one order.
  target.name = found->base;
  for (const Extension& extension : kExtensions) {
    if (target.extensions.find(extension.name) != std::string::npos)
      target.name += fmt::format("+{}", extension.name);
  }
  return target;
}

Target host() {
  const bool v3 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                  __builtin_cpu_supports("bmi2");
  const bool v4 = v3 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                  __builtin_cpu_supports("avx512vl");
  Target target = x86_level(2 + (v3 ? 1 : 0) + (v4 ? 1 : 0));
  target.tuning = "native";
  if (v3 && !v4 && __builtin_cpu_supports("avxvnni")) extend(target, "avxvnni");
  if (v4 && __builtin_cpu_supports("avx512vnni")) extend(target, "avx512vnni");
  // Intel's processors multiply bfloat16 more slowly than float32, except in AMX.
  if (v4 && __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd"))
    extend(target, "avx512bf16");

  target.l1_ways =
      static_cast<int>(std::max<int64_t>(sysconf(_SC_LEVEL1_DCACHE_ASSOC), target.l1_ways));
  target.l2_bytes = std::max<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 256 << 10);
  return target;
}

std::optional<Target> cuda(const std::string& name) {
  constexpr std::string_view kPrefix = "cuda:sm_";
  constexpr int kOldest = 75;
  if (!name.starts_with(kPrefix)) return std::nullopt;
  int architecture = 0;
  const char* end = name.data() + name.size();
  if (std::from_chars(name.data() + kPrefix.size(), end, architecture).ptr != end)
    return std::nullopt;
  if (architecture < kOldest)
    refuse("target '{}': the oldest architecture is sm_{}", name, kOldest);
  return Target{.name = fmt::format("{}{}", kPrefix, architecture),
                .tuning = "generic",
                .features = "",
                .vector_bytes = 128,
                .has_fma = true,
                .l2_bytes = 256 << 10,
                .multiprocessors = 128,
                .cuda_architecture = architecture,
                .shared_bytes = (architecture == kOldest ? 64 : 99) << 10,
                .code_budget = 40'000,
                .forms_chains = false,
                .machine = kGpuModel};
}

}  // namespace

Precision parse_precision(std::string_view name) {
  if (name == "exact") return Precision::Exact;
  if (name == "fast") return Precision::Fast;
  if (name == "bfloat16") return Precision::BFloat16;
  refuse("unknown precision '{}': the precisions are exact, fast and bfloat16", name);
}

Target find_target(const std::string& name) {
  if (name == "native") return host();
  if (const size_t plus = name.rfind('+'); plus != std::string::npos && !name.starts_with("native"))
    return with_extension(find_target(name.substr(0, plus)), name.substr(plus + 1));
  for (int level = 2; level <= 4; ++level) {
    if (Target target = x86_level(level); target.name == name) return target;
  }
  if (Target target = aarch64(); target.name == name) return target;
  if (auto target = cuda(name)) return *target;
  refuse(
      "unknown target '{}': the targets are native, x86-64-v2, x86-64-v3, x86-64-v4, aarch64, "
      "cuda, and cuda:sm_90 and its like",
      name);
}

}  // namespace braze
