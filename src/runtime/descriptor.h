/* The contract between an artifact's code and the runtime. Stored artifacts depend on every line of
 * it. The code is an ELF shared object that needs no library and exports one braze_descriptor;
 * container.h lays out the file around it.
 *
 * A record that has a `size`, in bytes, may grow at its end, and an array of them has that stride.
 * A field that a record is too short to have counts as zero, so zero always means what older
 * artifacts meant. Code that would go wrong if a runtime ignored a field says so in
 * braze_descriptor.needs. The fields marked "Needs" are guarded in that way. */
#ifndef BRAZE_RUNTIME_DESCRIPTOR_H
#define BRAZE_RUNTIME_DESCRIPTOR_H

#include <stdint.h>

#define BRAZE_DESCRIPTOR_SYMBOL "braze_descriptor"
#define BRAZE_NEEDS_DYNAMIC_SHARED_MEMORY "dynamic-shared-memory"
#define BRAZE_NEEDS_HOST_PROGRAM "host-program"
#define BRAZE_NEEDS_GROWING_ALIASES "growing-aliases"
#define BRAZE_NEEDS_LAUNCH_QUEUE "launch-queue"
/* The bits of braze_call.launch_after, and the greatest braze_call.threads. */
#define BRAZE_LAUNCH_WINDOW 64
#define BRAZE_MOST_THREADS 1024
/* The alignment of the arena, of each block and of each thread's scratch memory. Inputs and outputs
 * need only the alignment of one element. */
#define BRAZE_BUFFER_ALIGNMENT 64

/* A named dimension. Its value comes from the first input axis that has it as `symbol`, or else
 * from the port that lists it among its `element_symbols`, or else it is a setting or computed. */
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

/* An input or an output. */
typedef struct braze_port {
  int64_t size;
  const char* name;
  int64_t dtype; /* as braze_dtype */
  int64_t rank;
  const braze_axis* axes;
  /* The rest needs "host-program". For an int64 vector of a fixed length, in host memory: the
   * symbol that takes each element's value. Null for any other input. */
  const int64_t* element_symbols;
  /* For an output: the inputs, any one of which may be given the same memory if it has the same
   * size. Needs "growing-aliases" unless those sizes are always equal. */
  int64_t alias_count;
  const int64_t* aliases;
  /* Not 0 for an output whose shape depends on data. `measure` gives -1 for such sizes, and the
   * code gets the memory from braze_call.allocate_output. */
  int64_t is_allocated_by_run;
} braze_port;

enum { BRAZE_FAULT_NONE, BRAZE_FAULT_INDEX, BRAZE_FAULT_DIVISOR };

/* The first bad index or zero divisor that a run's kernels meet. The kernel goes on with a safe
 * value in its place. */
