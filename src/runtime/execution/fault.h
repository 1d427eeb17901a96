#pragma once

// Turns a kernel's record of a bad index or a zero divisor into a Failure.

#include "runtime/descriptor.h"
#include "runtime/failure.h"

namespace braze::runtime {

[[noreturn]] inline void report_fault(const braze_fault& fault,
                                      const braze_descriptor& descriptor) {
  const char* site = descriptor.sites[fault.site];
  if (fault.code == BRAZE_FAULT_DIVISOR) fail(BRAZE_FAULT, site, ": integer division by zero");
  fail(BRAZE_FAULT, site, ": index ", fault.value, " is out of range for an axis of size ",
       fault.limit);
}

}  // namespace braze::runtime
