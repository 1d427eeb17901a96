#include "codegen/cuda/nvrtc.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "ir/diagnostics.h"
#include "ir/interruption.h"
#include "runtime/cuda/driver.h"
#include "runtime/cuda/library.h"
#include "runtime/failure.h"

namespace braze {
namespace {

using runtime::cuda::Library;
using Program = struct ProgramOpaque*;

constexpr int kOldestArchitecture = 75;
/// Silences the warnings about unused functions, since no program calls all of the prelude.
constexpr const char* kNoUnusedWarnings = "--diag-suppress=177";

template <typename Result, typename... Parameters>
auto find_function(const Library& library, const char* name) {
  void* function = library.symbol(name);
  if (function == nullptr) refuse("the NVRTC library lacks {}: braze needs CUDA 12 or 13", name);
  return reinterpret_cast<Result (*)(Parameters...)>(function);
}

/// A function of NVRTC's that returns a status, which is 0 for success.
template <typename... Parameters>
struct Function {
  Function(const Library& library, const char* name)
      : attempt(find_function<int, Parameters...>(library, name)),
        explain(find_function<const char*, int>(library, "nvrtcGetErrorString")),
        name(name) {}

  void operator()(Parameters... arguments) const {
    if (const int status = attempt(arguments...)) refuse("{} failed: {}", name, explain(status));
  }

  int (*attempt)(Parameters...);
  const char* (*explain)(int);
  const char* name;
};

/// An output of NVRTC, such as the PTX or the log, as the two functions that fetch it.
struct Product {
  Function<Program, size_t*> get_size;
  Function<Program, char*> get;

  [[nodiscard]] std::string bytes(Program program) const {
    size_t size = 0;
    get_size(program, &size);
    std::string result(size, '\0');
    get(program, result.data());
    return result;
  }

  [[nodiscard]] std::string text(Program program) const {
    std::string result = bytes(program);
    std::erase(result, '\0');
    return result;
  }
};

struct Nvrtc {
  Library library;

  Function<int*, int*> get_version{library, "nvrtcVersion"};
  Function<int*> count_architectures{library, "nvrtcGetNumSupportedArchs"};
  Function<int*> get_architectures{library, "nvrtcGetSupportedArchs"};
  /// Takes the program, its source, its name, and the number, texts and names of its headers.
  Function<Program*, const char*, const char*, int, const char* const*, const char* const*> create{
      library, "nvrtcCreateProgram"};
  Function<Program*> destroy{library, "nvrtcDestroyProgram"};
  Function<Program, int, const char* const*> compile{library, "nvrtcCompileProgram"};
  Product log{{library, "nvrtcGetProgramLogSize"}, {library, "nvrtcGetProgramLog"}};
  Product ptx{{library, "nvrtcGetPTXSize"}, {library, "nvrtcGetPTX"}};
  Product cubin{{library, "nvrtcGetCUBINSize"}, {library, "nvrtcGetCUBIN"}};

  [[nodiscard]] std::pair<int, int> release() const {
    int major = 0;
    int minor = 0;
    get_version(&major, &minor);
    return {major, minor};
  }

  [[nodiscard]] std::string version() const {
    return fmt::format("{}.{}", release().first, release().second);
  }

  /// The architectures that both NVRTC and braze support, oldest first.
  [[nodiscard]] std::vector<int> architectures() const {
    int count = 0;
    count_architectures(&count);
    std::vector<int> known(count);
    get_architectures(known.data());
    std::erase_if(known, [](int architecture) { return architecture < kOldestArchitecture; });
    return known;
  }
};

Nvrtc load_nvrtc() {
  constexpr const char* kVariable = "BRAZE_NVRTC";
  const auto library = Library::find(kVariable, "nvrtc", "cuda_nvrtc");
  if (!library) {
    if (const char* file = runtime::cuda::setting(kVariable)) {
      refuse("no NVRTC: cannot load {}, which {} names", file, kVariable);
    }
    refuse(
        "no NVRTC, which compiles for CUDA: run `pip install nvidia-cuda-nvrtc`, or set CUDA_HOME "
        "to a toolkit of CUDA 12 or 13");
  }
  const Nvrtc loaded{*library};
  // NVRTC asks the loader for this file by name, and pip's folders are not on the loader's path.
  library->load_neighbour(("libnvrtc-builtins.so." + loaded.version()).c_str());
  return loaded;
}

const Nvrtc& nvrtc() {
  static const Nvrtc instance = load_nvrtc();
  return instance;
}

int architecture_of_first_card() {
  try {
    return runtime::cuda::architecture_of(runtime::cuda::find_device(0));
  } catch (const runtime::Failure& failure) {
    refuse("{}; to compile without a card, name its architecture, as in cuda:sm_90",
           failure.what());
  }
}

}  // namespace

CudaBinary compile_cuda(const std::string& source, int architecture) {
  if (const auto known = nvrtc().architectures();
      !std::ranges::binary_search(known, architecture)) {
    refuse("cannot compile for sm_{}: with NVRTC {}, expected one of sm_{}", architecture,
           nvrtc().version(), fmt::join(known, ", sm_"));
  }
  Program program = nullptr;
  nvrtc().create(&program, source.c_str(), "kernels.cu", 0, nullptr, nullptr);
  const std::unique_ptr<Program, int (*)(Program*)> owner(&program, nvrtc().destroy.attempt);

  // From 12.8, NVRTC can be asked to stop.
  DeferredInterruption interruption;
  using SetFlowCallback = int (*)(Program, int (*)(void*, void*), void*);
  if (void* set = nvrtc().library.symbol("nvrtcSetFlowCallback")) {
    reinterpret_cast<SetFlowCallback>(set)(
        program, [](void* self, void*) { return DeferredInterruption::callback(self); },
        &interruption);
  }

  // NVRTC's defaults already keep subnormals, and round divisions and square roots correctly.
  const std::string target = fmt::format("--gpu-architecture=sm_{}", architecture);
  std::vector<const char*> options = {target.c_str(), "--std=c++17", "--fmad=false",
                                      kNoUnusedWarnings};
  // From 12.9 NVRTC would start the driver for its cache, and might skip the assembler.
  if (nvrtc().release() >= std::pair(12, 9)) options.push_back("--no-cache");
  options.push_back("--ptxas-options=--verbose");
  const int status = nvrtc().compile.attempt(program, options.size(), options.data());
  interruption.rethrow();
  if (status != 0) {
    // Compile again without the last option, since a verbose assembler's errors miss the log.
    nvrtc().compile.attempt(program, options.size() - 1, options.data());
    internal_error("NVRTC {} failed for sm_{} with {}:\n{}", nvrtc().version(), architecture,
                   nvrtc().compile.explain(status), nvrtc().log.text(program));
  }
  return {.cubin = nvrtc().cubin.bytes(program),
          .ptx = nvrtc().ptx.text(program),
          .report = nvrtc().log.text(program)};
}

std::string nvrtc_version() { return nvrtc().version(); }

int local_cuda_architecture() {
  const int card = architecture_of_first_card();
  const std::vector<int> known = nvrtc().architectures();
  const auto newer = std::ranges::upper_bound(known, card);
  if (newer == known.begin()) {
    refuse("card 0 is sm_{}, and braze needs sm_{} or later", card, known.front());
  }
  return *std::prev(newer);
}

}  // namespace braze
