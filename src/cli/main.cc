#include "cli/cli.h"

int main(int argc, char** argv) { return braze::run_cli(argc, argv, {"/proc/self/exe"}); }
