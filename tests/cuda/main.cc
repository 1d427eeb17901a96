// Points braze at the emulator, and gives each test a machine in its default state.

#include <gtest/gtest.h>

#include <cstdlib>

#include "cuda/emulator/control.h"

namespace {

class EmulatorReset : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo&) override { braze_emulator_reset(); }
};

}  // namespace

int main(int argc, char** argv) {
  for (const char* variable : {"BRAZE_CUDA_DRIVER", "BRAZE_NVRTC", "BRAZE_CUBLASLT"}) {
    setenv(variable, BRAZE_CUDA_EMULATOR, /*replace=*/1);
  }
  testing::InitGoogleTest(&argc, argv);
  testing::UnitTest::GetInstance()->listeners().Append(new EmulatorReset);
  return RUN_ALL_TESTS();
}
