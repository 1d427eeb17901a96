#pragma once

// What the machine and the operating system offer this process.

#include <cstdint>
#include <string>
#include <string_view>

namespace braze::runtime {

/// The `e_machine` of the code that this process can load.
int elf_machine();

/// Whether this CPU has `feature`. False for a name that descriptor.h does not list.
bool cpu_has(std::string_view feature);

/// The smallest CPU quota of this process's control groups and their ancestors, in processors,
/// rounded up; INT64_MAX if there is no quota. `root` is a prefix for /proc and /sys, for tests.
int64_t processors_in_quota(const std::string& root);

/// The number of processors in the affinity mask, lowered to the control groups' quota. At least 1.
int usable_processors();

}  // namespace braze::runtime
