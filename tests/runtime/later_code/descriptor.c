/* Stands in for the code of a later compiler, which uses more of the format than the runtime has.
 */

#include "runtime/descriptor.h"

const braze_descriptor later_descriptor __asm__(BRAZE_DESCRIPTOR_SYMBOL) = {
    .size = sizeof(braze_descriptor),
    .target = "x86-64-v2",
    .features = "",
    .needs = "strides,aliases"};
