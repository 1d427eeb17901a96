/* Stands in for a later compiler's code, which needs capabilities that this runtime lacks. */

#include "runtime/descriptor.h"

const braze_descriptor later_descriptor __asm__(BRAZE_DESCRIPTOR_SYMBOL) = {
    .size = sizeof(braze_descriptor),
    .target = "x86-64-v2",
    .features = "",
    .needs = "strides,aliases"};
