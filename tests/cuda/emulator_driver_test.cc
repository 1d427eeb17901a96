// The doubles of NVRTC and the driver refuse what NVIDIA's would, and obey control.h.

#include <bit>
#include <cstdlib>
#include <thread>

#include "cuda/emulator_fixture.h"

namespace braze::test {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsNan;

constexpr const char* kSetOne = R"(
extern "C" __global__ void __launch_bounds__(64) set_one(float* y) { *y = 1; })";

TEST(EmulatedNvrtc, PassesOnTheRealLogAndPtx) {
  const Compiled compiled = compile_with_nvrtc(kSetOne, 86);
  EXPECT_THAT(compiled.log, HasSubstr("'set_one' for 'sm_86'"));
  EXPECT_THAT(compiled.ptx, HasSubstr("st.global"));
}

TEST(EmulatedNvrtc, RefusesWhatEitherOfTwoArchitecturesRefuses) {
  for (const std::string architecture : {"800", "900"}) {
    const Compiled compiled = compile_with_nvrtc(
        "static_assert(__CUDA_ARCH__ != " + architecture + ", \"planted\");", 75);
    EXPECT_FALSE(compiled.succeeded);
    EXPECT_THAT(compiled.log, HasSubstr("planted"));
  }
}

Compiled compile_without_real_nvrtc(const std::string& source) {
  setenv("BRAZE_EMULATOR_SKIP_NVRTC", "1", /*replace=*/1);
  Compiled compiled = compile_with_nvrtc(source);
  unsetenv("BRAZE_EMULATOR_SKIP_NVRTC");
  return compiled;
}

TEST(EmulatedNvrtc, SkipsTheRealCompilerOnRequest) {
  EXPECT_TRUE(compile_without_real_nvrtc("not CUDA").succeeded);
  EXPECT_FALSE(compile_with_nvrtc("not CUDA").succeeded);
}

class EmulatedDriver : public EmulatorTest {
 protected:
  CUfunction set_one() { return load(kSetOne, "set_one"); }
  CUfunction add_one() { return kernel("float* y", "*y += 1;"); }

  /// Loads an image and unloads it.
  static CUresult try_image(const std::string& image) {
    CUmodule module = nullptr;
    const CUresult result = cuModuleLoadData(&module, image.c_str());
    return result == CUDA_SUCCESS ? cuModuleUnload(module) : result;
  }

  /// Reads without waiting for any other stream.
  float peek(CUdeviceptr address) {
    float value = 0;
    EXPECT_THAT(cuMemcpyDtoHAsync(&value, address, 4, make_stream()), Succeeds());
    return value;
  }
};

TEST_F(EmulatedDriver, LoadsCubinsWithinAMajorVersionAndPtxOnLaterCards) {
  const Compiled compiled = compile_with_nvrtc(kSetOne, 86);
  braze_emulator_set_architecture(89);
  EXPECT_THAT(try_image(compiled.cubin), Succeeds());
  braze_emulator_set_architecture(90);
  EXPECT_THAT(try_image(compiled.cubin), FailsWith(CUDA_ERROR_NO_BINARY_FOR_GPU, "sm_86"));
  EXPECT_THAT(try_image(compiled.ptx), Succeeds());
  braze_emulator_set_architecture(80);
  EXPECT_EQ(try_image(compiled.cubin), CUDA_ERROR_NO_BINARY_FOR_GPU);
  EXPECT_EQ(try_image(compiled.ptx), CUDA_ERROR_INVALID_PTX);
  EXPECT_EQ(try_image(compiled.cubin.substr(0, 40)), CUDA_ERROR_INVALID_IMAGE);
  EXPECT_EQ(try_image("\177ELF"), CUDA_ERROR_INVALID_IMAGE);
}

TEST_F(EmulatedDriver, NamesABuiltInThatItLacks) {
  const Compiled compiled =
      compile_with_nvrtc("extern \"C\" __global__ void subject(int* y) { *y = __popc(*y); }");
  EXPECT_THAT(try_image(compiled.cubin), FailsWith(CUDA_ERROR_INVALID_SOURCE, "code.cu:1.*__popc"));
}

