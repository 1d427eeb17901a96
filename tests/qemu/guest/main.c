/* Runs a model under qemu, for tests that talk to it over standard input and output.
 *
 *   guest ARTIFACT THREADS nearest|upward
 *
 * The last argument is the rounding mode of every run after the first.
 *
 * The guest writes the error from loading, and the target. Then, for each list of inputs read, it
 * writes the run's error and the outputs. An error is a text, and nothing follows one that is not
 * empty. A text is its length in 8 bytes and its characters; a tensor is a braze_tensor, whose
 * pointers mean nothing, then its name and its elements; a list starts with its length. */

#include <fenv.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "braze/runtime.h"

static void* allocate(size_t bytes) {
  void* memory = calloc(bytes + 1, 1);
  if (!memory) abort();
  return memory;
}

static void receive(void* data, size_t bytes) {
  if (fread(data, 1, bytes, stdin) != bytes) abort();
}

static void* receive_new(size_t bytes) {
  void* data = allocate(bytes);
  receive(data, bytes);
  return data;
}

static braze_tensor receive_tensor(void) {
  braze_tensor tensor;
  size_t name_length;
  receive(&tensor, sizeof tensor);
  receive(&name_length, sizeof name_length);
  tensor.name = receive_new(name_length);
  tensor.data = receive_new(braze_tensor_bytes(&tensor));
  return tensor;
}

static void send(const void* data, size_t bytes) {
  if (fwrite(data, 1, bytes, stdout) != bytes) abort();
}

static void send_text(const char* text) {
  const size_t length = strlen(text);
  send(&length, sizeof length);
  send(text, length);
}

static bool send_error(braze_status status) {
  send_text(status == BRAZE_OK ? "" : braze_last_error());
  return status != BRAZE_OK;
}

static void* allocate_output(void* outputs, size_t position, const braze_tensor* tensor) {
  braze_tensor* output = (braze_tensor*)outputs + position;
  free(output->data);
  *output = *tensor;
  return output->data = allocate(braze_tensor_bytes(tensor));
}

static void run(const braze_executable* model, const braze_tensor* inputs, size_t input_count) {
  const size_t count = braze_get_signature(model)->output_count;
  braze_tensor* outputs = allocate(count * sizeof *outputs);
  braze_status status = braze_infer_outputs(model, inputs, input_count, outputs, count);
  if (status == BRAZE_OK) {
    for (size_t i = 0; i < count; ++i) outputs[i].data = allocate(braze_tensor_bytes(&outputs[i]));
    const braze_run_options options = {
        .flags = BRAZE_RUN_ALLOCATES, .context = outputs, .allocate = allocate_output};
    status = braze_run_with(model, &options, inputs, input_count, outputs, count);
  }
  if (!send_error(status)) {
    send(&count, sizeof count);
    for (size_t i = 0; i < count; ++i) {
      send(&outputs[i], sizeof outputs[i]);
      send_text(outputs[i].name);
      send(outputs[i].data, braze_tensor_bytes(&outputs[i]));
    }
  }
  for (size_t i = 0; i < count; ++i) free(outputs[i].data);
  free(outputs);
}

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  braze_set_num_threads((int)strtol(argv[2], NULL, 10));
  braze_executable* model;
  if (send_error(braze_load(argv[1], &model))) return 1;
  send_text(braze_get_signature(model)->target);

  const int rounding = strcmp(argv[3], "upward") == 0 ? FE_UPWARD : FE_TONEAREST;
  for (size_t count; fflush(stdout) == 0 && fread(&count, sizeof count, 1, stdin) == 1;) {
    braze_tensor* inputs = allocate(count * sizeof *inputs);
    for (size_t i = 0; i < count; ++i) inputs[i] = receive_tensor();
    run(model, inputs, count);
    /* Set after the first run, so that the helper threads start in the default mode. */
    fesetround(rounding);
    for (size_t i = 0; i < count; ++i) {
      free((void*)inputs[i].name);
      free(inputs[i].data);
    }
    free(inputs);
  }
  braze_free(model);
  return 0;
}
