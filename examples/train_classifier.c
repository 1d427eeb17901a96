/* Trains a network from C, with only libbraze_rt. It learns which of three rings a point is in.
 *
 *   python make_training_step.py
 *   train_classifier step.so
 *
 * The step takes the state, then points, labels and a rate. It gives the next state, in the same
 * order, then the loss and the accuracy. */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "braze/runtime.h"

enum { kMaxTensors = 32, kSteps = 1000, kBatch = 128, kTestBatch = 10000 };

typedef struct trainer {
  braze_executable* step;
  size_t state_count;
  braze_tensor inputs[kMaxTensors];
  braze_tensor outputs[kMaxTensors];
} trainer;

static void require(braze_status status) {
  if (status == BRAZE_OK) return;
  fprintf(stderr, "%s\n", braze_last_error());
  exit(1);
}

/* Uniform between -1 and 1. */
static float random_float(void) {
  static uint64_t seed = 1;
  seed = seed * 6364136223846793005U + 1442695040888963407U;
  return (float)(seed >> 40) / (float)(1 << 23) - 1;
}

/* Zeros of the declared shape, with room for the largest batch. */
static braze_tensor allocate(const braze_tensor_spec* spec) {
  braze_tensor tensor = {.name = spec->name, .dtype = spec->dtype, .rank = spec->rank};
  for (int axis = 0; axis < spec->rank; ++axis) {
    tensor.shape[axis] = spec->shape[axis] < 0 ? kTestBatch : spec->shape[axis];
  }
  tensor.data = calloc(1, braze_tensor_bytes(&tensor));
  if (!tensor.data) abort();
  return tensor;
}

static void start(trainer* self, const char* path) {
  require(braze_load(path, &self->step));
  const braze_signature* signature = braze_get_signature(self->step);
  const size_t count = signature->input_count;
  if (count < 3 || count > kMaxTensors || signature->output_count != count - 1) {
    fprintf(stderr, "%s is not what make_training_step.py writes\n", path);
    exit(1);
  }
  self->state_count = count - 3;
  for (size_t i = 0; i < count; ++i) self->inputs[i] = allocate(&signature->inputs[i]);
  for (size_t i = 0; i < count - 1; ++i) self->outputs[i] = allocate(&signature->outputs[i]);

  const char prefix[] = "state.weights.";
  for (size_t i = 0; i < self->state_count; ++i) {
    const braze_tensor* tensor = &self->inputs[i];
    if (strncmp(tensor->name, prefix, strlen(prefix)) != 0) continue;
    float* weights = tensor->data;
    for (size_t j = 0; j < braze_tensor_bytes(tensor) / sizeof(float); ++j) {
      weights[j] = 0.4F * random_float();
    }
  }
}

/* Takes one step on new points, and gives the loss and the accuracy from before its update. */
static void train(trainer* self, int64_t batch, float rate, float* loss, float* accuracy) {
  const size_t count = self->state_count;
  braze_tensor* points = &self->inputs[count];
  braze_tensor* labels = &self->inputs[count + 1];
  points->shape[0] = labels->shape[0] = batch;
  for (int64_t i = 0; i < batch; ++i) {
    float* point = (float*)points->data + 2 * i;
    point[0] = random_float();
    point[1] = random_float();
    const float square = point[0] * point[0] + point[1] * point[1];
    ((int64_t*)labels->data)[i] = (square > 0.4F) + (square > 0.8F);
  }
  *(float*)self->inputs[count + 2].data = rate;

  require(braze_run(self->step, self->inputs, count + 3, self->outputs, count + 2));
  *loss = *(const float*)self->outputs[count].data;
  *accuracy = *(const float*)self->outputs[count + 1].data;

  /* An output may not overlap an input, so the state goes back and forth between two buffers. */
  for (size_t i = 0; i < count; ++i) {
    void* next = self->outputs[i].data;
    self->outputs[i].data = self->inputs[i].data;
    self->inputs[i].data = next;
  }
}

static void finish(trainer* self) {
  for (size_t i = 0; i < self->state_count + 3; ++i) free(self->inputs[i].data);
  for (size_t i = 0; i < self->state_count + 2; ++i) free(self->outputs[i].data);
  braze_free(self->step);
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: train_classifier step.so\n");
    return 2;
  }
  trainer self;
  start(&self, argv[1]);
  float loss;
  float accuracy;
  for (int i = 0; i < kSteps; ++i) {
    train(&self, kBatch, 0.02F * (float)(kSteps - i) / kSteps, &loss, &accuracy);
    if (i % 100 == 0) printf("step %d: loss %.4f\n", i, loss);
  }
  /* The same artifact takes any batch size. */
  train(&self, kTestBatch, 0, &loss, &accuracy);
  printf("on %d new points: loss %.4f, accuracy %.4f\n", kTestBatch, loss, accuracy);
  finish(&self);
  return 0;
}
