#pragma once

// For tests of the emulator itself, which call NVIDIA's interfaces directly.

#include <cuda.h>
#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "cuda/emulator/control.h"

namespace braze::test {

/// "CUDA_SUCCESS", or the error's name and the emulator's message.
std::string describe(CUresult result);

MATCHER(Succeeds, "") {
  *result_listener << describe(arg);
  return arg == CUDA_SUCCESS;
}

MATCHER_P2(FailsWith, code, pattern, "") {
  *result_listener << describe(arg);
  return arg == code && testing::Value(describe(arg), testing::ContainsRegex(pattern));
}

struct Compiled {
  bool succeeded;
  std::string log;
  std::string ptx;
  std::string cubin;
};

Compiled compile_with_nvrtc(const std::string& source, int architecture = 90);

/// Makes card 0's context current, and releases the modules, streams and memory that it made.
class EmulatorTest : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  /// Compiles and loads a kernel named `subject`. Its body may use `t`, the thread's index, and the
  /// type `Float4`.
  CUfunction kernel(const std::string& parameters, const std::string& body);
  CUfunction load(const std::string& source, const char* name);
  CUstream make_stream(unsigned flags = CU_STREAM_NON_BLOCKING);
  CUdeviceptr allocate(size_t bytes);

  template <typename T>
  CUdeviceptr upload(const std::vector<T>& values) {
    const CUdeviceptr address = allocate(values.size() * sizeof(T));
    EXPECT_THAT(cuMemcpyHtoD(address, values.data(), values.size() * sizeof(T)), Succeeds());
    EXPECT_THAT(cuStreamSynchronize(nullptr), Succeeds());
    return address;
  }

  template <typename T = float>
  static std::vector<T> download(CUdeviceptr address, size_t count) {
    std::vector<T> values(count);
    EXPECT_THAT(cuMemcpyDtoH(values.data(), address, count * sizeof(T)), Succeeds());
    return values;
  }

  struct LaunchConfig {
    unsigned blocks = 1;
    unsigned threads = 1;
    CUstream stream = nullptr;
  };

  static CUresult launch(CUfunction kernel, LaunchConfig where, auto... arguments) {
    void* addresses[] = {static_cast<void*>(&arguments)..., nullptr};
    return cuLaunchKernel(kernel, where.blocks, 1, 1, where.threads, 1, 1, 0, where.stream,
                          addresses, nullptr);
  }

  /// Launches the kernel, expects the launch to succeed, and returns the result of waiting for it.
  static CUresult run(CUfunction kernel, LaunchConfig where, auto... arguments) {
    EXPECT_THAT(launch(kernel, where, arguments...), Succeeds());
    return cuCtxSynchronize();
  }

 private:
  std::vector<CUmodule> modules_;
  std::vector<CUstream> streams_;
  std::vector<CUdeviceptr> allocations_;
};

}  // namespace braze::test
