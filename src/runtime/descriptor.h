/* The contract between an artifact and the runtime. Stored artifacts depend on every line of it.
 *
 * An artifact file is an ELF shared object, padding to a page, the weights, then a braze_trailer.
 * The shared object needs no library and exports one braze_descriptor.
 *
 * A bundle holds such files for several targets: a braze_bundle, each member at a multiple of
 * BRAZE_WEIGHTS_ALIGNMENT, then BRAZE_BUNDLE_VERSION in 8 bytes and the magic. */
#ifndef BRAZE_RUNTIME_DESCRIPTOR_H
#define BRAZE_RUNTIME_DESCRIPTOR_H

#include <stdint.h>

#define BRAZE_FORMAT_VERSION 1
#define BRAZE_BUNDLE_VERSION 2
#define BRAZE_MOST_MEMBERS 64
#define BRAZE_MAGIC "BRAZEART"
#define BRAZE_DESCRIPTOR_SYMBOL "braze_descriptor"
#define BRAZE_WEIGHTS_ALIGNMENT 4096
/* Of the arena and of each thread's scratch memory. Tensors need only their element's alignment. */
#define BRAZE_BUFFER_ALIGNMENT 64

/* The file's last bytes, little-endian. Every later format also ends in `version` and `magic`. */
typedef struct braze_trailer {
  uint64_t code_bytes;
  uint64_t code_hash; /* XXH3, 64 bits, of the shared object */
  uint64_t weights_offset;
  uint64_t weights_bytes;
  uint64_t version;
  char magic[8];
} braze_trailer;

/* A bundle's first bytes. A later member is preferred to an earlier one. */
typedef struct braze_bundle {
  char magic[8];
  uint64_t count;
  struct {
    uint64_t offset;
    uint64_t bytes;
  } members[BRAZE_MOST_MEMBERS];
} braze_bundle;

/* A named dimension. Its value comes from the first input axis that has it as `symbol`. */
typedef struct braze_symbol {
  const char* name;
  int64_t min;
  int64_t max;
} braze_symbol;

typedef struct braze_axis {
  const char* text; /* "768", "batch" or "past + seq" */
  int64_t size;     /* -1 unless fixed */
  int64_t symbol;   /* -1 unless the size is exactly this symbol */
} braze_axis;

/* An input or an output: dense and row-major. */
typedef struct braze_port {
  const char* name;
  int64_t dtype; /* as braze_dtype */
  int64_t rank;
  const braze_axis* axes;
} braze_port;

enum { BRAZE_FAULT_NONE, BRAZE_FAULT_INDEX, BRAZE_FAULT_DIVISOR };

/* A kernel that meets a bad index or divisor records the first here, and goes on with a safe one.
 */
typedef struct braze_fault {
  int64_t code;
  int64_t site;  /* into braze_descriptor.sites */
  int64_t value; /* the index */
  int64_t limit; /* the size of the indexed axis */
} braze_fault;

/* Runs tasks [begin, end) of a launch. Tasks are independent, and no split changes a result. */
typedef void (*braze_kernel)(const void* arguments, int64_t begin, int64_t end, void* scratch);

/* A matrix within a batch of them. Strides count elements, and a `batch_stride` may be 0. */
typedef struct braze_matrix {
  const void* data;
  int64_t batch_stride;
  int64_t row_stride;
  int64_t column_stride;
} braze_matrix;

/* c[m, n] = a[m, k] times b[k, n], for each of `batch`. All three have one float dtype, and halves
 * are summed in float32. Any size may be 0. */
typedef struct braze_matmul {
  int64_t dtype;       /* as braze_dtype */
  int64_t allows_tf32; /* whether float32 operands may lose bits for speed */
  int64_t batch, m, n, k;
  braze_matrix a, b, c;
} braze_matmul;

/* On CUDA, `weights`, `arena`, `fault` and the elements of `tensors` are the device's addresses. */
typedef struct braze_call {
  const int64_t* symbols;
  void* const* tensors; /* inputs, then outputs; none that is written overlaps another */
  const void* weights;
  void* arena;
  braze_fault* fault;
  /* Runs tasks [0, tasks), which may be none, and returns when all are done. `cycles` estimates
   * their total cost on one core. Concurrent pieces each get their own scratch memory. */
  void (*launch)(struct braze_call* call, braze_kernel kernel, const void* arguments, int64_t tasks,
                 int64_t cycles);
  /* Queues `blocks` blocks, which may be none, of braze_cuda_code.kernels[kernel]. Each argument is
   * the low bytes of one word. After a failure the runtime ignores the run's other launches. */
  void (*launch_cuda)(struct braze_call* call, int64_t kernel, int64_t blocks,
                      const int64_t* arguments);
  /* Queues the product with a library. Returns 0 if it cannot, and a kernel is then launched. */
  int64_t (*matmul_cuda)(struct braze_call* call, const braze_matmul* product);
} braze_call;

/* Blocks and the grid have one dimension, and shared memory is static. */
typedef struct braze_cuda_kernel {
  const char* name;
  int64_t threads;
  int64_t argument_count;
} braze_cuda_kernel;

/* All the kernels, for cuModuleLoadData. */
typedef struct braze_cuda_image {
  int64_t architecture; /* 90 for sm_90 */
  int64_t is_ptx;       /* otherwise a cubin; cubins come first */
  const void* bytes;    /* aligned to 16, and followed by a zero */
} braze_cuda_image;

typedef struct braze_cuda_code {
  int64_t kernel_count;
  const braze_cuda_kernel* kernels;
  int64_t image_count;
  const braze_cuda_image* images;
} braze_cuda_code;

/* What `measure` writes first. The sizes of all input axes follow, then those of output axes. */
enum { BRAZE_MEASURE_ARENA_BYTES, BRAZE_MEASURE_SCRATCH_BYTES, BRAZE_MEASURE_AXES };
enum { BRAZE_MEASURE_OK = -1, BRAZE_MEASURE_OVERFLOW = -2 };

typedef struct braze_descriptor {
  const char* target;
  /* What the CPU must have, between commas, from: sse4.2, avx, avx2, fma, f16c, bmi, bmi2,
   * avx512f, avx512bw, avx512cd, avx512dq, avx512vl; or neon. The ELF header gives its family. */
  const char* features;
  int64_t symbol_count;
  const braze_symbol* symbols;
  int64_t input_count;
  int64_t output_count;
  const braze_port* ports; /* inputs, then outputs */
  /* Each a sentence such as "Reshape 'heads' needs hidden % 8 == 0". */
  const char* const* requirements;
  /* The nodes that can fault, such as "Gather 'embed'". */
  const char* const* sites;
  /* Fills `sizes` from symbols that are within their ranges. Returns BRAZE_MEASURE_OK,
   * BRAZE_MEASURE_OVERFLOW, or the number of the first requirement that does not hold; `sizes` is
   * filled in that case too. The caller compares the input axes with those that it was given. */
  int64_t (*measure)(const int64_t* symbols, int64_t* sizes);
  void (*run)(braze_call* call);
  /* Null unless the kernels run on a CUDA device. `features` is then empty. */
  const braze_cuda_code* cuda;
} braze_descriptor;

#endif
