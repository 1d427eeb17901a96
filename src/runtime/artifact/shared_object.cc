#include "runtime/artifact/shared_object.h"

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <string>

#include "runtime/artifact/file.h"
#include "runtime/failure.h"
#include "runtime/host.h"

namespace braze::runtime {
namespace {

std::string machine_name(int machine) {
  if (machine == EM_X86_64) return "x86-64";
  if (machine == EM_AARCH64) return "aarch64";
  return concat("ELF machine ", machine);
}

// Checked here because dlopen reports code for another CPU family as a file that does not exist.
void require_own_machine(std::span<const std::byte> elf) {
  Elf64_Ehdr header;
  if (elf.size() < sizeof header) fail(BRAZE_BAD_ARTIFACT, "damaged: its code has no ELF header");
  std::memcpy(&header, elf.data(), sizeof header);
  if (header.e_machine != elf_machine()) {
    fail(BRAZE_BAD_ARTIFACT, "compiled for ", machine_name(header.e_machine), ", but this CPU is ",
         machine_name(elf_machine()));
  }
}

void write_all(const File& file, std::span<const std::byte> bytes) {
  if (!file.write(bytes)) fail_to("copy its code");
}

// Given a path that is already loaded, dlopen returns the old object, and /proc/self/fd/N repeats
// because descriptor numbers are reused. So the bits of the inode's number are spelt into the path
// as redundant "./" and "/". Keeping the file open would also work, but costs a descriptor a model.
std::string unique_path(const File& file) {
  std::string path = "/proc/self/fd/";
  for (ino_t bits = file.status().st_ino; bits != 0; bits >>= 1) path += bits & 1 ? "./" : "/";
  return concat(path, file.number());
}

void* open_library(const std::string& path) {
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) fail(BRAZE_BAD_ARTIFACT, "cannot load its code: ", dlerror());
  return handle;
}

// A profiler reads symbols after the process has ended, so it needs a file that stays.
void* open_from_folder(std::span<const std::byte> elf, const std::string& folder) {
  constexpr std::string_view kSuffix = ".so";
  std::string path = concat(folder, "/braze-XXXXXX", kSuffix);
  const File file(mkostemps(path.data(), kSuffix.size(), O_CLOEXEC),
                  "make a file for its code in BRAZE_CODE_DIR");
  write_all(file, elf);
  return open_library(path);
}

void* open_from_memory(std::span<const std::byte> elf) {
  require_own_machine(elf);
  const char* folder = secure_getenv("BRAZE_CODE_DIR");
  if (folder != nullptr && *folder != '\0') return open_from_folder(elf, folder);
  const File file(memfd_create("braze", MFD_CLOEXEC), "make a file in memory for its code");
  write_all(file, elf);
  return open_library(unique_path(file));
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
