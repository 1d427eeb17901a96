// What a kernel calls on the host: its built-ins, and the checks that the plug-in inserts.

#include <cstring>

#include "ir/dtype.h"
#include "kernel_run.h"
#include "tensor_cores.h"

using namespace braze::emulator;

namespace {

[[noreturn]] void fail_on_line(const Failure& failure, unsigned line) {
  fail(failure.code, "on line {} {}", line, failure.message);
}

[[noreturn]] void fail_outside_array(unsigned line) {
  fail_on_line({CUDA_ERROR_ILLEGAL_ADDRESS, "goes outside a shared or local array"}, line);
}

void check_alignment(uintptr_t address, size_t alignment, unsigned line) {
  if ((address & (alignment - 1)) == 0) return;
  fail_on_line({CUDA_ERROR_MISALIGNED_ADDRESS, "makes a misaligned access"}, line);
}

void check(Access access, const void* address, size_t size, size_t alignment, unsigned line) {
  check_alignment(reinterpret_cast<uintptr_t>(address), alignment, line);
  try {
    KernelRun::running().check(access, address, size);
  } catch (const Failure& failure) {
    fail_on_line(failure, line);
  }
}

/// How UndefinedBehaviorSanitizer's record of a check begins.
struct SourceLocation {
  const char* file;
  unsigned line;
};

}  // namespace

unsigned emulated_thread_index() { return KernelRun::running().block().thread_index(); }
unsigned emulated_block_index() { return KernelRun::running().block_index(); }
unsigned emulated_block_size() { return KernelRun::running().block().size(); }
unsigned emulated_grid_size() { return KernelRun::running().grid_size(); }

void emulated_barrier(int line) {
  KernelRun::running().block().barrier({__builtin_return_address(0), line});
}

unsigned long long emulated_shuffle_xor(unsigned mask, unsigned long long bits, int distance,
                                        int line) {
  require(mask == 0xffffffff, CUDA_ERROR_NOT_SUPPORTED,
          "shuffles within part of a warp, which is not emulated");
  Block& block = KernelRun::running().block();
  const Offers& offers = block.exchange({bits}, {__builtin_return_address(0), line});
  // From a lane that has exited comes a NaN, or -1.
  return offers[(block.thread_index() ^ distance) % kWarpSize].value_or(Offer{~uint64_t{0}})[0];
}

char* emulated_dynamic_shared() { return KernelRun::running().dynamic_shared().data(); }

void emulated_start_copy(void* to, const void* from, bool exists, int line) {
  PendingCopy copy = {to, {}, line};
  check(Access::Write, to, copy.bytes.size(), copy.bytes.size(), line);
  if (exists) {
    check(Access::Read, from, copy.bytes.size(), copy.bytes.size(), line);
    std::memcpy(copy.bytes.data(), from, copy.bytes.size());
  }
  std::memset(to, kPoison, copy.bytes.size());
  KernelRun::running().copy_groups().back().push_back(copy);
}

void emulated_commit_copies() { KernelRun::running().copy_groups().emplace_back(); }

void emulated_await_copies(int pending) {
  // The last group is still open.
  for (CopyGroups& groups = KernelRun::running().copy_groups(); std::ssize(groups) > pending + 1;
       groups.erase(groups.begin())) {
    for (const auto& [to, bytes, line] : groups.front()) {
      check(Access::Write, to, bytes.size(), bytes.size(), line);
      std::memcpy(to, bytes.data(), bytes.size());
    }
  }
}

void emulated_load_lines(const void* address, bool transposes, unsigned* registers, int line) {
  constexpr size_t kLineBytes = 16;
  check(Access::Read, address, kLineBytes, kLineBytes, line);
  Offer offer = {};
  std::memcpy(offer.data(), address, kLineBytes);
  Block& block = KernelRun::running().block();
  const Offers& lines = block.exchange(offer, {__builtin_return_address(0), line});
  distribute_lines(lines, block.thread_index() % kWarpSize, transposes, registers);
}

void emulated_multiply(const char* name, void* sums, const unsigned* operands, int line) {
  Offer offer = {};
  std::memcpy(offer.data(), operands, sizeof offer);
  Block& block = KernelRun::running().block();
  const Offers& registers = block.exchange(offer, {__builtin_return_address(0), line});
  multiply_fragments(name, registers, block.thread_index() % kWarpSize, sums);
}

unsigned long long emulated_compare_and_swap(unsigned long long* address,
                                             unsigned long long expected, unsigned long long value,
                                             int line) {
  check(Access::Write, address, sizeof value, sizeof value, line);
  return *address == expected ? std::exchange(*address, value) : *address;
}

float emulated_from_float16(unsigned short bits) {
  return braze::decode_half(braze::DType::F16, bits);
}

unsigned short emulated_to_float16(float value) {
  return braze::encode_half(braze::DType::F16, value);
}

extern "C" {

void emulated_check_read(const void* address, size_t size, size_t alignment, unsigned line) {
  check(Access::Read, address, size, alignment, line);
}

void emulated_check_write(const void* address, size_t size, size_t alignment, unsigned line) {
  check(Access::Write, address, size, alignment, line);
}

void emulated_check_array(const void* array, size_t array_size, const void* address, size_t size,
                          size_t alignment, unsigned line) {
  const size_t offset = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(array);
  if (offset > array_size || size > array_size - offset) fail_outside_array(line);
  check_alignment(offset, alignment, line);
}

void emulated_check_division(int is_undefined, unsigned line) {
  if (!is_undefined) return;
  fail_on_line({CUDA_ERROR_LAUNCH_FAILED, "divides by zero, or the least integer by -1"}, line);
}

void __wrap___ubsan_handle_out_of_bounds_abort(const SourceLocation* where, uintptr_t) {
  fail_outside_array(where->line);
}
}
