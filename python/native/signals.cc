#include "signals.h"

#include <unistd.h>

namespace braze::python {

void check_signals() {
  // Only the main thread runs handlers. Other threads must not even ask for the GIL: if Python is
  // exiting, that would end them in the middle of their work.
  if (gettid() != getpid()) return;
  const nanobind::gil_scoped_acquire locked;
  if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
}

braze_status run_interruptibly(const braze_executable* executable, uint64_t flags,
                               std::span<const braze_tensor> inputs,
                               std::span<const braze_tensor> outputs) {
  DeferredInterruption interruption;
  const braze_run_options options = {
      .flags = flags, .should_stop = DeferredInterruption::callback, .context = &interruption};
  const Interruptible scope;
  const braze_status status = braze_run_with(executable, &options, inputs.data(), inputs.size(),
                                             outputs.data(), outputs.size());
  interruption.rethrow();
  return status;
}

}  // namespace braze::python
