#include "runtime/cuda/context.h"

#include <map>
#include <mutex>

namespace braze::runtime::cuda {
namespace {

/// The context is retained for the life of the process, as CUDA's own runtime does, because memory
/// from braze_cuda_allocate lives in it and belongs to no executable.
Context primary_context(int card) {
  static std::mutex mutex;
  // Never destroyed, because a static object's destructor may free an executable.
  static auto& contexts = *new std::map<int, Context>;
  const std::scoped_lock lock(mutex);
  if (const auto found = contexts.find(card); found != contexts.end()) return found->second;
  Context context = nullptr;
  driver().retain_primary_context(&context, find_device(card));
  return contexts[card] = context;
}

}  // namespace

ContextScope::ContextScope(int card) { driver().push_context(primary_context(card)); }

ContextScope::~ContextScope() {
  Context popped = nullptr;
  driver().pop_context.attempt(&popped);
}

int current_device() {
  int device = 0;
  driver().get_current_device(&device);
  return device;
}

}  // namespace braze::runtime::cuda