TEST_F(EmulatedDriver, LimitsTheSharedMemoryOfEachKernel) {
  const auto source = [](const std::string& name, int more_bytes) {
    return "extern \"C\" __global__ void " + name + "(char* y) { __shared__ char a[49000], b[" +
           std::to_string(more_bytes) + "]; a[*y] = b[y[1]] = 1; *y = a[1] + b[1]; }";
  };
  EXPECT_THAT(try_image(compile_with_nvrtc(source("f", 152) + source("g", 152)).cubin), Succeeds());
  EXPECT_FALSE(compile_with_nvrtc(source("f", 153)).succeeded);
  EXPECT_THAT(try_image(compile_without_real_nvrtc(source("f", 153)).cubin),
              FailsWith(CUDA_ERROR_INVALID_SOURCE, "kernel 'f' has 49153 bytes"));
}

TEST_F(EmulatedDriver, RefusesLaunchesBeyondTheLimits) {
  const CUdeviceptr y = allocate(4);
  for (const LaunchConfig where :
       {LaunchConfig{0, 1}, LaunchConfig{1, 0}, LaunchConfig{1U << 31, 1}, LaunchConfig{1, 1025}}) {
    EXPECT_THAT(launch(add_one(), where, y), FailsWith(CUDA_ERROR_INVALID_VALUE, "cannot have"));
  }
  EXPECT_THAT(launch(set_one(), {1, 65}, y), FailsWith(CUDA_ERROR_INVALID_VALUE, "launch bounds"));
  EXPECT_THAT(launch(set_one(), {}), FailsWith(CUDA_ERROR_INVALID_VALUE, "missing"));
  CUfunction large = load(
      "struct Large { char bytes[4089]; }; extern \"C\" __global__ void subject(float*, Large) {}",
      "subject");
  EXPECT_THAT(launch(large, {}, y, std::array<char, 4089>()),
              FailsWith(CUDA_ERROR_INVALID_VALUE, "4097 bytes"));
}

TEST_F(EmulatedDriver, KeepsAContextForEachThreadAndCard) {
  std::thread([] { EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_INVALID_CONTEXT); }).join();

  CUcontext other = nullptr;
  EXPECT_EQ(cuDevicePrimaryCtxRetain(&other, 1), CUDA_ERROR_INVALID_DEVICE);
  braze_emulator_set_cards(2);
  ASSERT_THAT(cuDevicePrimaryCtxRetain(&other, 1), Succeeds());
  CUfunction subject = set_one();
  CUstream stream = make_stream();
  const CUdeviceptr y = allocate(4);
  ASSERT_THAT(cuCtxPushCurrent(other), Succeeds());
  EXPECT_THAT(launch(subject, {}, y), FailsWith(CUDA_ERROR_INVALID_HANDLE, "kernel .* card 0"));
  EXPECT_THAT(cuStreamSynchronize(stream),
              FailsWith(CUDA_ERROR_INVALID_HANDLE, "stream .* card 0"));
  EXPECT_THAT(cuMemsetD8Async(y, 0, 4, nullptr), Succeeds());
  EXPECT_THAT(cuCtxSynchronize(), FailsWith(CUDA_ERROR_ILLEGAL_ADDRESS, "another card's"));
  EXPECT_THAT(cuCtxPopCurrent(nullptr), Succeeds());
  EXPECT_THAT(cuCtxSynchronize(), Succeeds());

  braze_emulator_set_cards(0);
  EXPECT_EQ(cuInit(0), CUDA_ERROR_NO_DEVICE);
}

TEST_F(EmulatedDriver, RunsWorkOnlyWhenSomethingWaitsForIt) {
  const CUdeviceptr y = allocate(4);
  CUstream stream = make_stream();
  ASSERT_THAT(launch(set_one(), {.stream = stream}, y), Succeeds());
  EXPECT_THAT(download(y, 1), ElementsAre(IsNan()));
  ASSERT_THAT(cuStreamSynchronize(stream), Succeeds());
  EXPECT_THAT(download(y, 1), ElementsAre(1));
}

TEST_F(EmulatedDriver, OrdersBlockingStreamsWithTheLegacyStream) {
  const CUdeviceptr y = allocate(4);
  ASSERT_THAT(launch(set_one(), {}, y), Succeeds());
  ASSERT_THAT(launch(add_one(), {.stream = make_stream(CU_STREAM_DEFAULT)}, y), Succeeds());
  EXPECT_THAT(download(y, 1), ElementsAre(2));
}

