#pragma once

// The part of CUDA C++ that braze emits, defined for the host's compiler. It is included before
// each module's source. It uses no standard header, as one would take longer to compile than the
// module.

#include "interface.h"

#define __global__ __attribute__((section("emulated_kernels"), noinline))
#define __device__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// Blocks run one at a time, so one copy serves them all.
#define __shared__ static __attribute__((section("emulated_shared")))

// Clang lowers an access's alignment to that of the variable that it sees through a cast, whereas
// NVRTC trusts the type. Casting inside a call hides the variable from clang.
template <typename To, typename From>
To emulated_cast(From&& from) {
  return reinterpret_cast<To>(from);
}
#define reinterpret_cast emulated_cast

#define threadIdx (braze::emulator::Coordinates{emulated_thread_index(), 0, 0})
#define blockIdx (braze::emulator::Coordinates{emulated_block_index(), 0, 0})
#define blockDim (braze::emulator::Coordinates{emulated_block_size(), 1, 1})
#define gridDim (braze::emulator::Coordinates{emulated_grid_size(), 1, 1})

inline void __syncthreads() { emulated_barrier(); }

#define EMULATED_SHUFFLE(T, Bits)                                                   \
  inline T __shfl_xor_sync(unsigned mask, T value, int distance) {                  \
    const Bits bits = __builtin_bit_cast(Bits, value);                              \
    return __builtin_bit_cast(T, (Bits)emulated_shuffle_xor(mask, bits, distance)); \
  }
EMULATED_SHUFFLE(int, unsigned)
EMULATED_SHUFFLE(unsigned, unsigned)
EMULATED_SHUFFLE(float, unsigned)
EMULATED_SHUFFLE(long long, unsigned long long)
EMULATED_SHUFFLE(unsigned long long, unsigned long long)
EMULATED_SHUFFLE(double, unsigned long long)

inline unsigned long long atomicCAS(unsigned long long* address, unsigned long long expected,
                                    unsigned long long value) {
  return emulated_compare_and_swap(address, expected, value);
}

// Fibres switch only at barriers and shuffles, so plain code is already atomic.
inline unsigned atomicCAS(unsigned* address, unsigned expected, unsigned value) {
  const unsigned found = *address;
  if (found == expected) *address = value;
  return found;
}

template <typename T>
inline T atomicAdd(T* address, T x) {
  const T found = *address;
  *address = found + x;
  return found;
}

inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }

// On a card, the emitted source defines these with inline PTX.
inline float from_float16(unsigned short bits) { return emulated_from_float16(bits); }
inline unsigned short to_float16(float value) { return emulated_to_float16(value); }

extern "C" float exp2f(float);
inline float flushed(float x) { return x > 0 && x < __FLT_MIN__ ? 0 : x; }
inline float rough_exp2(float x) { return flushed(exp2f(x)); }
inline float rough_reciprocal(float x) { return flushed(1 / x); }

inline char* dynamic_shared() { return emulated_dynamic_shared(); }
inline void start_copy(void* to, const void* from, bool exists) {
  emulated_start_copy(to, from, exists);
}
inline void commit_copies() { emulated_commit_copies(); }
template <int kPending>
void await_copies() {
  emulated_await_copies(kPending);
}

template <bool kTransposes>
auto load_lines(const void* line) {
  struct {
    unsigned part[4];
  } registers;
  emulated_load_lines(line, kTransposes, registers.part);
  return registers;
}

template <typename T, typename... Registers>
void multiply_fragments(const char* name, T& c0, T& c1, T& c2, T& c3, Registers... registers) {
  T sums[] = {c0, c1, c2, c3};
  const unsigned operands[] = {registers...};
  emulated_multiply(name, sums, operands);
  c0 = sums[0], c1 = sums[1], c2 = sums[2], c3 = sums[3];
}
#define MULTIPLY_FRAGMENTS(name, constraint, ...) multiply_fragments(name, __VA_ARGS__)

#define EMULATED_MIN_MAX(T)                        \
  inline T min(T a, T b) { return a < b ? a : b; } \
  inline T max(T a, T b) { return a < b ? b : a; }
EMULATED_MIN_MAX(int)
EMULATED_MIN_MAX(unsigned)
EMULATED_MIN_MAX(long long)
EMULATED_MIN_MAX(unsigned long long)

#define EMULATED_MATH(name)        \
  extern "C" double name(double);  \
  extern "C" float name##f(float); \
  inline float name(float x) { return name##f(x); }
EMULATED_MATH(fabs)
EMULATED_MATH(floor)
EMULATED_MATH(ceil)
EMULATED_MATH(rint)
EMULATED_MATH(sqrt)
EMULATED_MATH(exp)
EMULATED_MATH(log)
EMULATED_MATH(tanh)
EMULATED_MATH(sin)
EMULATED_MATH(cos)

extern "C" double fmod(double, double);
extern "C" float fmodf(float, float);
inline float fmod(float a, float b) { return fmodf(a, b); }

extern "C" double fma(double, double, double);
extern "C" float fmaf(float, float, float);
inline float fma(float a, float b, float c) { return fmaf(a, b, c); }

// The linker defines these, if the module has any shared memory.
extern "C" [[gnu::weak]] char __start_emulated_shared[], __stop_emulated_shared[];

namespace braze::emulator {

template <auto kernel>
struct Signature;

template <typename... Types, void (*kernel)(Types...)>
struct Signature<kernel> {
  template <typename, unsigned... indices>
  struct Caller {
    static void call(void* const* arguments) {
      kernel(*static_cast<Types*>(arguments[indices])...);
    }
  };

  static constexpr Parameter parameters[] = {
      {sizeof(Types), alignof(Types), __is_pointer(Types)}..., {}};

  static constexpr KernelEntry entry(const char* name, unsigned max_threads) {
    return {name, max_threads, sizeof...(Types), parameters,
            __make_integer_seq<Caller, unsigned, sizeof...(Types)>::call};
  }
};

}  // namespace braze::emulator
