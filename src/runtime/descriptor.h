/* The contract between an artifact and the runtime. Stored artifacts depend on every line of it.
 *
 * An artifact file is an ELF shared object, padding to a page, the weights, then a braze_trailer.
 * The shared object needs no library and exports one braze_descriptor. */
#ifndef BRAZE_RUNTIME_DESCRIPTOR_H
#define BRAZE_RUNTIME_DESCRIPTOR_H

#include <stdint.h>

#define BRAZE_FORMAT_VERSION 1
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
} braze_call;

/* What `measure` writes first. The sizes of all input axes follow, then those of output axes. */
enum { BRAZE_MEASURE_ARENA_BYTES, BRAZE_MEASURE_SCRATCH_BYTES, BRAZE_MEASURE_AXES };
enum { BRAZE_MEASURE_OK = -1, BRAZE_MEASURE_OVERFLOW = -2 };

typedef struct braze_descriptor {
  const char* target;
  /* What the CPU must have, between commas, from: sse4.2, avx, avx2, fma, f16c, bmi, bmi2,
   * avx512f, avx512bw, avx512cd, avx512dq, avx512vl. */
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
} braze_descriptor;

#endif
