// What generated kernels call. It includes no header, since NVRTC may come without any.

using i8 = signed char;
using i16 = short;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
// Halves are only stored, so their bits will do.
using float16 = u16;
using bfloat16 = u16;

#define INLINE static __device__ __forceinline__

// Vectors move as whole words, of as many bytes as their address is known to be aligned to.

template <typename T, int kLanes>
struct Vector {
  T lane[kLanes];
};

template <int kBytes>
struct alignas(kBytes) Word {
  u32 part[kBytes / 4];
};
template <>
struct Word<2> {
  u16 part;
};

template <typename T, int kLanes, int kBytes>
union Words {
  static constexpr int kCount = sizeof(T) * kLanes / kBytes;
  Vector<T, kLanes> vector;
  Word<kBytes> word[kCount];
};

/// Gives zeros unless the elements exist.
template <int kLanes, int kBytes, typename T>
INLINE Vector<T, kLanes> load(const T* from, bool exists = true) {
  Words<T, kLanes, kBytes> words;
#pragma unroll
  for (int i = 0; i < words.kCount; ++i) {
    Word<kBytes> word = {};
    if (exists) word = reinterpret_cast<const Word<kBytes>*>(from)[i];
    words.word[i] = word;
  }
  return words.vector;
}

template <int kLanes, int kBytes, typename T>
INLINE void store(T* to, Vector<T, kLanes> vector) {
  const Words<T, kLanes, kBytes> words = {vector};
#pragma unroll
  for (int i = 0; i < words.kCount; ++i) reinterpret_cast<Word<kBytes>*>(to)[i] = words.word[i];
}

// Indices. A dividend is not negative, except in floor_divide.

/// Divides numbers below 2^31 by a size that is known at launch. The host computes it.
struct Divisor {
  u32 multiplier;
  u32 shift;
};

INLINE int divide(int x, Divisor d) { return (__umulhi(x, d.multiplier) + x) >> d.shift; }
INLINE int divide(int x, int d) { return u32(x) / u32(d); }
INLINE i64 divide(i64 x, i64 d) { return u64(x) / u64(d); }

template <typename Index, typename D>
INLINE Index floor_divide(Index x, D d) {
  return x < 0 ? ~divide(~x, d) : divide(x, d);
}

// Arithmetic. Integers wrap, and a minimum or maximum passes on a NaN.

