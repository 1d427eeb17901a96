#pragma once

// What the machine and the operating system offer this process.

#include <cstdint>
#include <string>
#include <string_view>

namespace braze::runtime {

/// The `e_machine` of the code that this process can load.
int elf_machine();

/// False for a name that `braze_descriptor::features` does not list.
bool cpu_has(std::string_view feature);

/// The least quota of this process's control groups and their ancestors, rounded up, by the files
/// under `root`. The greatest int64 if there is none.
int64_t processors_in_quota(const std::string& root);

/// Those of the affinity mask, or fewer if a control group's quota pays for fewer. At least 1.
int usable_processors();

}  // namespace braze::runtime
