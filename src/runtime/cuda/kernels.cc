#include "runtime/cuda/kernels.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <span>
#include <utility>

#include "runtime/failure.h"

namespace braze::runtime::cuda {
namespace {

constexpr int64_t kMostBlocks = std::numeric_limits<int32_t>::max();

/// PTX runs on every later card, but a cubin only on later cards of its own major version.
bool runs_on(const braze_cuda_image& image, int architecture) {
  return image.architecture <= architecture &&
         (image.is_ptx != 0 || image.architecture / 10 == architecture / 10);
}

bool driver_cannot_read(Result result) {
  return result == Result::InvalidImage || result == Result::NoBinaryForGpu ||
         result == Result::UnsupportedPtxVersion;
}

[[noreturn]] void refuse_card(std::span<const braze_cuda_image> images, int card,
                              int architecture) {
  const int64_t oldest = std::ranges::min(images, {}, &braze_cuda_image::architecture).architecture;
  fail(BRAZE_DEVICE_ERROR, "card ", card, " is sm_", architecture, ", ",
       architecture < oldest ? concat("an older card than the sm_", oldest, " that")
                             : "which is not among those that",
       " the model was compiled for: compile it with the target 'cuda' on this machine");
}

[[noreturn]] void refuse_driver(Result result) {
  int version = 0;
  driver().get_version(&version);
  fail(BRAZE_DEVICE_ERROR, "the driver, which is for CUDA ", version / 1000, ".",
       version % 1000 / 10, ", is too old for the model's code (", describe(result),
       "): update it, or compile with an NVRTC that is no newer");
}

Owned<Module> load_best_image(std::span<const braze_cuda_image> images, int card) {
  const int architecture = architecture_of(find_device(card));
  std::vector<braze_cuda_image> usable(images.begin(), images.end());
  std::erase_if(usable, [&](const auto& image) { return !runs_on(image, architecture); });
  if (usable.empty()) refuse_card(images, card, architecture);
  std::ranges::sort(usable, {}, [](const braze_cuda_image& image) {
    return std::pair(image.is_ptx, -image.architecture);
  });

  Result result = Result::Success;
  for (const braze_cuda_image& image : usable) {
    Module module = nullptr;
    result = driver().load_module.attempt(&module, image.bytes);
    if (driver_cannot_read(result)) continue;
    driver().load_module.check(result);
    return Owned<Module>(module);
  }
  refuse_driver(result);
}

}  // namespace

LoadedKernels::LoadedKernels(const braze_cuda_code& code, int card)
    : code_(code), kernels_(code.kernel_count) {
  if (kernels_.empty()) return;
  module_ = load_best_image(std::span(code.images, code.image_count), card);
  for (size_t i = 0; i < kernels_.size(); ++i) {
    driver().get_kernel(&kernels_[i], module_.get(), code.kernels[i].name);
    if (const auto bytes = static_cast<int>(code.kernels[i].shared_bytes))
      driver().set_kernel_attribute(kernels_[i], kKernelAttributeMostDynamicShared, bytes);
  }
}

void LoadedKernels::launch(int64_t kernel, int64_t blocks, const int64_t* arguments, Stream stream,
                           std::vector<void*>& pointers) const {
  if (blocks <= 0) return;
  const braze_cuda_kernel& declared = code_.kernels[kernel];
  if (blocks > kMostBlocks) {
    fail(BRAZE_DEVICE_ERROR, "kernel '", declared.name, "' needs ", blocks,
         " blocks, and a grid holds at most ", kMostBlocks);
  }
  // The driver copies as many bytes of each word as the kernel's parameter has, before it returns.
  static_assert(std::endian::native == std::endian::little);
  pointers.resize(declared.argument_count);
  for (size_t i = 0; i < pointers.size(); ++i) pointers[i] = const_cast<int64_t*>(arguments + i);
  driver().launch_kernel(kernels_[kernel], blocks, 1, 1, declared.threads, 1, 1,
                         declared.shared_bytes, stream, pointers.data(), nullptr);
}

bool first_card_runs(const braze_cuda_code& code) {
  try {
    const int architecture = architecture_of(find_device(0));
    return std::ranges::any_of(std::span(code.images, code.image_count),
                               [&](const auto& image) { return runs_on(image, architecture); });
  } catch (const Failure&) {
    return false;
  }
}

}  // namespace braze::runtime::cuda
