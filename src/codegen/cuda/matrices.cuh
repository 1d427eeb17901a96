// What kernels on tensor cores call. It follows `prelude.cuh`.

// A register holds the neighbouring elements of an operand, the first in its lowest bits.

INLINE u32 pack(u16 a, u16 b) { return a | u32(b) << 16; }
INLINE u32 pack(u8 a, u8 b, u8 c, u8 d) { return a | u32(b) << 8 | u32(c) << 16 | u32(d) << 24; }
/// Rounds to TF32. The instruction ignores the low 13 bits, and so would truncate.
INLINE u32 pack(float x) { return __float_as_uint(x) + (fabsf(x) < 3.4e38f ? 0x1000 : 0); }

INLINE void unpack(u32 word, float& x) { x = __uint_as_float(word); }
INLINE void unpack(u32 word, u16& a, u16& b) {
  a = word;
  b = word >> 16;
}
template <typename Byte>
INLINE void unpack(u32 word, Byte& a, Byte& b, Byte& c, Byte& d) {
  a = word;
  b = word >> 8;
  c = word >> 16;
  d = word >> 24;
}

#ifdef __CUDA_ARCH__

INLINE char* dynamic_shared() {
  extern __shared__ __align__(128) char bytes[];
  return bytes;
}

INLINE u32 shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

/// Starts to copy 16 bytes to shared memory, or zeros unless the source `exists`.
template <typename T>
INLINE void start_copy(T* to, const T* from, bool exists) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(exists ? 16 : 0)
               : "memory");
#else
  *reinterpret_cast<Word<16>*>(to) = exists ? *reinterpret_cast<const Word<16>*>(from) : Word<16>{};
#endif
}

INLINE void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

template <int kPending>
INLINE void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

template <bool kTransposes>
INLINE Word<16> load_lines(const void* line) {
  Word<16> x;
  if constexpr (kTransposes) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x.part[0]), "=r"(x.part[1]), "=r"(x.part[2]), "=r"(x.part[3])
                 : "r"(shared_address(line))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x.part[0]), "=r"(x.part[1]), "=r"(x.part[2]), "=r"(x.part[3])
                 : "r"(shared_address(line))
                 : "memory");
  }
  return x;
}

#define MULTIPLY_FRAGMENTS(name, sum, c0, c1, c2, c3, a0, a1, a2, a3, b0, b1)     \
  asm volatile("mma.sync.aligned." name                                           \
               " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : sum(c0), sum(c1), sum(c2), sum(c3)                               \
               : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1))

#endif