template <typename T>
INLINE T plus(T a, T b) {
  return T(u64(a) + u64(b));
}
template <typename T>
INLINE T minus(T a, T b) {
  return T(u64(a) - u64(b));
}
template <typename T>
INLINE T times(T a, T b) {
  return T(u64(a) * u64(b));
}
template <typename T>
INLINE T negated(T x) {
  return minus(T(0), x);
}
template <typename T>
INLINE T magnitude(T x) {
  return x > T(0) ? x : negated(x);
}
template <typename T>
INLINE T least(T a, T b) {
  return a < b || a != a ? a : b;
}
template <typename T>
INLINE T greatest(T a, T b) {
  return a > b || a != a ? a : b;
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
INLINE float least(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
INLINE float greatest(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif

template <typename T>
INLINE bool is_minus_one(T x) {
  return T(-1) < T(1) && x == T(-1);
}
template <typename T>
INLINE T quotient(T a, T b) {
  return is_minus_one(b) ? negated(a) : T(a / b);
}
template <typename T>
INLINE T modulo(T a, T b) {
  return is_minus_one(b) ? T(0) : T(a % b);
}

template <typename T>
INLINE T shift_left(T x, T count) {
  return u64(count) < 8 * sizeof(T) ? T(u64(x) << count) : T(0);
}
template <typename T>
INLINE T shift_right(T x, T count) {
  const T sign = T(-1) < T(1) ? T(x >> (8 * sizeof(T) - 1)) : T(0);
  return u64(count) < 8 * sizeof(T) ? T(x >> count) : sign;
}

#ifdef __CUDA_ARCH__
// One instruction each, of the special-function unit. Subnormals count as 0.
INLINE float rough_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

INLINE float rough_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

INLINE float from_float16(float16 bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}

INLINE float16 to_float16(float x) {
  float16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}
#endif

INLINE float rough_exp(float x) { return rough_exp2(x * 1.442695f); }
/// Of `x * scale + offset`, with one instruction for the exponent if only `x` changes.
INLINE float rough_exp(float x, float scale, float offset) {
  return rough_exp2(fmaf(x, scale * 1.442695f, offset * 1.442695f));
}
INLINE float rough_quotient(float a, float b) { return a * rough_reciprocal(b); }

INLINE float sigmoidf(float x) { return rough_reciprocal(1.0f + expf(-x)); }
INLINE double sigmoid(double x) { return 1.0 / (1.0 + exp(-x)); }

INLINE float from_bfloat16(bfloat16 bits) { return __uint_as_float(u32(bits) << 16); }

INLINE bfloat16 to_bfloat16(float x) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  bfloat16 bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
#else
  const u32 bits = __float_as_uint(x);
  return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
}

// Faults. The first is recorded, and the kernel goes on with a safe value.

/// As braze_fault.
struct Fault {
  u64 code;
  i64 site, value, limit;
};

INLINE void report(Fault* fault, u64 code, i64 site, i64 value, i64 limit) {
  if (atomicCAS(&fault->code, 0, code) != 0) return;
  fault->site = site;
  fault->value = value;
  fault->limit = limit;
}

INLINE i64 safe_index(i64 index, bool wraps, i64 limit, Fault* fault, int site) {
  const i64 wrapped = wraps && index < 0 ? index + limit : index;
  if (u64(wrapped) < u64(limit)) return wrapped;
  report(fault, 1, site, index, limit);
  return 0;
}

template <typename T>
INLINE T safe_divisor(T divisor, Fault* fault, int site) {
  if (divisor != 0) return divisor;
  report(fault, 2, site, 0, 0);
  return 1;
}

// Scatters. An element has four bytes or eight.

template <typename T>
INLINE void add_atomically(T* element, T x) {
  atomicAdd(element, x);
}
INLINE void add_atomically(i64* element, i64 x) {
  atomicAdd(reinterpret_cast<u64*>(element), u64(x));
}

template <typename Bits, typename T, typename Combiner>
INLINE void swap_until_alone(Bits* element, T x, Combiner combine) {
  union {
    Bits bits;
    T value;
  } seen = {*element}, next;
  while (true) {
    next.value = combine(seen.value, x);
    const Bits found = atomicCAS(element, seen.bits, next.bits);
    if (found == seen.bits) return;
    seen.bits = found;
  }
}

template <typename T, typename Combiner>
INLINE void update_atomically(T* element, T x, Combiner combine) {
  if constexpr (sizeof(T) == 4) {
    swap_until_alone(reinterpret_cast<u32*>(element), x, combine);
  } else {
    swap_until_alone(reinterpret_cast<u64*>(element), x, combine);
  }
}

// Teams. The order of a fold depends only on the team's shape, so every run gives the same bits.

template <int kFirst, int kEnd, typename T, typename Combiner>
INLINE T fold_in_warp(T x, Combiner combine) {
#pragma unroll
  for (int distance = kFirst; distance < kEnd; distance *= 2) {
    x = combine(x, T(__shfl_xor_sync(0xffffffff, +x, distance)));
  }
  return x;
}

/// Shared memory that all of a kernel's folds of one type take turns to use.
template <typename T, int kCount>
INLINE T* exchange() {
  __shared__ T elements[kCount];
  return elements;
}

/// Gives each of a team's members, which are `kApart` threads apart, the fold of all their values.
template <int kMembers, int kApart, typename T, typename Combiner>
INLINE T fold_in_team(T x, Combiner combine) {
  constexpr int kThreads = kMembers * kApart;
  x = fold_in_warp<kApart, (kThreads < 32 ? kThreads : 32)>(x, combine);
  if constexpr (kThreads > 32) {
    // A team's members in each warp share out the warps' results, and fold again.
    constexpr int kResults = kThreads / 32 * kApart;
    constexpr int kReaders = kResults < 32 ? kResults : 32;
    T* results = exchange<T, kResults>();
    const int lane = threadIdx.x % 32;
    if (lane < kApart) results[threadIdx.x / 32 * kApart + lane] = x;
    __syncthreads();
    x = results[lane % kReaders];
#pragma unroll
    for (int i = 32; i < kResults; i += 32) x = combine(x, results[i + lane]);
    __syncthreads();
    x = fold_in_warp<kApart, kReaders>(x, combine);
  }
  return x;
}

/// The fold of `carry` and the earlier members' values. `carry` then takes in all of the values.
template <int kMembers, typename T, typename Combiner>
INLINE T prefix_in_team(T x, T& carry, T identity, Combiner combine) {
  T before = identity;
#pragma unroll
  for (int distance = 1; distance < kMembers && distance < 32; distance *= 2) {
    const T other = T(__shfl_xor_sync(0xffffffff, +x, distance));
    if (threadIdx.x & distance) before = combine(other, before);
    x = combine(x, other);
  }
  T start = carry;
  if constexpr (kMembers > 32) {
    __shared__ T totals[kMembers / 32];
    const int warp = threadIdx.x / 32;
    if (threadIdx.x % 32 == 0) totals[warp] = x;
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kMembers / 32; ++i) {
      if (i == warp) start = carry;
      carry = combine(carry, totals[i]);
    }
    __syncthreads();
  } else {
    carry = combine(carry, x);
  }
  return combine(start, before);
}
