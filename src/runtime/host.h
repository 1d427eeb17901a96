#pragma once

// What the machine and the operating system offer this process.

#include <string_view>

namespace braze::runtime {

/// The `e_machine` of the code that this process can load.
int elf_machine();

/// False for a name that `braze_descriptor::features` does not list.
bool cpu_has(std::string_view feature);

/// Those of the affinity mask, or fewer if a control group's quota pays for fewer. At least 1.
int usable_processors();

/// Whether this process came from `fork` with no `exec` since.
bool is_forked_child();

}  // namespace braze::runtime
