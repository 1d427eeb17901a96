/* Runs a compiled model from C, with only libbraze_rt: no compiler is linked.
 *
 *   python make_block.py
 *   braze compile block.onnx -o block.so
 *   run_block block.so
 */

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "braze/runtime.h"

static void require(braze_status status) {
  if (status == BRAZE_OK) return;
  fprintf(stderr, "%s\n", braze_last_error());
  exit(1);
}

/* The caller owns every tensor's memory. */
static float* allocate(braze_tensor* tensor) {
  tensor->data = malloc(braze_tensor_bytes(tensor));
  if (!tensor->data) abort();
  return tensor->data;
}

static size_t count(const braze_tensor* tensor) {
  return braze_tensor_bytes(tensor) / braze_dtype_size(tensor->dtype);
}

static void run_on_ones(const braze_executable* block, int64_t batch, int64_t seq) {
  braze_tensor x = {.name = "x", .dtype = BRAZE_FLOAT32, .rank = 3, .shape = {batch, seq, 256}};
  float* ones = allocate(&x);
  for (size_t i = 0; i < count(&x); ++i) ones[i] = 1;

  /* The output's shape follows from the input's. */
  braze_tensor y;
  require(braze_infer_outputs(block, &x, 1, &y, 1));
  const float* results = allocate(&y);
  require(braze_run(block, &x, 1, &y, 1));

  double sum = 0;
  for (size_t i = 0; i < count(&y); ++i) sum += results[i];
  printf("%s has shape (%" PRId64 ", %" PRId64 ", %" PRId64 ") and mean %.5f\n", y.name, y.shape[0],
         y.shape[1], y.shape[2], sum / (double)count(&y));
  free(x.data);
  free(y.data);
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: run_block block.so\n");
    return 2;
  }
  braze_executable* block;
  require(braze_load(argv[1], &block));
  run_on_ones(block, 1, 7);
  run_on_ones(block, 4, 100);
  braze_free(block);
  return 0;
}
