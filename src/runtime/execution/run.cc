#include "runtime/execution/run.h"

#include "runtime/execution/fault.h"
#include "runtime/threads/threads.h"

namespace braze::runtime {
namespace {

/// The state of one run. Generated code passes its `braze_call` back to `launch`, which casts it to
/// this type to reach the other fields.
struct RunState : braze_call {
  Workspace::Memory memory;
  ThreadLimit threads;
  Helpers helpers;
  StopPoll poll;
  const LaunchObserver* observer;
};

void launch(braze_call* base, braze_kernel kernel, const void* arguments, int64_t tasks,
            int64_t cycles) {
  RunState& state = *static_cast<RunState*>(base);
  if (state.observer != nullptr) (*state.observer)(false, tasks);
  run_tasks({.kernel = kernel,
             .arguments = arguments,
             .tasks = tasks,
             .cycles = cycles,
             .scratch = state.memory.scratch,
             .scratch_stride = state.memory.scratch_stride,
             .poll = state.poll},
            state.threads, state.helpers);
  if (state.observer != nullptr) (*state.observer)(true, tasks);
}

}  // namespace

void run(const LoadedArtifact& artifact, Workspace& workspace, const braze_run_options& options,
         const LaunchObserver* observer) {
  const ThreadLimit threads = thread_limit();
  const Workspace::Memory memory = workspace.reserve(threads.count);
  braze_fault fault = {};
  RunState state = {{.symbols = workspace.binding().symbols(),
                     .tensors = workspace.binding().buffers(),
                     .weights = artifact.weights().data(),
                     .arena = memory.arena,
                     .fault = &fault,
                     .launch = launch,
                     .launch_cuda = nullptr,
                     .matmul_cuda = nullptr,
                     .size = sizeof(braze_call),
                     .allocate_output = nullptr,
                     .allocate_working_memory = nullptr,
                     .read = nullptr},
                    memory,
                    threads,
                    (options.flags & BRAZE_RUN_ON_OPENMP) != 0 ? Helpers::OpenMP : Helpers::Own,
                    StopPoll(options),
                    observer};
  artifact.descriptor().run(&state);
  if (state.poll.has_stopped()) fail(BRAZE_STOPPED, "the run was stopped");
  if (fault.code != BRAZE_FAULT_NONE) report_fault(fault, artifact.descriptor());
}

}  // namespace braze::runtime
