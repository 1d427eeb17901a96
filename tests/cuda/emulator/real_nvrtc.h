#pragma once

// NVIDIA's own NVRTC, behind the shim.

#include <nvrtc.h>

#include <string>
#include <vector>

namespace braze::emulator {

void* real_nvrtc_symbol(const char* name);

#define REAL_NVRTC(function) \
  reinterpret_cast<decltype(&(function))>(braze::emulator::real_nvrtc_symbol(#function))

struct NvrtcOutput {
  nvrtcResult result = NVRTC_SUCCESS;
  std::string log;
  std::string ptx;
  std::string cubin;
};

/// Successful compiles are cached on disk.
NvrtcOutput compile_with_real_nvrtc(const std::string& name, const std::string& source,
                                    const std::vector<std::string>& options);

}  // namespace braze::emulator
