/* Loads and runs compiled models. Link with -lbraze_rt.
 *
 *   braze_executable* executable;
 *   if (braze_load("model.so", &executable)) puts(braze_last_error());
 *
 *   braze_tensor x = {"x", BRAZE_FLOAT32, 2, {3, 768}, x_data};
 *   braze_tensor y;
 *   braze_infer_outputs(executable, &x, 1, &y, 1);
 *   y.data = malloc(braze_tensor_bytes(&y));
 *   braze_run(executable, &x, 1, &y, 1);
 *
 * Every function may be called from many threads at once, on the same executable too. */
#ifndef BRAZE_RUNTIME_H
#define BRAZE_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

/* BRAZE_OPTIONAL marks a field that a C++ initialiser may leave out without a warning. */
#ifdef __cplusplus
#define BRAZE_OPTIONAL = {}
extern "C" {
#else
#define BRAZE_OPTIONAL
#endif

#define BRAZE_API __attribute__((visibility("default")))
#define BRAZE_MAX_RANK 16

/* After anything but BRAZE_OK, braze_last_error says why. */
typedef enum braze_status {
  BRAZE_OK,
  BRAZE_BAD_ARTIFACT, /* unreadable, damaged, newer than this runtime, or for another CPU */
  BRAZE_BAD_ARGUMENT, /* refused before any kernel ran: the outputs are untouched */
  BRAZE_FAULT,        /* a bad index, divisor or computed size: the outputs are unspecified */
  BRAZE_OUT_OF_MEMORY,
  BRAZE_DEVICE_ERROR, /* no CUDA driver or card, or a driver call failed */
  BRAZE_STOPPED       /* by braze_run_options.should_stop: the outputs are unspecified */
} braze_status;

/* The same numbers as braze::DType. A bool is one byte that holds 0 or 1. */
typedef enum braze_dtype {
  BRAZE_BOOL,
  BRAZE_INT8,
  BRAZE_INT16,
  BRAZE_INT32,
  BRAZE_INT64,
  BRAZE_UINT8,
  BRAZE_UINT16,
  BRAZE_UINT32,
  BRAZE_UINT64,
  BRAZE_FLOAT16,
  BRAZE_BFLOAT16,
  BRAZE_FLOAT32,
  BRAZE_FLOAT64
} braze_dtype;

/* A dense, row-major array that the caller owns. `data` must be aligned to one element, is fastest
 * when aligned to 64 bytes, and may be null when there are no elements. */
typedef struct braze_tensor {
  const char* name;
  braze_dtype dtype;
  int32_t rank;
  int64_t shape[BRAZE_MAX_RANK];
  void* data;
} braze_tensor;

/* An input or an output as the model declares it. */
typedef struct braze_tensor_spec {
  const char* name;
  braze_dtype dtype;
  int32_t rank;
  int64_t shape[BRAZE_MAX_RANK];    /* -1 where the size depends on the inputs */
  const char* dims[BRAZE_MAX_RANK]; /* "768", "batch" or "past + seq" */
} braze_tensor_spec;

/* Inputs and outputs are in the graph's order. */
typedef struct braze_signature {
  const char* target;
  size_t input_count;
  const braze_tensor_spec* inputs;
  size_t output_count;
  const braze_tensor_spec* outputs;
} braze_signature;

typedef struct braze_executable braze_executable;

/* Reads the file into memory and verifies it, so nothing that later happens to the file matters.
 * An artifact is native code: load only those that you trust. Failure stores null. */
BRAZE_API braze_status braze_load(const char* path, braze_executable** executable);
/* Verifies the file, but uses its weights in place, so that processes share one copy. While it is
 * loaded, the file may be replaced or deleted but must not be rewritten, as `cp` would. */
BRAZE_API braze_status braze_load_mapped(const char* path, braze_executable** executable);
/* Copies and verifies `bytes`, which the caller may then free. */
BRAZE_API braze_status braze_load_memory(const void* bytes, size_t size,
                                         braze_executable** executable);
/* Verifies `bytes`, but uses their weights in place. They must be aligned to 64 bytes, and must
 * stay as they are until the executable is freed. */
BRAZE_API braze_status braze_load_borrowed(const void* bytes, size_t size,
                                           braze_executable** executable);
/* Frees an executable that no other call is using, after waiting for every card that it has run on.
 * Null is ignored. */
BRAZE_API void braze_free(braze_executable* executable);

/* The signature, and all that it points to, is valid until the executable is freed. */
BRAZE_API const braze_signature* braze_get_signature(const braze_executable* executable);
/* The bytes that were loaded, for saving or sending. Valid until the executable is freed. */
BRAZE_API const void* braze_get_artifact(const braze_executable* executable, size_t* size);

/* Checks `inputs`, which are matched by name in any order, and writes every field of `outputs`
 * except `data`, in the signature's order. A size that depends on the inputs' elements is -1:
 * see BRAZE_RUN_ALLOCATES. */
BRAZE_API braze_status braze_infer_outputs(const braze_executable* executable,
                                           const braze_tensor* inputs, size_t input_count,
                                           braze_tensor* outputs, size_t output_count);

/* Computes `outputs`, which must be as braze_infer_outputs describes them and overlap no other
 * tensor, except that an output may start exactly where an input does. If the output is that input
 * with some elements replaced, only those are written; a run that fails leaves it as it was, but
 * one that is stopped may not. In place of a size of -1, an output may have the size that it will
 * turn out to have.
 *
 * Allocates only when it needs more working memory than recent runs have left. The tensors
 * are in host memory: a model for CUDA copies them to and from card 0, and waits. */
BRAZE_API braze_status braze_run(const braze_executable* executable, const braze_tensor* inputs,
                                 size_t input_count, const braze_tensor* outputs,
                                 size_t output_count);

/* A flag: run on the threads of the process's OpenMP library, and not on the runtime's own. Use it
 * between a framework's parallel operations, when its threads are still spinning on the cores. */
#define BRAZE_RUN_ON_OPENMP 1

/* A flag: the options have `allocate`. */
#define BRAZE_RUN_ALLOCATES 2
/* A flag: the options have `input_strides`. */
#define BRAZE_RUN_STRIDED 4
/* A flag: random operators draw the same numbers as in every other run with this flag. */
#define BRAZE_RUN_REPEATABLY 8
/* A flag: the options have `threads`. */
#define BRAZE_RUN_SETS_THREADS 16

/* How a model runs. All zeros is what braze_run does. */
typedef struct braze_run_options {
  /* Any of the flags above. A field after `context` is read only if its flag is set. */
  uint64_t flags;
  /* If not null, the run's own thread calls this every few milliseconds of work. A result other
   * than 0 ends the run with BRAZE_STOPPED. The executable can then run again. */
  int (*should_stop)(void* context);
  void* context;
  /* Called once for each output that has a size of -1, as soon as its shape is known. `tensor`
   * describes the output at this `position`. Returns the memory, which the caller then owns even if
   * the run fails. Null for any bytes but 0 ends the run with BRAZE_OUT_OF_MEMORY. */
  void* (*allocate)(void* context, size_t position, const braze_tensor* tensor)BRAZE_OPTIONAL;
  /* For each input, in the caller's order: null if it is dense, or else the step of each axis in
   * elements. A step may be 0 or negative. The run first copies such an input to dense memory. */
  const int64_t* const* input_strides BRAZE_OPTIONAL;
  /* The most threads that this run uses, in place of braze_get_num_threads, unless it is below 1.
   */
  int64_t threads BRAZE_OPTIONAL;
} braze_run_options;

BRAZE_API braze_status braze_run_with(const braze_executable* executable,
                                      const braze_run_options* options, const braze_tensor* inputs,
                                      size_t input_count, const braze_tensor* outputs,
                                      size_t output_count);

/* Where and how a model that was compiled for CUDA runs. All zeros is a valid value. */
typedef struct braze_cuda_queue {
  int32_t device; /* the card's ordinal; its primary context is used */
  /* If not 0, a run with the shapes and addresses of an earlier one is replayed as a CUDA graph. */
  int32_t use_graphs;
  void* stream; /* a CUstream or cudaStream_t; null is the legacy default stream */
} braze_cuda_queue;

/* As braze_run, for tensors in the card's memory. It only queues the work, unless the model can
 * fault: if it indexes by a tensor or divides integers, the call waits for the stream and reports
 * any fault. Once a stream has run these shapes, it allocates only to build a graph. The stream may
 * be one that the caller is capturing, if the model has already run on that card, and the call then
 * never waits.
 *
 * A model also waits wherever it reads a size or a condition from a tensor, so such a run cannot be
 * captured. An output may have an input's memory only if it is that input with elements replaced.
 */
BRAZE_API braze_status braze_cuda_run(const braze_executable* executable,
                                      const braze_cuda_queue* queue, const braze_tensor* inputs,
                                      size_t input_count, const braze_tensor* outputs,
                                      size_t output_count);

/* As braze_cuda_run, with options. `allocate` returns the card's memory, and inputs must be dense.
 */
BRAZE_API braze_status braze_cuda_run_with(const braze_executable* executable,
                                           const braze_cuda_queue* queue,
                                           const braze_run_options* options,
                                           const braze_tensor* inputs, size_t input_count,
                                           const braze_tensor* outputs, size_t output_count);

/* As braze_cuda_run, but never waits for a fault. After a fault the outputs are unspecified, and
 * only a later braze_cuda_run or braze_cuda_synchronize reports it. */
BRAZE_API braze_status braze_cuda_enqueue(const braze_executable* executable,
                                          const braze_cuda_queue* queue, const braze_tensor* inputs,
                                          size_t input_count, const braze_tensor* outputs,
                                          size_t output_count);

/* Waits for the stream. Returns BRAZE_FAULT, once, if one of the executable's runs on it faulted.
 */
BRAZE_API braze_status braze_cuda_synchronize(const braze_executable* executable,
                                              const braze_cuda_queue* queue);

/* Marks the end of the work that a stream has been given so far, for callers that must know when a
 * run's tensors are free again. A marker has passed once that work is done, or lost to an error. In
 * a capture it passes at once. Freeing null does nothing. */
typedef struct braze_cuda_marker braze_cuda_marker;
BRAZE_API braze_status braze_cuda_mark(const braze_cuda_queue* queue, braze_cuda_marker** marker);
BRAZE_API braze_status braze_cuda_has_passed(const braze_cuda_marker* marker, int32_t* has_passed);
BRAZE_API void braze_cuda_free_marker(braze_cuda_marker* marker);

/* Memory on the queue's card, for callers that have no CUDA allocator. Both are ordered on the
 * queue's stream. Allocating 0 bytes gives null, and freeing null does nothing. */
BRAZE_API braze_status braze_cuda_allocate(const braze_cuda_queue* queue, size_t bytes,
                                           void** data);
BRAZE_API braze_status braze_cuda_free(const braze_cuda_queue* queue, void* data);

/* The most threads that one run uses, its caller included. The count never changes a result.
 * A count below 1 restores the default: BRAZE_NUM_THREADS, or else the processors that this process
 * may use. */
BRAZE_API void braze_set_num_threads(int count);
BRAZE_API int braze_get_num_threads(void);

/* The message of this thread's last failed call. Valid until the thread's next failure. */
BRAZE_API const char* braze_last_error(void);

/* The dtype's name as NumPy spells it, such as "float32". */
BRAZE_API const char* braze_dtype_name(braze_dtype dtype);
BRAZE_API size_t braze_dtype_size(braze_dtype dtype);
/* 0 if a size is -1. */
BRAZE_API size_t braze_tensor_bytes(const braze_tensor* tensor);

#ifdef __cplusplus
}
#endif

#endif
