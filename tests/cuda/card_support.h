#pragma once

// Test helpers for what a caller of the runtime provides: contexts, streams and tensors on the
// emulated card.

#include <cuda.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

#include "braze/executable.h"
#include "cuda/emulator/control.h"

namespace braze::test {

inline void check_driver(CUresult result) {
  if (result != CUDA_SUCCESS) throw Error(braze_emulator_last_failure());
}

/// Makes a card's context current for a scope. Tests use it only around their own driver calls, so
/// that the runtime cannot come to rely on a current context.
class OnCard {
 public:
  explicit OnCard(int card = 0) {
    check_driver(cuInit(0));
    check_driver(cuDevicePrimaryCtxRetain(&context_, card));
    check_driver(cuCtxPushCurrent(context_));
  }
  OnCard(const OnCard&) = delete;
  OnCard& operator=(const OnCard&) = delete;
  ~OnCard() { cuCtxPopCurrent(&context_); }

  [[nodiscard]] CUcontext context() const { return context_; }

 private:
  CUcontext context_ = nullptr;
};

/// A queue with a stream of its own.
struct Queue : braze_cuda_queue {
  explicit Queue(int card = 0) : braze_cuda_queue{card, 0, nullptr} {
    const OnCard on_card(card);
    CUstream created = nullptr;
    check_driver(cuStreamCreate(&created, CU_STREAM_NON_BLOCKING));
    stream = created;
  }
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue() {
    const OnCard on_card(device);
    cuStreamDestroy(handle());
  }

  [[nodiscard]] CUstream handle() const { return static_cast<CUstream>(stream); }
};

/// A copy of a tensor in a card's memory. It allocates, copies and frees on the queue's stream.
class CardTensor {
 public:
  CardTensor(const braze_cuda_queue& queue, const Tensor& contents)
      : queue_(queue), dtype_(contents.dtype()), shape_(contents.shape()) {
    throw_if_failed(braze_cuda_allocate(&queue_, contents.bytes().size(), &data_));
    write(contents);
  }
  CardTensor(const CardTensor&) = delete;
  CardTensor& operator=(const CardTensor&) = delete;
  ~CardTensor() { EXPECT_EQ(braze_cuda_free(&queue_, data_), BRAZE_OK); }

  [[nodiscard]] std::byte* data() const { return static_cast<std::byte*>(data_); }

  [[nodiscard]] braze_tensor view(const char* name) const {
    braze_tensor view = {
        name, static_cast<braze_dtype>(dtype_), static_cast<int32_t>(shape_.size()), {}, data_};
    std::ranges::copy(shape_, view.shape);
    return view;
  }

  void write(const Tensor& contents) const {
    const OnCard on_card(queue_.device);
    check_driver(
        cuMemcpyHtoDAsync(address(), contents.bytes().data(), contents.bytes().size(), stream()));
  }

  [[nodiscard]] Tensor read() const {
    const OnCard on_card(queue_.device);
    Tensor contents(dtype_, shape_);
    check_driver(
        cuMemcpyDtoHAsync(contents.bytes().data(), address(), contents.bytes().size(), stream()));
    check_driver(cuStreamSynchronize(stream()));
    return contents;
  }

 private:
  [[nodiscard]] CUdeviceptr address() const { return reinterpret_cast<CUdeviceptr>(data_); }
  [[nodiscard]] CUstream stream() const { return static_cast<CUstream>(queue_.stream); }

  braze_cuda_queue queue_;
  DType dtype_;
  std::vector<int64_t> shape_;
  void* data_ = nullptr;
};

/// Fails a test that leaves anything on the card, or whose unfinished work faults.
class LeakCheckedTest : public testing::Test {
 protected:
  void TearDown() override {
    const OnCard on_card;
    EXPECT_EQ(cuCtxSynchronize(), CUDA_SUCCESS) << braze_emulator_last_failure();
    braze_emulator_reset();
    EXPECT_EQ(braze_emulator_get_counts().live_resources, resources_before_);
  }

 private:
  int64_t resources_before_ = braze_emulator_get_counts().live_resources;
};

}  // namespace braze::test
