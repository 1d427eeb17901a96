#include "kernel_run.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace braze::emulator {
namespace {

uintptr_t number(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

bool is_within(uintptr_t address, size_t size, uintptr_t begin, uintptr_t end) {
  return begin <= address && address <= end && size <= end - address;
}

}  // namespace

KernelRun::KernelRun(LaunchRequest request, const Memory& memory)
    : request_(std::move(request)),
      memory_(memory),
      stack_tops_(request_.threads),
      block_(request_.threads,
             [this] {
               stack_tops_[block_.thread_index()] = number(__builtin_frame_address(0));
               copy_groups() = {{}};
               request_.kernel->call(argument_addresses_.data());
             }),
      shared_({request_.module->shared_begin, request_.module->shared_end}, block_),
      dynamic_bytes_(request_.shared_bytes),
      dynamic_shared_(dynamic_bytes_, block_),
      copy_groups_(request_.threads) {
  for (size_t i = 0; i < request_.arguments.size(); ++i) {
    if (request_.kernel->parameters[i].is_pointer) translate_pointer(i);
    argument_addresses_.push_back(request_.arguments[i].data());
  }
}

void KernelRun::translate_pointer(size_t argument) {
  CUdeviceptr address = 0;
  std::memcpy(&address, request_.arguments[argument].data(), sizeof address);
  if (memory_.obstacle(address, request_.card)) return;
  const uintptr_t translated = number(memory_.access(address, request_.card));
  std::memcpy(request_.arguments[argument].data(), &translated, sizeof translated);
  argument_memory_.push_back({memory_.find(address)->storage.bytes(), argument});
}

void KernelRun::run() {
  running_ = this;
  try {
    for (block_index_ = 0; block_index_ < request_.blocks; ++block_index_) block_.run();
  } catch (const Failure& failure) {
    fail(failure.code, "block {}: {}", block_index_, failure.message);
  }
}

void KernelRun::check(Access access, const void* pointer, size_t size) {
  const uintptr_t address = number(pointer);
  if (shared_.contains(address, size)) return shared_.record(access, address, size);
  if (dynamic_shared_.contains(address, size)) return dynamic_shared_.record(access, address, size);
  const uintptr_t stack_top = stack_tops_[block_.thread_index()];
  if (is_within(address, size, number(__builtin_frame_address(0)), stack_top)) return;
  for (const ArgumentMemory& allowed : argument_memory_) {
    const uintptr_t begin = number(allowed.bytes.data());
    if (is_within(address, size, begin, begin + allowed.bytes.size())) return;
  }
  report_wild_access(access, address, size);
}

void KernelRun::report_wild_access(Access access, uintptr_t address, size_t size) const {
  const auto offset_in = [&](const ArgumentMemory& allowed) {
    return static_cast<int64_t>(address - number(allowed.bytes.data()));
  };
  const auto distance_to = [&](const ArgumentMemory& allowed) {
    return std::max(-offset_in(allowed), offset_in(allowed) - std::ssize(allowed.bytes));
  };
  const auto nearest = std::ranges::min_element(argument_memory_, {}, distance_to);
  if (nearest != argument_memory_.end() &&
      distance_to(*nearest) < static_cast<int64_t>(Storage::kGap)) {
    fail(CUDA_ERROR_ILLEGAL_ADDRESS,
         "{} {} bytes at offset {}, {} of the allocation of {} bytes that argument {} points into",
         verb(access), size, offset_in(*nearest),
         offset_in(*nearest) < 0 ? "before the start" : "past the end", nearest->bytes.size(),
         nearest->argument);
  }
  const char* obstacle = memory_.obstacle(address, request_.card);
  fail(CUDA_ERROR_ILLEGAL_ADDRESS, "{} {} bytes at {:#x}, which is {}", verb(access), size, address,
       obstacle ? obstacle : "in an allocation that no argument points into");
}

}  // namespace braze::emulator