TEST_F(EmulatedDriver, WaitsForAnEventAndNoFurther) {
  const CUdeviceptr y = allocate(4);
  CUstream first = make_stream();
  CUstream second = make_stream();
  CUevent event = nullptr;
  ASSERT_THAT(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), Succeeds());
  ASSERT_THAT(launch(set_one(), {.stream = first}, y), Succeeds());
  ASSERT_THAT(cuEventRecord(event, first), Succeeds());
  ASSERT_THAT(launch(add_one(), {.stream = first}, y), Succeeds());
  ASSERT_THAT(cuStreamWaitEvent(second, event, 0), Succeeds());
  ASSERT_THAT(cuEventDestroy(event), Succeeds());
  ASSERT_THAT(cuStreamSynchronize(second), Succeeds());
  EXPECT_EQ(peek(y), 1);
}

TEST_F(EmulatedDriver, OrdersAllocationsOnTheirStream) {
  CUstream stream = make_stream();
  CUdeviceptr y = 0;
  ASSERT_THAT(cuMemAllocAsync(&y, 4, stream), Succeeds());
  ASSERT_THAT(launch(set_one(), {}, y), Succeeds());
  EXPECT_THAT(cuStreamSynchronize(nullptr), FailsWith(CUDA_ERROR_ILLEGAL_ADDRESS, "yet to alloc"));
  braze_emulator_reset();

  ASSERT_THAT(launch(set_one(), {.stream = stream}, y), Succeeds());
  ASSERT_THAT(cuMemFreeAsync(y, stream), Succeeds());
  EXPECT_EQ(cuMemFree(y), CUDA_ERROR_INVALID_VALUE);
  EXPECT_THAT(cuStreamSynchronize(stream), Succeeds());
  EXPECT_THAT(run(set_one(), {}, y), FailsWith(CUDA_ERROR_ILLEGAL_ADDRESS, "freed"));
}

TEST_F(EmulatedDriver, FaultsOnWorkThatOutlivesItsModule) {
  CUmodule module = nullptr;
  CUfunction subject = nullptr;
  const CUdeviceptr y = allocate(4);
  ASSERT_THAT(cuModuleLoadData(&module, compile_with_nvrtc(kSetOne).cubin.data()), Succeeds());
  EXPECT_EQ(cuModuleGetFunction(&subject, module, "absent"), CUDA_ERROR_NOT_FOUND);
  ASSERT_THAT(cuModuleGetFunction(&subject, module, "set_one"), Succeeds());
  ASSERT_THAT(launch(subject, {}, y), Succeeds());
  ASSERT_THAT(cuModuleUnload(module), Succeeds());
  EXPECT_EQ(cuModuleUnload(module), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(launch(subject, {}, y), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_THAT(cuCtxSynchronize(), FailsWith(CUDA_ERROR_LAUNCH_FAILED, "unloaded"));
}

TEST_F(EmulatedDriver, ChecksBothEndsOfACopy) {
  const CUdeviceptr y = allocate(8);
  float values[3] = {};
  EXPECT_THAT(cuMemcpyHtoD(y, values, 12), FailsWith(CUDA_ERROR_INVALID_VALUE, "do not fit"));
  EXPECT_THAT(cuMemcpyDtoH(values, y + 5, 4), FailsWith(CUDA_ERROR_INVALID_VALUE, "do not fit"));
  EXPECT_THAT(cuMemcpyHtoD(reinterpret_cast<CUdeviceptr>(values), values, 4),
              FailsWith(CUDA_ERROR_INVALID_VALUE, "not in device memory"));
  EXPECT_THAT(cuMemcpyDtoH(std::bit_cast<void*>(y), y, 4),
              FailsWith(CUDA_ERROR_INVALID_VALUE, "host's pointer"));
}

using EmulatedDriverDeathTest = EmulatedDriver;

TEST_F(EmulatedDriverDeathTest, HostCannotReadDeviceMemory) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH([[maybe_unused]] const char byte = *std::bit_cast<volatile char*>(allocate(1)), "");
}

TEST_F(EmulatedDriver, RunsCapturedWorkOnlyWhenItsGraphIsLaunched) {
  const CUdeviceptr y = upload<float>({0});
  CUfunction subject = add_one();
  CUstream stream = make_stream();
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  ASSERT_THAT(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED), Succeeds());
  ASSERT_THAT(launch(subject, {.stream = stream}, y), Succeeds());
  ASSERT_THAT(cuStreamEndCapture(stream, &graph), Succeeds());
  ASSERT_THAT(cuGraphInstantiateWithFlags(&executable, graph, 0), Succeeds());
  ASSERT_THAT(cuGraphDestroy(graph), Succeeds());
  for (int i = 0; i < 3; ++i) ASSERT_THAT(cuGraphLaunch(executable, stream), Succeeds());
  ASSERT_THAT(cuGraphExecDestroy(executable), Succeeds());
  ASSERT_THAT(cuStreamSynchronize(stream), Succeeds());
  EXPECT_EQ(peek(y), 3);
  EXPECT_EQ(braze_emulator_get_counts().launches, 1);
  EXPECT_EQ(braze_emulator_get_counts().graph_launches, 3);
}

