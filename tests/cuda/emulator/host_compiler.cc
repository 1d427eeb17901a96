#include "host_compiler.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <vector>

#include "disk_cache.h"
#include "failure.h"

namespace braze::emulator {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

Words flags() {
  Words words = {
      "-xc++", "-std=c++17", "-O1", "-w", "-fPIC", "-shared", "-nostdlib", "-fvisibility=hidden",
      "-fno-exceptions", "-fasynchronous-unwind-tables",  // A fault unwinds through the kernel.
      // Arithmetic as on a card.
      "-ffp-contract=off", "-fno-math-errno", "-fwrapv", "-fno-strict-float-cast-overflow",
      "-fno-strict-aliasing",
      "-ftrivial-auto-var-init=pattern",  // A float that was never written is a NaN.
      // Unrolled, instrumented code takes long to compile.
      "-fno-unroll-loops", "-mllvm", "-pragma-unroll-threshold=0",
      // Only the instrumentation of these sanitisers is used. hooks.cc replaces their libraries.
      "-fsanitize=thread,alignment,array-bounds,local-bounds,integer-divide-by-zero",
      "-fno-sanitize-recover=all", "-fno-sanitize-trap=all", "-fno-sanitize-link-runtime",
      "-fno-sanitize-thread-func-entry-exit", "-Wl,--no-undefined"};

  // The hooks have other names, so that a test program may use the sanitisers itself.
  const auto wrap = [&](const std::string& hook) { words.push_back("-Wl,--wrap=__" + hook); };
  for (const char* access : {"read", "write", "unaligned_read", "unaligned_write"}) {
    for (const int bytes : {1, 2, 4, 8, 16}) wrap(fmt::format("tsan_{}{}", access, bytes));
  }
  for (const char* hook : {"init", "memcpy", "memmove", "memset"}) {
    wrap(fmt::format("tsan_{}", hook));
  }
  for (const char* check :
       {"type_mismatch_v1", "out_of_bounds", "local_out_of_bounds", "divrem_overflow"}) {
    wrap(fmt::format("ubsan_handle_{}_abort", check));
  }
  return words;
}

/// Describes each `__global__ void [__launch_bounds__(N)] name(` in the source.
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
    emulated_kernels, __ehdr_start, _end, __start_emulated_shared, __stop_emulated_shared}};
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
  const std::string text = "#line 1 \"code.cu\"\n" + source + module_entry(source);
  Words command = flags();
  command.insert(command.begin(), BRAZE_KERNEL_COMPILER);

  std::string key = read_file(headers / "builtins.h") + read_file(headers / "interface.h") + text;
  for (const std::string& word : command) key += word + '\n';

  return cached_file(key, "so", [&](const fs::path& output) {
    const fs::path input = output.string() + ".cu";
    const fs::path log = output.string() + ".log";
    write_file(input, text);
    command.insert(command.end(), {"-include", headers / "builtins.h", input, "-xnone", own_path(),
                                   "-lm", "-lc", "-o", output});
    const bool succeeded = run(command, log);
    const std::string messages = read_file(log);
    fs::remove(input);
    fs::remove(log);
    if (!succeeded) fail(CUDA_ERROR_INVALID_SOURCE, "the host's compiler says:\n{}", messages);
  });
}

}  // namespace braze::emulator