typedef struct braze_fault {
  int64_t code;
  int64_t site;  /* a position in braze_descriptor.sites */
  int64_t value; /* the bad index */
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
  int64_t* symbols;
  /* Inputs, outputs, and then blocks. None that is written overlaps another, unless it is an alias.
   */
  void* const* tensors;
  const void* weights;
  void* arena;
  braze_fault* fault;
  /* As `queue` and then `wait`, for the code of formats 1 and 2. */
  void (*launch)(struct braze_call* call, braze_kernel kernel, const void* arguments, int64_t tasks,
                 int64_t cycles);
  /* Queues `blocks` blocks, which may be none, of braze_cuda_code.kernels[kernel]. Each argument is
   * the low bytes of one word. After a failure the runtime ignores the run's other launches. */
  void (*launch_cuda)(struct braze_call* call, int64_t kernel, int64_t blocks,
                      const int64_t* arguments);
  /* Queues the product with a library. Returns 0 if it cannot, and a kernel is then launched. */
  int64_t (*matmul_cuda)(struct braze_call* call, const braze_matmul* product);
  /* The record's size. It is not the first field because formats 1 and 2 have only those above. */
  int64_t size;
  /* The rest needs "host-program". The code sets this to the number of each launch that it starts.
   */
  int64_t launch_number;
  /* A function here that returns a number gives 0 if the run has failed or been stopped, and the
   * code must then return. These three set entries of `tensors`. `shape` has the port's rank. A
   * block keeps its first `kept` bytes. */
  int64_t (*allocate_output)(struct braze_call* call, int64_t port, const int64_t* shape);
  int64_t (*reserve_block)(struct braze_call* call, int64_t block, int64_t bytes, int64_t kept);
  void (*swap_blocks)(struct braze_call* call, int64_t a, int64_t b);
  /* Gives each piece of later launches at least this much scratch memory. */
  int64_t (*reserve_scratch)(struct braze_call* call, int64_t bytes);
  /* Waits for the launches so far, and gives each of `count` symbols its int64 in `source`. A value
   * outside the symbol's range fails the run, with `origin` blamed. */
  int64_t (*read_sizes)(struct braze_call* call, const void* source, const int64_t* symbols,
                        int64_t count, const char* origin);
  /* Called before each step of a loop. */
  int64_t (*may_go_on)(struct braze_call* call);
  /* Fails the run. The code must then return. */
  void (*fail)(struct braze_call* call, const char* message);
  /* The rest needs "launch-queue". The most threads that the run uses, from which the code chooses
   * how finely to cut its work. */
  int64_t threads;
  /* The code sets this with `launch_number`. Bit d - 1 says that the launch has to wait, directly
   * or not, for the one whose number is d less. A launch also waits for all that are further back,
   * and for earlier ones with its own number. */
  uint64_t launch_after;
  /* Has tasks [0, tasks), which may be none, run by the end of the next `wait`. The kernel gets a
   * copy of the `word_count` words. `cycles` estimates the tasks' total cost on one core.
   * Concurrent pieces each get their own scratch memory. */
  void (*queue)(struct braze_call* call, braze_kernel kernel, const int64_t* words,
                int64_t word_count, int64_t tasks, int64_t cycles);
  /* Ends a stretch of launches, within which the numbers never fall. */
  void (*wait)(struct braze_call* call);
  /* Memory that all threads may use, or null if the run has failed. A later call may return the
   * same memory. If that call has to move the memory, it first waits. */
  void* (*reserve_shared)(struct braze_call* call, int64_t bytes);
  /* For profiles: the position in the program of the launch or the link that is being made. */
  int64_t position;
  /* A task of a chain makes its links through a braze_call of its own. That has this function as
   * its `queue`, which runs the tasks at once; its `arena` as their scratch memory; a `position`;
   * and the run's call as its `owner`. Its other fields are not set. */
  void (*run_link)(struct braze_call* call, braze_kernel kernel, const int64_t* words,
                   int64_t word_count, int64_t tasks, int64_t cycles);
  struct braze_call* owner;
} braze_call;

/* A CUDA kernel. Its blocks and its grid are one-dimensional. */
typedef struct braze_cuda_kernel {
  int64_t size;
  const char* name;
  int64_t threads;
  int64_t argument_count;
  /* Needs "dynamic-shared-memory". The bytes that each block gets besides its static ones. */
  int64_t shared_bytes;
} braze_cuda_kernel;

/* All the kernels, compiled for one architecture, as cuModuleLoadData takes them. */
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

/* Positions in the `sizes` that `measure` writes. From BRAZE_MEASURE_AXES on come the sizes of all
 * input axes, then those of all output axes. */
enum { BRAZE_MEASURE_ARENA_BYTES, BRAZE_MEASURE_SCRATCH_BYTES, BRAZE_MEASURE_AXES };
enum { BRAZE_MEASURE_OK = -1, BRAZE_MEASURE_OVERFLOW = -2 };

/* The symbols that the runtime gives values to: how many runs the executable has started before
 * this one; random bits; and whether an output has the memory of an input that it is an alias of.
 */
enum { BRAZE_SETTING_RUN_NUMBER, BRAZE_SETTING_ENTROPY, BRAZE_SETTING_SHARES, BRAZE_SETTING_COUNT };

typedef struct braze_descriptor {
  int64_t size;
  const char* target;
  /* The required CPU features, comma-separated, from: sse4.2, avx, avx2, fma, f16c, bmi, bmi2,
   * avx512f, avx512bw, avx512cd, avx512dq, avx512vl, avxvnni, avx512vnni, avx512bf16; or neon and
   * dotprod. The ELF header gives the family. */
  const char* features;
  int64_t symbol_count;
  const braze_symbol* symbols;
  int64_t input_count;
  int64_t output_count;
  const braze_port* ports; /* inputs, then outputs */
  /* What `measure` checks, each as a sentence such as "Reshape 'heads' needs hidden % 8 == 0". */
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
  /* The capabilities that the runtime must have, comma-separated, or null. These are names and
   * not bits so that an older runtime can say what it lacks. */
  const char* needs;
  /* The rest needs "host-program". After the first `symbol_count` symbols come this many more,
   * which the code computes. */
  int64_t computed_symbol_count;
  /* A block is memory for temporaries, whose size the code decides as it runs. */
  int64_t block_count;
  /* The symbol of each setting, or -1. Null is -1 for all. */
  const int64_t* settings;
} braze_descriptor;

#endif
