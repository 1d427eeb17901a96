#include "real_nvrtc.h"

#include <dlfcn.h>

#include "disk_cache.h"
#include "failure.h"

namespace braze::emulator {
namespace {

NvrtcOutput compile(const std::string& name, const std::string& source,
                    const std::vector<std::string>& options) {
  std::vector<const char*> words;
  words.reserve(options.size());
  for (const std::string& option : options) words.push_back(option.c_str());

  nvrtcProgram program = nullptr;
  NvrtcOutput output;
  output.result =
      REAL_NVRTC(nvrtcCreateProgram)(&program, source.c_str(), name.c_str(), 0, nullptr, nullptr);
  if (output.result != NVRTC_SUCCESS) return output;
  output.result = REAL_NVRTC(nvrtcCompileProgram)(program, words.size(), words.data());

  const auto fetch = [&](auto get_size, auto get_bytes) -> std::string {
    size_t size = 0;
    if (get_size(program, &size) != NVRTC_SUCCESS || size == 0) return "";
    std::string bytes(size, '\0');
    return get_bytes(program, bytes.data()) == NVRTC_SUCCESS ? bytes : "";
  };
  const auto as_text = [](const std::string& bytes) { return bytes.substr(0, bytes.find('\0')); };
  output.log = as_text(fetch(REAL_NVRTC(nvrtcGetProgramLogSize), REAL_NVRTC(nvrtcGetProgramLog)));
  output.ptx = as_text(fetch(REAL_NVRTC(nvrtcGetPTXSize), REAL_NVRTC(nvrtcGetPTX)));
  output.cubin = fetch(REAL_NVRTC(nvrtcGetCUBINSize), REAL_NVRTC(nvrtcGetCUBIN));
  REAL_NVRTC(nvrtcDestroyProgram)(&program);
  return output;
}

/// Loads NVRTC's builtins first: NVRTC finds them by its own search path, which is lost when a
/// sanitizer wraps dlopen.
void* load_real_nvrtc() {
  std::error_code missing;
  const auto folder = std::filesystem::path(BRAZE_REAL_NVRTC).parent_path();
  for (const auto& file : std::filesystem::directory_iterator(folder, missing)) {
    if (file.path().filename().string().starts_with("libnvrtc-builtins.so."))
      dlopen(file.path().c_str(), RTLD_NOW | RTLD_LOCAL);
  }
  return dlopen(BRAZE_REAL_NVRTC, RTLD_NOW | RTLD_LOCAL);
}

}  // namespace

void* real_nvrtc_symbol(const char* name) {
  static void* const library = load_real_nvrtc();
  void* symbol = library ? dlsym(library, name) : nullptr;
  if (!symbol) fail(CUDA_ERROR_NOT_FOUND, "cannot load {} from {}", name, BRAZE_REAL_NVRTC);
  return symbol;
}

NvrtcOutput compile_with_real_nvrtc(const std::string& name, const std::string& source,
                                    const std::vector<std::string>& options) {
  // The library's size tells releases apart without loading it.
  std::string key = fmt::format("{}\n{}\n", std::filesystem::file_size(BRAZE_REAL_NVRTC), name);
  for (const std::string& option : options) key += option + '\n';
  try {
    const std::string stored = read_file(cached_file(key + source, "output", [&](const auto& path) {
      NvrtcOutput output = compile(name, source, options);
      if (output.result != NVRTC_SUCCESS) throw std::move(output);
      write_file(path, output.log + '\0' + output.ptx + '\0' + output.cubin);
    }));
    const size_t ptx = stored.find('\0') + 1;
    const size_t cubin = stored.find('\0', ptx) + 1;
    return {.log = stored.substr(0, ptx - 1),
            .ptx = stored.substr(ptx, cubin - ptx - 1),
            .cubin = stored.substr(cubin)};
  } catch (const NvrtcOutput& refusal) {
    return refusal;
  }
}

}  // namespace braze::emulator
