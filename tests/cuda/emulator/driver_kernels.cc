// The driver's calls for modules and launches.

#include "image.h"
#include "kernel_run.h"
#include "machine.h"
#include "module.h"

using namespace braze::emulator;

/// A kernel's handle. It outlives its module, so that a launch can tell that the module is gone.
struct CUfunc_st {
  std::weak_ptr<Module> module;
  const KernelEntry* kernel;
  int card;
  unsigned most_shared_bytes = 48 << 10;
};

namespace {

constexpr unsigned kMaxBlocks = 0x7fffffff;
constexpr unsigned kMaxThreads = 1024;
constexpr size_t kMaxParameterBytes = 4096;

struct LoadedModule {
  std::shared_ptr<Module> module;
  int card;
};

auto& modules() {
  static auto* const handles = new Handles<CUmodule, LoadedModule>("module");
  return *handles;
}

auto& functions() {
  static auto* const all = new std::map<CUfunction, std::unique_ptr<CUfunc_st>>;
  return *all;
}

std::string with_planted_bug(std::string source) {
  const std::string& text = machine().settings.edited_text;
  const std::string& replacement = machine().settings.replacement;
  if (text.empty()) return source;
  size_t at = source.find(text);
  if (at == std::string::npos) fail(CUDA_ERROR_NOT_FOUND, "the source has no `{}` to edit", text);
  for (; at != std::string::npos; at = source.find(text, at + replacement.size())) {
    source.replace(at, text.size(), replacement);
  }
  return source;
}

void check_sizes(const KernelEntry& kernel, unsigned blocks, unsigned threads) {
  if (blocks == 0 || blocks > kMaxBlocks || threads == 0 || threads > kMaxThreads) {
    fail(CUDA_ERROR_INVALID_VALUE, "kernel '{}' cannot have {} blocks of {} threads", kernel.name,
         blocks, threads);
  }
  if (threads > kernel.max_threads) {
    fail(CUDA_ERROR_INVALID_VALUE, "kernel '{}' has launch bounds of {} threads, not {}",
         kernel.name, kernel.max_threads, threads);
  }
}

std::vector<std::vector<std::byte>> copy_arguments(const KernelEntry& kernel, void** addresses) {
  std::vector<std::vector<std::byte>> arguments;
  size_t total = 0;
  for (unsigned i = 0; i < kernel.parameter_count; ++i) {
    require(addresses && addresses[i], CUDA_ERROR_INVALID_VALUE, "an argument is missing");
    const Parameter& parameter = kernel.parameters[i];
    const auto* bytes = static_cast<const std::byte*>(addresses[i]);
    arguments.emplace_back(bytes, bytes + parameter.size);
    total += -total % parameter.alignment + parameter.size;
  }
  if (total > kMaxParameterBytes) {
    fail(CUDA_ERROR_INVALID_VALUE,
         "kernel '{}' has {} bytes of parameters, but some drivers take {}", kernel.name, total,
         kMaxParameterBytes);
  }
  return arguments;
}

}  // namespace

CUresult cuModuleLoadData(CUmodule* module, const void* bytes) {
  return call([&] {
    const int card = healthy_context().card();
    require(bytes != nullptr, CUDA_ERROR_INVALID_VALUE, "the image is null");
    const Image image = Image::decode(static_cast<const char*>(bytes));
    if (!image.runs_on(machine().settings.architecture)) {
      fail(image.is_ptx ? CUDA_ERROR_INVALID_PTX : CUDA_ERROR_NO_BINARY_FOR_GPU,
           "an image for sm_{} does not run on sm_{}", image.architecture,
           machine().settings.architecture);
    }
    result(module) =
        modules().add({std::make_shared<Module>(with_planted_bug(image.source)), card});
  });
}

/// Does not wait for queued work, since NVIDIA's documentation does not promise that it does.
CUresult cuModuleUnload(CUmodule module) {
  return releasing_call([&] {
    check_owner(modules()[module].card, "module");
    current_context().forbid_unsafe_call();
    modules().remove(module);
  });
}

CUresult cuModuleGetFunction(CUfunction* handle, CUmodule module, const char* name) {
  return call([&] {
    const LoadedModule& loaded = modules()[module];
    check_owner(loaded.card, "module");
    auto function = std::make_unique<CUfunc_st>(
        CUfunc_st{loaded.module, &loaded.module->kernel(name), loaded.card});
    result(handle) = function.get();
    functions().emplace(*handle, std::move(function));
  });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  return call([&] {
    require(functions().contains(function), CUDA_ERROR_INVALID_HANDLE, "there is no such kernel");
    require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, CUDA_ERROR_NOT_SUPPORTED,
            "the attribute is not emulated");
    // The limits of the smallest cards of each kind.
    require(value <= (machine().settings.architecture < 80 ? 64 : 99) << 10,
            CUDA_ERROR_INVALID_VALUE, "the card has less shared memory");
    function->most_shared_bytes = value;
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned grid_y, unsigned grid_z,
                        unsigned threads, unsigned block_y, unsigned block_z,
                        unsigned dynamic_shared_bytes, CUstream stream, void** arguments,
                        void** extra) {
  return call([&] {
    Context& context = healthy_context();
    require(functions().contains(function) && !function->module.expired(),
            CUDA_ERROR_INVALID_HANDLE, "the kernel is not in a loaded module");
    check_owner(function->card, "kernel");
    require(grid_y == 1 && grid_z == 1 && block_y == 1 && block_z == 1 && !extra,
            CUDA_ERROR_NOT_SUPPORTED, "only one dimension and plain arguments are emulated");
    require(dynamic_shared_bytes <= function->most_shared_bytes, CUDA_ERROR_INVALID_VALUE,
            "the kernel has not been allowed that much shared memory");
    const KernelEntry& kernel = *function->kernel;
    check_sizes(kernel, blocks, threads);
    const LaunchRequest request = {.module = &function->module.lock()->entry(),
                                   .kernel = &kernel,
                                   .card = context.card(),
                                   .blocks = blocks,
                                   .threads = threads,
                                   .shared_bytes = dynamic_shared_bytes,
                                   .arguments = copy_arguments(kernel, arguments)};
    const Work run = [function, request] {
      require(!function->module.expired(), CUDA_ERROR_LAUNCH_FAILED,
              "its module was unloaded before it ran");
      KernelRun(request, machine().memory).run();
    };
    context.enqueue(find_stream(stream), named(fmt::format("kernel '{}'", kernel.name), run));
    ++machine().counts.launches;
  });
}
