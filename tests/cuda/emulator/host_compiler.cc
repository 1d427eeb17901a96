#include "host_compiler.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <vector>

#include "disk_cache.h"
#include "failure.h"

namespace braze::emulator {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

Words compile_command() {
  return {BRAZE_KERNEL_COMPILER, "-xc++", "-std=c++17", "-w", "-fPIC", "-shared", "-nostdlib",
          "-fvisibility=hidden", "-Wl,--no-undefined",
          // No optimisation beyond the plug-in's own passes, since the checks take most of the
          // time.
          "-O0", "-Xclang", "-disable-O0-optnone",
          "-Rpass=none",  // Keeps line numbers for the plug-in, but writes no debugging tables.
          "-fno-exceptions", "-fasynchronous-unwind-tables",  // A fault unwinds the kernel.
          "-ffp-contract=off", "-fno-math-errno", "-fno-strict-float-cast-overflow",
          "-ftrivial-auto-var-init=pattern",  // A float that was never written is a NaN.
          // This check knows each axis of an array. Its handler is renamed, so that a test program
          // may use the sanitiser itself.
          "-fsanitize=array-bounds", "-fno-sanitize-recover=all", "-fno-sanitize-link-runtime",
          "-Wl,--wrap=__ubsan_handle_out_of_bounds_abort"};
}

/// Generates the source of `emulated_module`, with an entry for each `__global__ void
/// [__launch_bounds__(N)] name(` in `source`.
std::string module_entry(std::string_view source) {
  constexpr std::string_view kBounds = "__launch_bounds__";
  const auto word_before = [&](size_t end) {
    const size_t begin = source.find_last_of(" \n)", end) + 1;
    return source.substr(begin, end - begin);
  };

  std::string kernels;
  for (size_t at = 0; (at = source.find("__global__", at)) != std::string_view::npos;) {
    std::string_view max_threads = "1024";
    at = source.find('(', at);
    if (word_before(at) == kBounds) {
      max_threads = source.substr(at + 1, source.find_first_of(",)", at) - at - 1);
      at = source.find('(', at + 1);
    }
    kernels += fmt::format("braze::emulator::Signature<{0}>::entry(\"{0}\", {1}),\n",
                           word_before(at), max_threads);
  }
  return fmt::format(R"(
constexpr braze::emulator::KernelEntry emulated_kernels[] = {{{} {{}}}};
extern "C" [[gnu::visibility("default")]] const braze::emulator::ModuleEntry emulated_module = {{
    emulated_kernels, __start_emulated_shared, __stop_emulated_shared}};
)",
                     kernels);
}

std::string own_path() {
  Dl_info info;
  dladdr(reinterpret_cast<void*>(&own_path), &info);
  return info.dli_fname;
}

/// Returns whether the command succeeded. Its messages go to `log`.
bool run(Words command, const fs::path& log) {
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(),
                                   O_WRONLY | O_CREAT | O_TRUNC, 0644);
  pid_t child = 0;
  const int error = posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail(CUDA_ERROR_OPERATING_SYSTEM, "cannot start {}", command[0]);

  int status = -1;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return status == 0;
}

}  // namespace

fs::path compile_for_host(const std::string& source) {
  const fs::path headers = BRAZE_DEVICE_HEADERS;
  const std::string plugin = BRAZE_KERNEL_PLUGIN;
  const std::string text = "#line 1 \"code.cu\"\n" + source + module_entry(source);
  Words command = compile_command();
  std::string key = text + read_file(headers / "builtins.h") + read_file(headers / "interface.h") +
                    read_file(plugin);
  for (const std::string& word : command) key += word + '\n';

  return cached_file(key, "so", [&](const fs::path& output) {
    const fs::path input = output.string() + ".cu";
    const fs::path log = output.string() + ".log";
    write_file(input, text);
    command.insert(command.end(), {"-fpass-plugin=" + plugin, "-include", headers / "builtins.h",
                                   input, "-xnone", own_path(), "-lm", "-lc", "-o", output});
    const bool succeeded = run(command, log);
    const std::string messages = read_file(log);
    fs::remove(input);
    fs::remove(log);
    if (!succeeded) fail(CUDA_ERROR_INVALID_SOURCE, "the host's compiler says:\n{}", messages);
  });
}

}  // namespace braze::emulator
