// guest/main.c describes the messages.

#include "qemu/guest.h"

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <stdexcept>

namespace braze::test {
namespace {

void require(bool condition, const char* otherwise) {
  if (!condition) throw std::runtime_error(otherwise);
}

std::vector<std::string> command_for(const Machine& machine, const std::string& artifact) {
  const bool is_arm = machine.family == CpuFamily::Arm;
  return {is_arm ? BRAZE_QEMU_AARCH64 : BRAZE_QEMU_X86,
          "-L",
          is_arm ? BRAZE_AARCH64_ROOT : "",
          "-cpu",
          machine.cpu,
          "-p",
          std::to_string(machine.page_bytes),
          is_arm ? BRAZE_AARCH64_GUEST : BRAZE_X86_GUEST,
          artifact,
          std::to_string(machine.threads),
          machine.rounds_upward ? "upward" : "nearest"};
}

}  // namespace

Guest::Saved::Saved(const Artifact& artifact)
    : path(fmt::format("{}braze-{}-{}.so", testing::TempDir(), getpid(), fmt::ptr(this))) {
  save(artifact, path);
}

Guest::Saved::~Saved() { unlink(path.c_str()); }

Guest::Process::Process(std::vector<std::string> command) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  std::array<int, 2> ends{};
  require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0, "no socket");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO})
    posix_spawn_file_actions_adddup2(&actions, ends[1], stream);
  const int error = posix_spawn(&id, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  socket = ends[0];
  if (error != 0) close(socket);
  require(error == 0, "cannot start qemu");
}

Guest::Process::~Process() {
  close(socket);
  int status = 0;
  waitpid(id, &status, 0);
  EXPECT_TRUE(WIFEXITED(status)) << "the guest died of signal " << WTERMSIG(status);
}

Guest::Guest(const Artifact& artifact, const Machine& machine)
    : file_(artifact), process_(command_for(machine, file_.path)) {
  throw_if_refused();
  target_ = receive_text();
}

Executable::Outputs Guest::run(const NamedTensors& inputs) const {
  send_count(inputs.size());
  for (const auto& [name, tensor] : inputs) {
    const braze_tensor header = Executable::view(name, tensor);
    send(&header, sizeof header);
    send_count(name.size());
    send(name.data(), name.size());
    send(tensor.bytes().data(), tensor.bytes().size());
  }
  throw_if_refused();
  Executable::Outputs outputs(receive_count());
  for (auto& [name, tensor] : outputs) {
    braze_tensor header;
    receive(&header, sizeof header);
    name = receive_text();
    tensor = Tensor(static_cast<DType>(header.dtype), {header.shape, header.shape + header.rank});
    receive(tensor.bytes().data(), tensor.bytes().size());
  }
  return outputs;
}

int Guest::thread_count() const {
  return static_cast<int>(std::ranges::distance(
      std::filesystem::directory_iterator(fmt::format("/proc/{}/task", process_.id))));
}

void Guest::send(const void* data, size_t bytes) const {
  if (bytes == 0) return;
  require(::send(process_.socket, data, bytes, MSG_NOSIGNAL) == static_cast<ssize_t>(bytes),
          "the guest has ended");
}

void Guest::receive(void* data, size_t bytes) const {
  if (bytes == 0) return;
  require(recv(process_.socket, data, bytes, MSG_WAITALL) == static_cast<ssize_t>(bytes),
          "the guest has ended");
}

size_t Guest::receive_count() const {
  size_t count = 0;
  receive(&count, sizeof count);
  return count;
}

std::string Guest::receive_text() const {
  std::string text(receive_count(), '\0');
  receive(text.data(), text.size());
  return text;
}

void Guest::throw_if_refused() const {
  if (const std::string error = receive_text(); !error.empty()) throw Error(error);
}

}  // namespace braze::test
