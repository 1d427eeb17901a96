// lld reads and writes only what has a path. These paths lead to memory and to a pipe, so a link
// needs no room on a disk, and a process that is killed leaves nothing there.

#include <fcntl.h>
#include <lld/Common/Driver.h>
#include <llvm/Object/ArchiveWriter.h>
#include <llvm/Support/raw_ostream.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include <array>
#include <cerrno>
#include <future>
#include <mutex>
#include <system_error>

#include "codegen/codegen.h"
#include "ir/diagnostics.h"
#include "support/file_descriptor.h"

LLD_HAS_DRIVER(elf)

namespace braze {
namespace {

void require(bool succeeded, const char* thing) {
  if (!succeeded)
    refuse("cannot make {} for linking: {}", thing, std::generic_category().message(errno));
}

/// Reads `pipe` until `is_done` is signalled. Waiting for the pipe's end would not do, because a
/// process that is forked meanwhile keeps it open.
std::string collect(const FileDescriptor& pipe, const FileDescriptor& is_done) {
  std::string bytes;
  std::array<char, 1 << 16> chunk;
  while (true) {
    std::array<pollfd, 2> events = {{{is_done.number(), POLLIN, 0}, {pipe.number(), POLLIN, 0}}};
    if (poll(events.data(), events.size(), -1) < 0) continue;
    if (events[1].revents == 0) return bytes;
    const ssize_t count = read(pipe.number(), chunk.data(), chunk.size());
    if (count > 0) bytes.append(chunk.data(), count);
  }
}

/// One file for all the objects, since a process may have few open files to spare.
std::unique_ptr<llvm::MemoryBuffer> archive_of(std::span<const std::string> objects) {
  std::vector<llvm::NewArchiveMember> members;
  members.reserve(objects.size());
  for (const std::string& object : objects)
    members.emplace_back(llvm::MemoryBufferRef(object, "o"));
  return llvm::cantFail(llvm::writeArchiveToBuffer(members, llvm::SymtabWritingMode::NoSymtab,
                                                   llvm::object::Archive::K_GNU, true, false));
}

}  // namespace

std::string link_shared_object(std::span<const std::string> objects) {
  const std::unique_ptr<llvm::MemoryBuffer> archive = archive_of(objects);
  const std::span bytes(archive->getBufferStart(), archive->getBufferSize());
  const FileDescriptor input(memfd_create("braze-object", MFD_CLOEXEC));
  require(input && input.write(std::as_bytes(bytes)), "a file in memory");
  // The output goes to a pipe. Given a regular file, even one in memory, lld would make a temporary
  // file beside it.
  std::array<int, 2> ends = {};
  require(pipe2(ends.data(), O_CLOEXEC) == 0, "a pipe");
  const FileDescriptor reading(ends[0]);
  const FileDescriptor writing(ends[1]);
  const FileDescriptor is_done(eventfd(0, EFD_CLOEXEC));
  require(static_cast<bool>(is_done), "an event");
  const std::string from = input.path();
  const std::string to = writing.path();

  std::string messages;
  llvm::raw_string_ostream stream(messages);
  static std::mutex lld_is_not_reentrant;
  const std::scoped_lock lock(lld_is_not_reentrant);
  auto library = std::async(std::launch::async, collect, std::cref(reading), std::cref(is_done));
  const lld::Result result = lld::lldMain({"ld.lld", "-shared", "--no-undefined", "--threads=1",
                                           "--whole-archive", from.c_str(), "-o", to.c_str()},
                                          stream, stream, {{lld::Gnu, &lld::elf::link}});
  eventfd_write(is_done.number(), 1);
  if (result.retCode != 0) refuse("linking failed: {}", messages);
  return library.get();
}

}  // namespace braze
