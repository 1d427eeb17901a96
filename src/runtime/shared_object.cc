#include "runtime/shared_object.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include <string>

#include "runtime/failure.h"
#include "runtime/file.h"

namespace braze::runtime {
namespace {

void write_all(const File& file, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written =
        TEMP_FAILURE_RETRY(write(file.descriptor(), bytes.data(), bytes.size()));
    if (written < 0) fail_to("copy its code");
    bytes = bytes.subspan(written);
  }
}

// dlopen answers a path that it has seen with the object that it loaded then, and descriptor
// numbers are reused. Spelling the inode's number in redundant separators makes the path unique,
// without costing every loaded model an open descriptor.
std::string unique_path(const File& file) {
  std::string path = "/proc/self/fd/";
  for (ino_t bits = file.status().st_ino; bits != 0; bits >>= 1) path += bits & 1 ? "./" : "/";
  return concat(path, file.descriptor());
}

void* open_from_memory(std::span<const std::byte> elf) {
  const File file(memfd_create("braze", MFD_CLOEXEC), "make a file in memory for its code");
  write_all(file, elf);
  void* handle = dlopen(unique_path(file).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) fail(BRAZE_BAD_ARTIFACT, "cannot load its code: ", dlerror());
  return handle;
}

}  // namespace

SharedObject::SharedObject(std::span<const std::byte> elf) : handle_(open_from_memory(elf)) {}

SharedObject::~SharedObject() { dlclose(handle_); }

const void* SharedObject::symbol(const char* name) const {
  const void* address = dlsym(handle_, name);
  if (address == nullptr) fail(BRAZE_BAD_ARTIFACT, "its code does not export ", name);
  return address;
}

}  // namespace braze::runtime
