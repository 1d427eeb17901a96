#include "machine.h"

namespace braze::emulator {
namespace {

/// The state of one host thread. It is never destroyed, since static destructors may still call in.
struct ThreadState {
  Failure last_failure;
  std::vector<Context*> context_stack;
};

ThreadState& thread_state() {
  static std::mutex mutex;
  static auto* const states = new std::list<ThreadState>;
  thread_local ThreadState* const state = [] {
    const std::scoped_lock lock(mutex);
    return &states->emplace_back();
  }();
  return *state;
}

}  // namespace

Machine& machine() {
  static auto* const instance = new Machine;
  return *instance;
}

Failure& last_failure() { return thread_state().last_failure; }

std::vector<Context*>& context_stack() { return thread_state().context_stack; }

Context& current_context() {
  require(machine().is_initialized, CUDA_ERROR_NOT_INITIALIZED, "cuInit has not been called");
  require(!context_stack().empty(), CUDA_ERROR_INVALID_CONTEXT,
          "no context is current on this thread");
  return *context_stack().back();
}

Context& healthy_context() {
  current_context().check_health();
  return current_context();
}

Stream& find_stream(CUstream handle) {
  if (handle == nullptr || handle == CU_STREAM_LEGACY) return current_context().legacy_stream();
  if (handle == CU_STREAM_PER_THREAD) return current_context().per_thread_stream();
  Stream& stream = *machine().streams[handle];
  check_owner(stream.card, "stream");
  return stream;
}

void check_owner(int card, const char* kind) {
  if (card == current_context().card()) return;
  fail(CUDA_ERROR_INVALID_HANDLE, "the {} belongs to card {}, but card {}'s context is current",
       kind, card, current_context().card());
}

void count_call() {
  const Settings& settings = machine().settings;
  if (++machine().counts.calls == settings.failing_call) {
    fail(settings.failing_code, "a test asked for this call to fail");
  }
}

CUresult guarded(const std::function<void()>& body) {
  const std::scoped_lock lock(machine().mutex);
  try {
    body();
    return CUDA_SUCCESS;
  } catch (const Failure& failure) {
    last_failure() = failure;
  } catch (const std::exception& error) {
    last_failure() = {CUDA_ERROR_UNKNOWN, error.what()};
  }
  return last_failure().code;
}

CUresult call(const std::function<void()>& body) {
  return guarded([&] {
    count_call();
    body();
  });
}

CUresult releasing_call(const std::function<void()>& body) {
  return guarded([&] {
    body();
    count_call();
  });
}

Work named(std::string name, Work work) {
  return [name = std::move(name), work = std::move(work)] {
    try {
      work();
    } catch (const Failure& failure) {
      fail(failure.code, "in {}: {}", name, failure.message);
    }
  };
}

}  // namespace braze::emulator
