#include "runtime/cuda/lane.h"

#include <exception>

#include "runtime/execution/fault.h"

namespace braze::runtime::cuda {

/// Generated code hands its `braze_call` back to these functions, which find the rest beside it.
struct Lane::Call : braze_call {
  Lane& lane;
  Buffer& product_workspace;
  Stream stream;
  /// No exception may pass through generated code, so the first waits here.
  std::exception_ptr failure;

  static void unless_failed(braze_call* base, auto action) {
    Call& call = *static_cast<Call*>(base);
    try {
      if (!call.failure) action(call);
    } catch (...) {
      call.failure = std::current_exception();
    }
  }

  static void launch_kernel(braze_call* base, int64_t kernel, int64_t blocks,
                            const int64_t* arguments) {
    unless_failed(base, [&](Call& call) {
      call.lane.program_.kernels.launch(kernel, blocks, arguments, call.stream,
                                        call.lane.argument_pointers_);
    });
  }

  static int64_t multiply(braze_call* base, const braze_matmul* product) {
    bool queued = false;
    unless_failed(base, [&](Call& call) {
      queued = call.lane.products_.multiply(*product, call.product_workspace, call.stream);
    });
    return queued;
  }
};

Lane::Lane(Program& program)
    : program_(program),
      copies_(program.descriptor.input_count + program.descriptor.output_count),
      products_(program.library),
      copy_addresses_(copies_.size()) {}

void Lane::prepare(Stream stream) {
  if (is_prepared_) return;
  driver().fill(fault_.reserve(sizeof(braze_fault), stream), 0, sizeof(braze_fault), stream);
  is_prepared_ = true;
}

void Lane::run(const Binding& binding, Stream stream, bool use_graphs) {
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
    // Some of its launches may be queued.
    driver().record_event.attempt(last_run_.get(), stream);
    throw;
  }
  driver().record_event(last_run_.get(), stream);
}

void Lane::give_back_memory(Stream other) {
  const std::scoped_lock lock(mutex_);
  if (!last_run_) return;
  driver().wait_for_event(other, last_run_.get(), 0);
  last_run_.reset();
  memory_.arena.release(other);
  memory_.product_workspace.release(other);
}

void Lane::enqueue_or_replay(const Binding& binding, Stream stream) {
  const auto enqueue_on = [&](Stream target) {
    enqueue(binding, binding.buffers(), memory_, target);
  };
  Owned<GraphExec>* graph = graphs_.find(key_of(binding));
  if (graph == nullptr) {
    // This may move the working memory, and leaves nothing for a capture to allocate.
    enqueue_on(stream);
    graphs_.remember(key_of(binding));
    return;
  }
  if (*graph == nullptr) *graph = capture(enqueue_on);
  driver().launch_graph(graph->get(), stream);
}

void Lane::add_to_capture(const Binding& binding, Stream stream) {
  const std::scoped_lock lock(mutex_);
  WorkingMemory memory;
  enqueue(binding, binding.buffers(), memory, stream);
  memory.product_workspace.release(stream);
  memory.arena.release(stream);
}

void Lane::run_with_copies(const Binding& binding, Stream stream) {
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
  for (size_t port = program_.descriptor.input_count; port < copies_.size(); ++port) {
    if (const size_t bytes = binding.measured_bytes(port)) {
      driver().download(binding.buffers()[port], copies_[port].address(), bytes, stream);
    }
  }
  wait_and_report(stream);
}

void Lane::check_faults(Stream stream) {
  const std::scoped_lock lock(mutex_);
  if (is_prepared_) wait_and_report(stream);
}

void Lane::enqueue(const Binding& binding, void* const* tensors, WorkingMemory& memory,
                   Stream stream) {
  prepare(stream);
  Call call = {{.symbols = binding.symbols(),
                .tensors = tensors,
                .weights = program_.weights.address(),
                .arena = memory.arena.reserve(binding.arena_bytes(), stream),
                .fault = reinterpret_cast<braze_fault*>(fault_.address()),
                .launch = nullptr,
                .launch_cuda = Call::launch_kernel,
                .matmul_cuda = Call::multiply,
                .size = sizeof(braze_call),
                .allocate_output = nullptr,
                .allocate_working_memory = nullptr,
                .read = nullptr},
               *this,
               memory.product_workspace,
               stream,
               nullptr};
  program_.descriptor.run(&call);
  if (call.failure) std::rethrow_exception(call.failure);
}

const GraphCache::Key& Lane::key_of(const Binding& binding) {
  key_.assign(binding.symbols(), binding.symbols() + program_.descriptor.symbol_count);
  const auto add = [&](const void* address) {
    key_.push_back(reinterpret_cast<uintptr_t>(address));
  };
  for (size_t port = 0; port < binding.port_count(); ++port) add(binding.buffers()[port]);
  // A graph is never found again once memory that it uses has been replaced.
  for (const Buffer* buffer : {&memory_.arena, &memory_.product_workspace}) {
    add(buffer->address());
    key_.push_back(buffer->capacity());
  }
  return key_;
}

void Lane::wait_and_report(Stream stream) {
  braze_fault fault = {};
  driver().download(&fault, fault_.address(), sizeof fault, stream);
  driver().synchronize_stream(stream);
  if (fault.code == BRAZE_FAULT_NONE) return;
  driver().fill(fault_.address(), 0, sizeof fault, stream);
  report_fault(fault, program_.descriptor);
}

}  // namespace braze::runtime::cuda
