#include "block.h"

#include <boost/context/protected_fixedsize_stack.hpp>

#include <algorithm>

namespace braze::emulator {
namespace {

namespace context = boost::context;

/// Reuses the most recently freed stack, so that threads that never wait all run on one stack.
class RecycledStacks {
 public:
  static context::stack_context allocate() {
    if (spare().empty()) return fresh();
    const context::stack_context stack = spare().back();
    spare().pop_back();
    return stack;
  }

  static void deallocate(context::stack_context& stack) { spare().push_back(stack); }

 private:
  static context::stack_context fresh() {
    // A card allows a thread 512 KB.
    context::stack_context stack = context::protected_fixedsize_stack(1 << 20).allocate();
    // Stacks that all began at one offset in a page would compete for a few sets of the cache.
    static size_t count = 0;
    stack.sp = static_cast<char*>(stack.sp) - count++ % 64 * 256;
    return stack;
  }

  static std::vector<context::stack_context>& spare() {
    static auto* const stacks = new std::vector<context::stack_context>;
    return *stacks;
  }
};

}  // namespace

Block::Block(unsigned size, std::function<void()> body) : body_(std::move(body)), threads_(size) {}

void Block::run() {
  first_phase_ = phase_ + 1;
  for (Thread& thread : threads_) thread.state = State::Ready;
  while (true) {
    ++phase_;
    for (size_t first = 0; first < threads_.size(); first += kWarpSize) {
      run_warp(std::span(threads_).subspan(first, std::min(kWarpSize, threads_.size() - first)));
    }
    const auto waiting = std::ranges::find(threads_, State::AtBarrier, &Thread::state);
    if (waiting == threads_.end()) return;
    check_convergence(*waiting, threads_);
    for (Thread& thread : threads_) {
      if (thread.state == State::AtBarrier) thread.state = State::Ready;
    }
  }
}

void Block::run_warp(std::span<Thread> warp) {
  while (true) {
    for (Thread& thread : warp) {
      if (thread.state == State::Ready) resume(thread);
    }
    const auto waiting = std::ranges::find(warp, State::AtShuffle, &Thread::state);
    if (waiting == warp.end()) return;
    check_convergence(*waiting, warp);
    offers_.fill(std::nullopt);
    for (size_t lane = 0; lane < warp.size(); ++lane) {
      if (warp[lane].state == State::Exited) continue;
      offers_[lane] = warp[lane].offer;
      warp[lane].state = State::Ready;
    }
  }
}

void Block::check_convergence(const Thread& first, std::span<const Thread> group) const {
  const auto describe = [&](const Thread& thread) {
    return fmt::format("thread {} waits at the {} on line {}", &thread - threads_.data(),
                       thread.state == State::AtBarrier ? "barrier" : "shuffle", thread.site.line);
  };
  for (const Thread& thread : group) {
    if (thread.state == State::Exited) continue;
    if (thread.state != first.state || thread.site.address != first.site.address) {
      fail(CUDA_ERROR_LAUNCH_FAILED, "threads diverged: {}, but {}", describe(first),
           describe(thread));
    }
  }
}

void Block::resume(Thread& thread) {
  running_ = &thread - threads_.data();
  if (!thread.other_side) {
    thread.other_side = {std::allocator_arg, RecycledStacks(), [&](context::fiber&& scheduler) {
                           thread.other_side = std::move(scheduler);
                           try {
                             body_();
                           } catch (const Failure& failure) {
                             failure_ = failure;
                           }
                           thread.state = State::Exited;
                           return std::move(thread.other_side);
                         }};
  }
  thread.other_side = std::move(thread.other_side).resume();
  if (failure_) fail(failure_->code, "thread {} {}", running_, failure_->message);
}

void Block::wait(State state, Site site) {
  Thread& thread = threads_[running_];
  thread.state = state;
  thread.site = site;
  thread.other_side = std::move(thread.other_side).resume();
}

void Block::barrier(Site site) { wait(State::AtBarrier, site); }

const Offers& Block::exchange(const Offer& offer, Site site) {
  threads_[running_].offer = offer;
  wait(State::AtShuffle, site);
  return offers_;
}

}  // namespace braze::emulator
