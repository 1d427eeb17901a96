#include "runtime/cuda/driver.h"

#include "runtime/failure.h"

namespace braze::runtime::cuda {
namespace {

Library open_driver() {
  const char* chosen = setting("BRAZE_CUDA_DRIVER");
  const char* file = chosen != nullptr ? chosen : "libcuda.so.1";
  if (const auto library = Library::open(file)) return *library;
  fail(BRAZE_DEVICE_ERROR, "no CUDA driver: cannot load ", file,
       chosen != nullptr ? ", which BRAZE_CUDA_DRIVER names" : "");
}

}  // namespace

void* find_driver_function(const Library& library, const char* name) {
  if (void* function = library.symbol(name)) return function;
  fail(BRAZE_DEVICE_ERROR, "the CUDA driver is too old: it lacks ", name,
       ", and braze needs one for CUDA 12.0 or later");
}

std::string describe(Result result) {
  const char* name = nullptr;
  const char* meaning = nullptr;
  if (driver().get_error_name.attempt(result, &name) != Result::Success ||
      driver().get_error_string.attempt(result, &meaning) != Result::Success) {
    return concat("error ", static_cast<int>(result));
  }
  return concat(name, ": ", meaning);
}

void fail_driver_call(const char* function, Result result) {
  fail(result == Result::OutOfMemory ? BRAZE_OUT_OF_MEMORY : BRAZE_DEVICE_ERROR, function,
       " failed with ", describe(result));
}

const Driver& driver() {
  static const Driver instance{open_driver()};
  return instance;
}

int find_device(int ordinal) {
  int count = 0;
  const Result started = driver().init.attempt(0);
  if (started == Result::StubLibrary) {
    fail(BRAZE_DEVICE_ERROR, "no CUDA driver: the library that was found is the toolkit's stub");
  }
  if (started != Result::NoDevice) {
    driver().init.check(started);
    driver().count_devices(&count);
  }
  if (count == 0) fail(BRAZE_DEVICE_ERROR, "no CUDA card: the driver sees none");
  if (ordinal < 0 || ordinal >= count) {
    fail(BRAZE_DEVICE_ERROR, "no CUDA card ", ordinal, ": the driver sees ", count,
         ", numbered from 0");
  }
  int device = 0;
  driver().get_device(&device, ordinal);
  return device;
}

int architecture_of(int device) {
  int major = 0;
  int minor = 0;
  driver().get_device_attribute(&major, kAttributeCapabilityMajor, device);
  driver().get_device_attribute(&minor, kAttributeCapabilityMinor, device);
  return 10 * major + minor;
}

}  // namespace braze::runtime::cuda
