/* libbraze_cuda_emulator.so stands in for NVRTC, the CUDA driver and cuBLASLt, so that tests run
 * the emitted CUDA and the real launch code with no card. Put its path in BRAZE_NVRTC,
 * BRAZE_CUDA_DRIVER and BRAZE_CUBLASLT. The functions below are plain C, for ctypes too.
 *
 * NVRTC. Each program goes through the real NVRTC for sm_80, sm_90 and the architecture that was
 * asked for. The log and the PTX are the real ones, but the "cubin" holds only the source.
 * BRAZE_EMULATOR_SKIP_NVRTC=1 skips the real compiler, and leaves no log and no real PTX. Its
 * results and the host's are cached in $XDG_CACHE_HOME/braze/cuda-emulator, which may be deleted.
 *
 * Driver. Loading a module compiles its source for the host, with device/builtins.h, and each CUDA
 * thread is a fibre. Queued work runs only when something waits for it. Fresh memory is all ones,
 * which reads as NaN, and so does the target of a `cp.async` until it is awaited. The host crashes
 * if it follows a device address. cuGetErrorString describes the calling thread's last failure in
 * full. Only the calls, attributes and built-ins that braze and its tests use exist, and every
 * other is an error.
 *
 * These are faults. The next wait reports the first, and so does every call until a reset:
 *   - an access outside the allocations that a kernel's arguments point into, even by one byte
 *   - an access outside a shared or a local array, and a misaligned access
 *   - two threads that use one byte of shared memory between two barriers, unless both only read
 *   - threads that wait at different barriers or shuffles; exited threads do not count
 *   - a matrix instruction in part of a warp, or a line of `ldmatrix` that is not aligned
 *   - an integer division by zero, or of the least integer by -1
 *   - work that runs after its memory is freed or its module unloaded, or before its allocation
 *
 * These go unnoticed, unless they change a value:
 *   - races in global memory, and an overrun from one tensor into another of the same allocation
 *   - an overrun from one shared or local array into another, through a pointer that a loop
 *     advances or a condition chooses
 *   - a missing __align__ on an array of 16 bytes or more, which the host aligns anyway
 *   - all that is under `#ifdef __CUDA_ARCH__`, the last bits of math functions, and speed */
#ifndef BRAZE_TESTS_CUDA_EMULATOR_CONTROL_H
#define BRAZE_TESTS_CUDA_EMULATOR_CONTROL_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* All but the last two fields count from the last reset. */
typedef struct braze_emulator_counts {
  int64_t calls; /* to the driver and cuBLASLt, except cuGetErrorName and cuGetErrorString */
  int64_t allocations;
  int64_t synchronizations; /* calls that block the host, copies to the host included */
  int64_t launches;         /* calls of cuLaunchKernel, captured or not */
  int64_t graph_launches;
  int64_t products; /* calls of cublasLtMatmul, captured or not */
  int64_t bytes_uploaded;
  int64_t live_resources; /* allocations, and handles of every kind that a model owns */
  int64_t live_bytes;
} braze_emulator_counts;

/* Finishes queued work, forgets faults, and restores the counts and the defaults given below.
 * Resources stay alive. */
void braze_emulator_reset(void);

braze_emulator_counts braze_emulator_get_counts(void);
/* The message of this thread's last failed call, which a cuBLASLt status cannot carry. */
const char* braze_emulator_last_failure(void);

/* Default 1. With 0 cards, cuInit fails. */
void braze_emulator_set_cards(int count);
/* Default 90, for sm_90. */
void braze_emulator_set_architecture(int architecture);
/* The limit is for all cards together. Default 4 GiB. */
void braze_emulator_set_memory_limit(int64_t bytes);
/* If not 0, cuBLASLt's heuristic finds no algorithm. Default 0. */
void braze_emulator_decline_products(int declines);
/* Plants a bug: modules that load from now on have each `text` in their source replaced. A module
 * without `text` fails to load. Default "", which leaves sources as they are. */
void braze_emulator_edit_source(const char* text, const char* replacement);
/* Makes the n-th call from now, counting from 1, return the CUresult `code` or cuBLASLt's nearest
 * status. A call that releases something still releases it, so a leak is the caller's fault. */
void braze_emulator_fail_call(int64_t n, int code);

#ifdef __cplusplus
}
#endif

#endif
