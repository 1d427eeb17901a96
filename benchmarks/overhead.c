// Runs y = x + x on a few elements, and prints the seconds that a run takes in each batch.

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "braze/runtime.h"

static void require(braze_status status) {
  if (status == BRAZE_OK) return;
  fprintf(stderr, "%s\n", braze_last_error());
  exit(1);
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

int main(int argc, char** argv) {
  if (argc != 4) {
    fprintf(stderr, "usage: overhead add.so BATCHES RUNS\n");
    return 2;
  }
  const long batches = strtol(argv[2], NULL, 10), runs = strtol(argv[3], NULL, 10);
  braze_executable* add;
  require(braze_load(argv[1], &add));

  float values[4] = {0, 1, 2, 3}, sums[4] = {0};
  const braze_tensor x = {"x", BRAZE_FLOAT32, 1, {4}, values};
  braze_tensor y;
  require(braze_infer_outputs(add, &x, 1, &y, 1));
  y.data = sums;

  for (long batch = 0; batch < batches; ++batch) {
    const double start = now();
    for (long run = 0; run < runs; ++run) require(braze_run(add, &x, 1, &y, 1));
    printf("%g\n", (now() - start) / (double)runs);
  }
  braze_free(add);

  for (int i = 0; i < 4; ++i) {
    if (sums[i] == 2 * values[i]) continue;
    fprintf(stderr, "element %d is %g, not %g\n", i, sums[i], 2 * values[i]);
    return 1;
  }
  return 0;
}
