#include "runtime/host.h"

#include <elf.h>
#include <sched.h>
#include <sys/auxv.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <limits>
#include <string>
#include <thread>

namespace braze::runtime {
namespace {

constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();

int64_t processors_in_affinity_mask() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) return std::thread::hardware_concurrency();
  return CPU_COUNT(&mask);
}

/// One control group's quota in processors, rounded up. Version 2 has one file, version 1 two.
int64_t quota_of(const std::string& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? (quota + period - 1) / period : kUnlimited;
}

}  // namespace

int64_t processors_in_quota(const std::string& root) {
  int64_t least = kUnlimited;
  std::ifstream groups(root + "/proc/self/cgroup");
  // A line is "0::/path" in version 2, and "4:cpu,cpuacct:/path" in version 1.
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    const bool version_1 = ("," + controllers + ",").find(",cpu,") != std::string::npos;
    if (!version_1 && !controllers.empty()) continue;
    const std::string top = root + (version_1 ? "/sys/fs/cgroup/cpu" : "/sys/fs/cgroup");
    least = std::min(least, quota_of(top));
    for (; path.starts_with('/'); path.resize(path.rfind('/'))) {
      least = std::min(least, quota_of(top + path));
    }
  }
  return least;
}

#ifdef __x86_64__

int elf_machine() { return EM_X86_64; }

bool cpu_has(std::string_view feature) {
  // The builtin takes only literals. It also checks that the system saves the wide registers.
  __builtin_cpu_init();
  if (feature == "sse4.2") return __builtin_cpu_supports("sse4.2");
  if (feature == "avx") return __builtin_cpu_supports("avx");
  if (feature == "avx2") return __builtin_cpu_supports("avx2");
  if (feature == "fma") return __builtin_cpu_supports("fma");
  if (feature == "f16c") return __builtin_cpu_supports("f16c");
  if (feature == "bmi") return __builtin_cpu_supports("bmi");
  if (feature == "bmi2") return __builtin_cpu_supports("bmi2");
  if (feature == "avx512f") return __builtin_cpu_supports("avx512f");
  if (feature == "avx512bw") return __builtin_cpu_supports("avx512bw");
  if (feature == "avx512cd") return __builtin_cpu_supports("avx512cd");
  if (feature == "avx512dq") return __builtin_cpu_supports("avx512dq");
  if (feature == "avx512vl") return __builtin_cpu_supports("avx512vl");
  if (feature == "avxvnni") return __builtin_cpu_supports("avxvnni");
  if (feature == "avx512vnni") return __builtin_cpu_supports("avx512vnni");
  if (feature == "avx512bf16") return __builtin_cpu_supports("avx512bf16");
  return false;
}

#elif defined(__aarch64__)

int elf_machine() { return EM_AARCH64; }

bool cpu_has(std::string_view feature) {
  if (feature == "dotprod") return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  return feature == "neon" && (getauxval(AT_HWCAP) & HWCAP_ASIMD) != 0;
}

#else
#error "braze compiles only for x86-64 and aarch64"
#endif

int usable_processors() {
  const int64_t count = std::min(processors_in_affinity_mask(), processors_in_quota(""));
  return static_cast<int>(std::max<int64_t>(count, 1));
}

}  // namespace braze::runtime