TEST_F(EmulatedDriver, KeepsAGraphsMemoryOnlyBetweenItsAllocationAndItsFree) {
  CUfunction subject = set_one();
  CUstream stream = make_stream();
  CUdeviceptr y = 0;
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  ASSERT_THAT(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL), Succeeds());
  ASSERT_THAT(cuMemAllocAsync(&y, 4, stream), Succeeds());
  ASSERT_THAT(launch(subject, {.stream = stream}, y), Succeeds());
  ASSERT_THAT(cuMemFreeAsync(y, stream), Succeeds());
  ASSERT_THAT(cuStreamEndCapture(stream, &graph), Succeeds());
  ASSERT_THAT(cuGraphInstantiateWithFlags(&executable, graph, 0), Succeeds());
  for (int i = 0; i < 2; ++i) ASSERT_THAT(cuGraphLaunch(executable, stream), Succeeds());
  EXPECT_THAT(cuStreamSynchronize(stream), Succeeds());
  EXPECT_THAT(run(subject, {}, y), FailsWith(CUDA_ERROR_ILLEGAL_ADDRESS, "yet to allocate"));
  EXPECT_THAT(cuGraphExecDestroy(executable), Succeeds());
  EXPECT_THAT(cuGraphDestroy(graph), Succeeds());
}

TEST_F(EmulatedDriver, SpoilsACaptureOnAForbiddenCall) {
  EXPECT_EQ(cuStreamBeginCapture(nullptr, CU_STREAM_CAPTURE_MODE_GLOBAL),
            CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  CUstream stream = make_stream(CU_STREAM_DEFAULT);
  unsigned long long number = 0;
  const std::function<CUresult()> forbidden_calls[] = {
      [&] { return cuStreamSynchronize(stream); }, [&] { return cuStreamSynchronize(nullptr); },
      [&] { return cuCtxSynchronize(); }, [&] { return cuMemAlloc(&number, 4); },
      [&] { return cuStreamGetId(stream, &number); }};
  for (const auto& forbidden_call : forbidden_calls) {
    CUgraph graph = nullptr;
    ASSERT_THAT(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL), Succeeds());
    EXPECT_THAT(describe(forbidden_call()), ContainsRegex("CAPTURE_(UNSUPPORTED|IMPLICIT)"));
    EXPECT_EQ(cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  }
}

TEST_F(EmulatedDriver, CountsWhatItIsAskedToDo) {
  const braze_emulator_counts before = braze_emulator_get_counts();
  upload<float>({1, 2, 3});
  make_stream();
  const braze_emulator_counts after = braze_emulator_get_counts();
  EXPECT_EQ(after.calls - before.calls, 4);
  EXPECT_EQ(after.allocations, 1);
  EXPECT_EQ(after.synchronizations, 2);
  EXPECT_EQ(after.bytes_uploaded, 12);
  EXPECT_EQ(after.live_resources - before.live_resources, 2);
  EXPECT_EQ(after.live_bytes - before.live_bytes, 12);
}

TEST_F(EmulatedDriver, RunsOutOfMemoryAtItsLimit) {
  braze_emulator_set_memory_limit(braze_emulator_get_counts().live_bytes + 100);
  allocate(100);
  CUdeviceptr y = 0;
  EXPECT_EQ(cuMemAllocAsync(&y, 1, nullptr), CUDA_ERROR_OUT_OF_MEMORY);
}

TEST_F(EmulatedDriver, FailsOneCallOnRequestButStillReleases) {
  const int64_t resources = braze_emulator_get_counts().live_resources;
  CUdeviceptr y = 0;
  braze_emulator_fail_call(2, CUDA_ERROR_UNKNOWN);
  EXPECT_THAT(cuMemAlloc(&y, 4), Succeeds());
  EXPECT_EQ(cuMemFree(y), CUDA_ERROR_UNKNOWN);
  EXPECT_THAT(cuCtxSynchronize(), Succeeds());
  EXPECT_EQ(braze_emulator_get_counts().live_resources, resources);
}

}  // namespace
}  // namespace braze::test
