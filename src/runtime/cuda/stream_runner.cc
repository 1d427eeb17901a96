#include "runtime/cuda/stream_runner.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "runtime/execution/fault.h"
#include "runtime/execution/host_program.h"

namespace braze::runtime::cuda {

class StreamRunner::Run final : public HostProgram {
 public:
  Run(StreamRunner& runner, TensorBinding& binding, std::span<void*> table, WorkingMemory& memory,
      Stream stream)
      : HostProgram(binding, table), runner_(runner), memory_(memory), stream_(stream) {
    weights = runner.assets_.weights.address();
    arena = memory.arena.reserve(binding.arena_bytes(), stream);
    fault = reinterpret_cast<braze_fault*>(runner.fault_.address());
    launch_cuda = launch_kernel;
    matmul_cuda = multiply;
  }

  [[nodiscard]] bool has_waited() const { return has_waited_; }

 private:
  static void launch_kernel(braze_call* call, int64_t kernel, int64_t blocks,
                            const int64_t* arguments) {
    attempt<Run>(call, [&](Run& self) {
      CardAssets& assets = self.runner_.assets_;
      assets.kernels.launch(kernel, blocks, arguments, self.stream_,
                            self.runner_.argument_pointers_);
      const std::span words(arguments, assets.descriptor.cuda->kernels[kernel].argument_count);
      if (std::ranges::count(words, reinterpret_cast<int64_t>(self.fault)) > 0)
        assets.can_fault = true;
      // Queueing a launch takes the host some microseconds.
      constexpr int64_t kLaunchCycles = 10'000;
      self.poll_.count(kLaunchCycles);
    });
  }

  static int64_t multiply(braze_call* call, const braze_matmul* product) {
    bool queued = false;
    attempt<Run>(call, [&](Run& self) {
      queued =
          self.runner_.products_.multiply(*product, self.memory_.product_workspace, self.stream_);
    });
    return queued;
  }

  void* block_memory(size_t slot, size_t bytes, size_t kept) override {
    memory_.block_needs[slot] = std::max(memory_.block_needs[slot], bytes);
    return memory_.blocks[slot].reserve(bytes, stream_, kept);
  }

  void* output_memory(size_t port) override {
    if (tensors == binding_.buffers().data()) return binding_.buffers()[port];
    return runner_.copies_[port].reserve(binding_.measured_bytes(port), stream_);
  }

  void copy_to_host(void* to, const void* from, size_t bytes) override {
    if (is_capturing(stream_)) {
      runtime::fail(BRAZE_BAD_ARGUMENT,
                    "the stream is being captured, but the run has to wait for a size or a check");
    }
    has_waited_ = true;
    driver().download(to, static_cast<Address>(const_cast<void*>(from)), bytes, stream_);
    runner_.wait_and_report(stream_);
  }

