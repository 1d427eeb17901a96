#include "cuda/emulator_fixture.h"

#include <nvrtc.h>

namespace braze::test {

std::string describe(CUresult result) {
  const char* name = "an unknown error";
  const char* text = "";
  cuGetErrorName(result, &name);
  if (result == CUDA_SUCCESS) return name;
  cuGetErrorString(result, &text);
  return std::string(name) + ": " + text;
}

Compiled compile_with_nvrtc(const std::string& source, int architecture) {
  nvrtcProgram program = nullptr;
  EXPECT_EQ(nvrtcCreateProgram(&program, source.c_str(), "code.cu", 0, nullptr, nullptr),
            NVRTC_SUCCESS);
  const std::string target = "--gpu-architecture=sm_" + std::to_string(architecture);
  const char* options[] = {target.c_str(), "--ptxas-options=-v"};
  const nvrtcResult result = nvrtcCompileProgram(program, 2, options);
  const auto fetch = [&](auto get_size, auto get_bytes) {
    size_t size = 0;
    EXPECT_EQ(get_size(program, &size), NVRTC_SUCCESS);
    std::string bytes(size, '\0');
    EXPECT_EQ(get_bytes(program, bytes.data()), NVRTC_SUCCESS);
    return bytes;
  };
  Compiled compiled = {result == NVRTC_SUCCESS, fetch(nvrtcGetProgramLogSize, nvrtcGetProgramLog),
                       fetch(nvrtcGetPTXSize, nvrtcGetPTX),
                       fetch(nvrtcGetCUBINSize, nvrtcGetCUBIN)};
  nvrtcDestroyProgram(&program);
  return compiled;
}

void EmulatorTest::SetUp() {
  CUcontext context = nullptr;
  ASSERT_THAT(cuInit(0), Succeeds());
  ASSERT_THAT(cuDevicePrimaryCtxRetain(&context, 0), Succeeds());
  ASSERT_THAT(cuCtxPushCurrent(context), Succeeds());
}

void EmulatorTest::TearDown() {
  braze_emulator_reset();
  for (CUmodule module : modules_) EXPECT_THAT(cuModuleUnload(module), Succeeds());
  for (CUstream stream : streams_) EXPECT_THAT(cuStreamDestroy(stream), Succeeds());
  for (const CUdeviceptr address : allocations_) EXPECT_THAT(cuMemFree(address), Succeeds());
  EXPECT_THAT(cuCtxPopCurrent(nullptr), Succeeds());
}

CUfunction EmulatorTest::kernel(const std::string& parameters, const std::string& body) {
  return load(
      "struct alignas(16) Float4 { float lanes[4]; }; extern \"C\" __global__ void subject(" +
          parameters + ") { const int t = threadIdx.x; " + body + "}",
      "subject");
}

CUfunction EmulatorTest::load(const std::string& source, const char* name) {
  const Compiled compiled = compile_with_nvrtc(source);
  EXPECT_TRUE(compiled.succeeded) << compiled.log;
  EXPECT_THAT(cuModuleLoadData(&modules_.emplace_back(), compiled.cubin.data()), Succeeds());
  CUfunction function = nullptr;
  EXPECT_THAT(cuModuleGetFunction(&function, modules_.back(), name), Succeeds());
  return function;
}

CUstream EmulatorTest::make_stream(unsigned flags) {
  EXPECT_THAT(cuStreamCreate(&streams_.emplace_back(), flags), Succeeds());
  return streams_.back();
}

CUdeviceptr EmulatorTest::allocate(size_t bytes) {
  EXPECT_THAT(cuMemAlloc(&allocations_.emplace_back(), bytes), Succeeds());
  return allocations_.back();
}

}  // namespace braze::test
