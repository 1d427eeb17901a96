// Multiplies and adds in registers alone, at the widest vectors that the processor has.

#include <stdint.h>

#ifdef __AVX512F__
enum { kLanes = 16 };
#else
enum { kLanes = 8 };
#endif
// Enough independent sums to hide the latency of two units, and few enough for 16 registers.
enum { kSums = 12 };

typedef float Vector __attribute__((vector_size(kLanes * sizeof(float))));

// Volatile, so that the compiler can neither foresee the sums nor drop them.
static _Thread_local volatile Vector opaque;

/// Returns the number of floating-point operations that it did.
int64_t multiply_and_add(int64_t steps) {
  const Vector factor = opaque;
  Vector sums[kSums];
  for (int i = 0; i < kSums; ++i) sums[i] = opaque;
  for (int64_t step = 0; step < steps; ++step) {
#pragma clang loop unroll(full)
    for (int i = 0; i < kSums; ++i) sums[i] += factor * sums[i];
  }
  for (int i = 0; i < kSums; ++i) opaque = sums[i];
  return steps * kSums * kLanes * 2;
}

typedef int32_t Words __attribute__((vector_size(sizeof(Vector))));

/// The same, by the fastest instructions that multiply 8-bit integers exactly.
int64_t multiply_and_add_bytes(int64_t steps) {
  const Words factor = (Words)opaque;
  Words sums[kSums];
  int products = 4;
  for (int i = 0; i < kSums; ++i) sums[i] = (Words)opaque;
  for (int64_t step = 0; step < steps; ++step) {
#pragma clang loop unroll(full)
    for (int i = 0; i < kSums; ++i) {
#if defined(__AVX512VNNI__)
      __asm__("vpdpbusd %1, %1, %0" : "+v"(sums[i]) : "v"(factor));
#elif defined(__AVXVNNI__)
      __asm__("%{vex%} vpdpbusd %1, %1, %0" : "+x"(sums[i]) : "x"(factor));
#else
      Words pairs;
      __asm__ volatile("vpmaddwd %1, %1, %0" : "=v"(pairs) : "v"(factor));
      sums[i] += pairs;
      products = 2;
#endif
    }
  }
  for (int i = 0; i < kSums; ++i) opaque = (Vector)sums[i];
  return steps * kSums * kLanes * products * 2;
}
