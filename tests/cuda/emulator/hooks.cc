// What a kernel calls on the host: its built-ins, and the checks that clang's sanitisers insert.

#include <cstring>

#include "ir/dtype.h"
#include "launch.h"

using namespace braze::emulator;

namespace {

void check(Access access, const void* address, size_t size) {
  Launch::running().check(access, address, size);
}

/// How the record of each of UndefinedBehaviorSanitizer's checks begins.
struct SourceLocation {
  const char* file;
  unsigned line;
};

}  // namespace

unsigned emulated_thread_index() { return Launch::running().block().thread_index(); }
unsigned emulated_block_index() { return Launch::running().block_index(); }
unsigned emulated_block_size() { return Launch::running().block().size(); }
unsigned emulated_grid_size() { return Launch::running().grid_size(); }

void emulated_barrier(int line) { Launch::running().block().barrier(line); }

unsigned long long emulated_shuffle_xor(unsigned mask, unsigned long long bits, int distance,
                                        int line) {
  require(mask == 0xffffffff, CUDA_ERROR_NOT_SUPPORTED,
          "shuffles within part of a warp, which is not emulated");
  return Launch::running().block().shuffle_xor(bits, distance, line);
}

unsigned long long emulated_compare_and_swap(unsigned long long* address,
                                             unsigned long long expected,
                                             unsigned long long value) {
  require(reinterpret_cast<uintptr_t>(address) % sizeof value == 0, CUDA_ERROR_MISALIGNED_ADDRESS,
          "makes a misaligned atomic access");
  check(Access::Write, address, sizeof value);
  return *address == expected ? std::exchange(*address, value) : *address;
}

float emulated_from_float16(unsigned short bits) {
  return braze::decode_half(braze::DType::F16, bits);
}

unsigned short emulated_to_float16(float value) {
  return braze::encode_half(braze::DType::F16, value);
}

extern "C" {

void __wrap___tsan_init() {}

#define ACCESS_HOOKS(size)                                                                   \
  void __wrap___tsan_read##size(void* at) { check(Access::Read, at, size); }                 \
  void __wrap___tsan_write##size(void* at) { check(Access::Write, at, size); }               \
  void __wrap___tsan_unaligned_read##size(void* at) { check(Access::Read, at, size); }       \
  void __wrap___tsan_unaligned_write##size(void* at) { check(Access::Write, at, size); }
ACCESS_HOOKS(1)
ACCESS_HOOKS(2)
ACCESS_HOOKS(4)
ACCESS_HOOKS(8)
ACCESS_HOOKS(16)

void* __wrap___tsan_memmove(void* to, const void* from, size_t size) {
  check(Access::Read, from, size);
  check(Access::Write, to, size);
  return std::memmove(to, from, size);
}

void* __wrap___tsan_memcpy(void* to, const void* from, size_t size) {
  return __wrap___tsan_memmove(to, from, size);
}

void* __wrap___tsan_memset(void* to, int value, size_t size) {
  check(Access::Write, to, size);
  return std::memset(to, value, size);
}

void __wrap___ubsan_handle_type_mismatch_v1_abort(const SourceLocation* where, uintptr_t) {
  fail(CUDA_ERROR_MISALIGNED_ADDRESS, "makes a misaligned access on line {}", where->line);
}

void __wrap___ubsan_handle_out_of_bounds_abort(const SourceLocation* where, uintptr_t) {
  fail(CUDA_ERROR_ILLEGAL_ADDRESS, "goes outside a shared or local array on line {}", where->line);
}

void __wrap___ubsan_handle_local_out_of_bounds_abort() {
  fail(CUDA_ERROR_ILLEGAL_ADDRESS, "goes outside a shared or local array, through a pointer");
}

void __wrap___ubsan_handle_divrem_overflow_abort(const SourceLocation* where, uintptr_t,
                                                 uintptr_t) {
  fail(CUDA_ERROR_LAUNCH_FAILED, "divides an integer by zero on line {}", where->line);
}
}
