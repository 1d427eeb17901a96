#include "signals.h"

#include <sys/syscall.h>
#include <unistd.h>

namespace braze::python {

void check_signals() {
  // Only the main thread runs handlers. Other threads must not even ask for the GIL: if Python is
  // exiting, that would end them in the middle of their work.
  if (syscall(SYS_gettid) != getpid()) return;
  const nanobind::gil_scoped_acquire locked;
  if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
}

braze_status run_interruptibly(const braze_executable* executable, const RunSettings& settings,
                               std::span<const braze_tensor> inputs,
                               std::span<const braze_tensor> outputs, const Allocate& allocate,
                               const braze_cuda_queue* queue) {
  struct Context {
    DeferredInterruption interruption;
    const Allocate& allocate;
  } context{{}, allocate};
  const braze_run_options options = {
      .flags = settings.flags | BRAZE_RUN_SETS_THREADS | (allocate ? BRAZE_RUN_ALLOCATES : 0),
      .should_stop =
          [](void* self) { return static_cast<Context*>(self)->interruption.poll() ? 1 : 0; },
      .context = &context,
      .allocate =
          [](void* self, size_t position, const braze_tensor* output) {
            return static_cast<Context*>(self)->allocate(position, *output);
          },
      .threads = settings.threads};
  const InterruptionScope scope([check = settings.check] {
    check_signals();
    if (!check) return;
    const nanobind::gil_scoped_acquire locked;
    check();
  });
  const nanobind::gil_scoped_release unlocked;
  const braze_status status =
      queue != nullptr ? braze_cuda_run_with(executable, queue, &options, inputs.data(),
                                             inputs.size(), outputs.data(), outputs.size())
                       : braze_run_with(executable, &options, inputs.data(), inputs.size(),
                                        outputs.data(), outputs.size());
  context.interruption.rethrow();
  return status;
}

}  // namespace braze::python
