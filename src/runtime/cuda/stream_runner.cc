#include "runtime/cuda/stream_runner.h"

#include <algorithm>
#include <exception>
#include <span>

#include "runtime/execution/fault.h"

namespace braze::runtime::cuda {

/// The state of one run. Generated code passes its `braze_call` back to these callbacks, which cast
/// it to this type to reach the other fields.
struct StreamRunner::RunState : braze_call {
  StreamRunner& runner;
  DeviceBuffer& product_workspace;
  Stream stream;
  /// No exception may pass through generated code, so the first is kept here until the code
  /// returns.
  std::exception_ptr failure;

  static void unless_failed(braze_call* base, auto action) {
    RunState& state = *static_cast<RunState*>(base);
    try {
      if (!state.failure) action(state);
    } catch (...) {
      state.failure = std::current_exception();
    }
  }

  static void launch_kernel(braze_call* base, int64_t kernel, int64_t blocks,
                            const int64_t* arguments) {
    unless_failed(base, [&](RunState& state) {
      CardAssets& assets = state.runner.assets_;
      assets.kernels.launch(kernel, blocks, arguments, state.stream,
                            state.runner.argument_pointers_);
      const std::span words(arguments, assets.descriptor.cuda->kernels[kernel].argument_count);
      if (std::ranges::count(words, reinterpret_cast<int64_t>(state.fault)) > 0)
        assets.can_fault = true;
    });
  }

