#include "module.h"

#include <dlfcn.h>

#include "failure.h"
#include "host_compiler.h"

namespace braze::emulator {

Module::Module(const std::string& source)
    : handle_(dlopen(compile_for_host(source).c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (!handle_) fail(CUDA_ERROR_SHARED_OBJECT_INIT_FAILED, "{}", dlerror());
  entry_ = static_cast<const ModuleEntry*>(dlsym(handle_, "emulated_module"));
}

Module::~Module() { dlclose(handle_); }

const KernelEntry& Module::kernel(std::string_view name) const {
  for (const KernelEntry* kernel = entry_->kernels; kernel->name; ++kernel) {
    if (kernel->name == name) return *kernel;
  }
  fail(CUDA_ERROR_NOT_FOUND, "the module has no kernel '{}'", name);
}

}  // namespace braze::emulator
