#pragma once

namespace braze {

/// Runs the `braze` command. Returns its exit status: 0, 1 for a refusal, or 2 for a usage error.
int run_cli(int argc, char** argv);

}  // namespace braze