  StreamRunner& runner_;
  WorkingMemory& memory_;
  Stream stream_;
  bool has_waited_ = false;
};

void StreamRunner::WorkingMemory::trim(size_t arena_bytes, Stream stream) {
  arena.trim(arena_bytes, stream);
  for (size_t slot = 0; slot < blocks.size(); ++slot) blocks[slot].trim(block_needs[slot], stream);
}

void StreamRunner::WorkingMemory::release(Stream stream) {
  product_workspace.release(stream);
  for (DeviceBuffer& block : blocks) block.release(stream);
}

StreamRunner::StreamRunner(CardAssets& assets, std::shared_ptr<StreamArena> arena)
    : assets_(assets),
      arena_(std::move(arena)),
      memory_(arena_->memory, assets.descriptor.block_count),
      copies_(assets.descriptor.input_count + assets.descriptor.output_count),
      products_(assets.library),
      copy_addresses_(copies_.size() + memory_.blocks.size()) {}

void StreamRunner::prepare(Stream stream) {
  if (is_prepared_) return;
  driver().fill(fault_.reserve(sizeof(braze_fault), stream), 0, sizeof(braze_fault), stream);
  is_prepared_ = true;
}

void StreamRunner::run(TensorBinding& binding, Stream stream, bool use_graphs, Faults faults) {
  const std::scoped_lock lock(mutex_);
  std::unique_lock turn(arena_->mutex);
  const std::array ends = {&last_run_, &arena_->last_run};
  for (Owned<Event>* end : ends) {
    if (!*end) *end = create_event();
  }
  memory_.trim(binding.arena_bytes(), stream);
  try {
    if (use_graphs) {
      enqueue_or_replay(binding, stream);
    } else {
      enqueue(binding, binding.buffers(), memory_, stream);
    }
  } catch (...) {
    // Some of the failed run's launches may already be queued, and use the working memory.
    for (const Owned<Event>* end : ends) driver().record_event.attempt(end->get(), stream, 0);
    throw;
  }
  for (const Owned<Event>* end : ends) driver().record_event(end->get(), stream, 0);
  turn.unlock();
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
  memory_.release(other);
  arena_->give_back(other);
}

void StreamRunner::enqueue_or_replay(TensorBinding& binding, Stream stream) {
  const auto enqueue_on = [&](Stream target) {
    return enqueue(binding, binding.buffers(), memory_, target);
  };
  Owned<GraphExec>* graph = graphs_.find(key_of(binding));
  if (graph == nullptr) {
    // The first run is not captured. It allocates all the memory that a later capture will need,
    // which may change the addresses in the key.
    if (enqueue_on(stream)) graphs_.remember(key_of(binding));
    return;
  }
  if (*graph == nullptr) *graph = capture(enqueue_on);
  driver().launch_graph(graph->get(), stream);
}

void StreamRunner::add_to_capture(TensorBinding& binding, Stream stream) {
  const std::scoped_lock lock(mutex_);
  DeviceBuffer arena;
  WorkingMemory memory(arena, memory_.blocks.size());
  const auto release = [&] {
    memory.release(stream);
    arena.release(stream);
  };
  try {
    enqueue(binding, binding.buffers(), memory, stream);
  } catch (const Failure&) {
    release();
    throw;
  }
  release();
  driver().record_event(captured_runs_.emplace_back(create_event()).get(), stream,
                        kEventRecordExternal);
}

void StreamRunner::run_with_copies(TensorBinding& binding, Stream stream) {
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
  memory_.trim(binding.arena_bytes(), stream);
  try {
    enqueue(binding, copy_addresses_, memory_, stream);
  } catch (const Failure&) {
    // The caller may free the inputs that are still being uploaded.
    driver().synchronize_stream.attempt(stream);
    throw;
  }
  // An output may have an input's memory, which a run that fails must leave as it was.
  if (assets_.can_fault) wait_and_report(stream);
  for (size_t port = assets_.descriptor.input_count; port < copies_.size(); ++port) {
    if (const size_t bytes = binding.measured_bytes(port)) {
      driver().download(binding.buffers()[port], copies_[port].address(), bytes, stream);
    }
  }
  driver().synchronize_stream(stream);
}

void StreamRunner::check_faults(Stream stream) {
  const std::scoped_lock lock(mutex_);
  if (is_prepared_) wait_and_report(stream);
}

bool StreamRunner::enqueue(TensorBinding& binding, std::span<void*> table, WorkingMemory& memory,
                           Stream stream) {
  prepare(stream);
  std::ranges::fill(memory.block_needs, 0);
  Run run(*this, binding, table, memory, stream);
  run.execute();
  return !run.has_waited();
}

const GraphCache::Key& StreamRunner::key_of(TensorBinding& binding) {
  const auto given = binding.symbols().first(assets_.descriptor.symbol_count);
  key_.assign(given.begin(), given.end());
  const auto add = [&](const void* address) {
    key_.push_back(reinterpret_cast<uintptr_t>(address));
  };
  for (size_t port = 0; port < binding.port_count(); ++port) add(binding.buffers()[port]);
  // The working memory is part of the key, so a graph is never replayed after that is replaced.
  const auto add_buffer = [&](const DeviceBuffer& buffer) {
    add(buffer.address());
    key_.push_back(buffer.capacity());
  };
  add_buffer(memory_.arena);
  add_buffer(memory_.product_workspace);
  std::ranges::for_each(memory_.blocks, add_buffer);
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
