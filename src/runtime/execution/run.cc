#include "runtime/execution/run.h"

#include "runtime/execution/fault.h"
#include "runtime/threads/threads.h"

namespace braze::runtime {
namespace {

/// Generated code hands its `braze_call` back to `launch`, which finds the rest beside it.
struct Call : braze_call {
  Workspace::Memory memory;
  ThreadLimit threads;
  Helpers helpers;
  StopPoll poll;
  const Observer* observer;
};

void launch(braze_call* base, braze_kernel kernel, const void* arguments, int64_t tasks,
            int64_t cycles) {
  Call& call = *static_cast<Call*>(base);
  if (call.observer != nullptr) (*call.observer)(false, tasks);
  run_tasks({.kernel = kernel,
             .arguments = arguments,
             .tasks = tasks,
             .cycles = cycles,
             .scratch = call.memory.scratch,
             .scratch_stride = call.memory.scratch_stride,
             .poll = call.poll},
            call.threads, call.helpers);
  if (call.observer != nullptr) (*call.observer)(true, tasks);
}

}  // namespace

void run(const LoadedArtifact& artifact, Workspace& workspace, const braze_run_options& options,
         const Observer* observer) {
  const ThreadLimit threads = thread_limit();
  const Workspace::Memory memory = workspace.reserve(threads.count);
  braze_fault fault = {};
  Call call = {{.symbols = workspace.binding().symbols(),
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
  artifact.descriptor().run(&call);
  if (call.poll.has_stopped()) fail(BRAZE_STOPPED, "the run was stopped");
  if (fault.code != BRAZE_FAULT_NONE) report_fault(fault, artifact.descriptor());
}

}  // namespace braze::runtime
