#pragma once

#include <string>
#include <vector>

namespace braze {

/// Runs the `braze` command. Returns its exit status: 0, 1 for a refusal, or 2 for a usage error.
/// `own_command` runs this program again, for the tuner's workers.
int run_cli(int argc, char** argv, std::vector<std::string> own_command);

}  // namespace braze