  static int64_t multiply(braze_call* base, const braze_matmul* product) {
    bool queued = false;
    unless_failed(base, [&](RunState& state) {
      queued = state.runner.products_.multiply(*product, state.product_workspace, state.stream);
    });
    return queued;
  }
};

StreamRunner::StreamRunner(CardAssets& assets)
    : assets_(assets),
      copies_(assets.descriptor.input_count + assets.descriptor.output_count),
      products_(assets.library),
      copy_addresses_(copies_.size()) {}

void StreamRunner::prepare(Stream stream) {
  if (is_prepared_) return;
  driver().fill(fault_.reserve(sizeof(braze_fault), stream), 0, sizeof(braze_fault), stream);
  is_prepared_ = true;
}

void StreamRunner::run(const TensorBinding& binding, Stream stream, bool use_graphs,
                       Faults faults) {
  const std::scoped_lock lock(mutex_);
  if (!last_run_) last_run_ = create_event();
  memory_.arena.trim(binding.arena_bytes(), stream);
  try {
    if (use_graphs) {
      enqueue_or_replay(binding, stream);
    } else {
      enqueue(binding, binding.buffers(), memory_, stream);
    }
  } catch (...) {
    // Some of the failed run's launches may already be queued, and use the working memory.
    driver().record_event.attempt(last_run_.get(), stream, 0);
    throw;
  }
  driver().record_event(last_run_.get(), stream, 0);
  if (faults == Faults::Awaited && assets_.can_fault) wait_and_report(stream);
}

void StreamRunner::wait_for_runs() {
  const std::scoped_lock lock(mutex_);
  if (last_run_) driver().synchronize_event(last_run_.get());
  for (const Owned<Event>& event : captured_runs_) driver().synchronize_event(event.get());
}

void StreamRunner::give_back_memory(Stream other) {
  const std::scoped_lock lock(mutex_);
  if (!last_run_) return;
  driver().wait_for_event(other, last_run_.get(), 0);
  last_run_.reset();
  memory_.arena.release(other);
  memory_.product_workspace.release(other);
}

void StreamRunner::enqueue_or_replay(const TensorBinding& binding, Stream stream) {
  const auto enqueue_on = [&](Stream target) {
    enqueue(binding, binding.buffers(), memory_, target);
  };
  Owned<GraphExec>* graph = graphs_.find(key_of(binding));
  if (graph == nullptr) {
    // The first run is not captured. It allocates all the memory that a later capture will need,
    // which may change the addresses in the key.
    enqueue_on(stream);
    graphs_.remember(key_of(binding));
    return;
  }
  if (*graph == nullptr) *graph = capture(enqueue_on);
  driver().launch_graph(graph->get(), stream);
}

void StreamRunner::add_to_capture(const TensorBinding& binding, Stream stream) {
  const std::scoped_lock lock(mutex_);
  WorkingMemory memory;
  enqueue(binding, binding.buffers(), memory, stream);
  memory.product_workspace.release(stream);
  memory.arena.release(stream);
  driver().record_event(captured_runs_.emplace_back(create_event()).get(), stream,
                        kEventRecordExternal);
}

void StreamRunner::run_with_copies(const TensorBinding& binding, Stream stream) {
  const std::scoped_lock lock(mutex_);
  for (size_t port = 0; port < copies_.size(); ++port) {
    const size_t bytes = binding.measured_bytes(port);
    copies_[port].trim(bytes, stream);
    Address copy = copies_[port].reserve(bytes, stream);
    copy_addresses_[port] = copy;
    if (bytes > 0 && !binding.is_output(port)) {
      driver().upload(copy, binding.buffers()[port], bytes, stream);
    }
  }
  memory_.arena.trim(binding.arena_bytes(), stream);
  enqueue(binding, copy_addresses_.data(), memory_, stream);
  for (size_t port = assets_.descriptor.input_count; port < copies_.size(); ++port) {
    if (const size_t bytes = binding.measured_bytes(port)) {
      driver().download(binding.buffers()[port], copies_[port].address(), bytes, stream);
    }
  }
  wait_and_report(stream);
}

void StreamRunner::check_faults(Stream stream) {
  const std::scoped_lock lock(mutex_);
  if (is_prepared_) wait_and_report(stream);
}

void StreamRunner::enqueue(const TensorBinding& binding, void* const* tensors,
                           WorkingMemory& memory, Stream stream) {
  prepare(stream);
  RunState state = {{.symbols = binding.symbols(),
                     .tensors = tensors,
                     .weights = assets_.weights.address(),
                     .arena = memory.arena.reserve(binding.arena_bytes(), stream),
                     .fault = reinterpret_cast<braze_fault*>(fault_.address()),
                     .launch = nullptr,
                     .launch_cuda = RunState::launch_kernel,
                     .matmul_cuda = RunState::multiply,
                     .size = sizeof(braze_call),
                     .allocate_output = nullptr,
                     .allocate_working_memory = nullptr,
                     .read = nullptr},
                    *this,
                    memory.product_workspace,
                    stream,
                    nullptr};
  assets_.descriptor.run(&state);
  if (state.failure) std::rethrow_exception(state.failure);
}

const GraphCache::Key& StreamRunner::key_of(const TensorBinding& binding) {
  key_.assign(binding.symbols(), binding.symbols() + assets_.descriptor.symbol_count);
  const auto add = [&](const void* address) {
    key_.push_back(reinterpret_cast<uintptr_t>(address));
  };
  for (size_t port = 0; port < binding.port_count(); ++port) add(binding.buffers()[port]);
  // The working memory is part of the key, so a graph is never replayed after that is replaced.
  for (const DeviceBuffer* buffer : {&memory_.arena, &memory_.product_workspace}) {
    add(buffer->address());
    key_.push_back(buffer->capacity());
  }
  return key_;
}

void StreamRunner::wait_and_report(Stream stream) {
  braze_fault fault = {};
  driver().download(&fault, fault_.address(), sizeof fault, stream);
  driver().synchronize_stream(stream);
  if (fault.code == BRAZE_FAULT_NONE) return;
  driver().fill(fault_.address(), 0, sizeof fault, stream);
  // No event covers that, and the record may be freed next.
  driver().synchronize_stream(stream);
  report_fault(fault, assets_.descriptor);
}

}  // namespace braze::runtime::cuda
