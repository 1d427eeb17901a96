#include <lld/Common/Driver.h>
#include <llvm/Support/Signals.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <system_error>
#include <vector>

#include "codegen/codegen.h"
#include "ir/diagnostics.h"

LLD_HAS_DRIVER(elf)

namespace braze {
namespace {

/// lld reads and writes only files.
class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::error_code unset;
    const std::filesystem::path parent = std::filesystem::temp_directory_path(unset);
    path_ = (unset ? "/tmp" : parent) / "braze-XXXXXX";
    if (!mkdtemp(path_.data())) {
      refuse("cannot make {} for linking: {}", path_, std::generic_category().message(errno));
    }
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] std::string file(const char* name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

/// lld takes over the process's signals, to remove its unfinished output. This gives them back. It
/// also lends the thread a stack for signals, since lld would make one and leave it there for good.
class SignalsOnLoan {
 public:
  SignalsOnLoan() {
    const stack_t lent = {.ss_sp = memory_.data(), .ss_flags = 0, .ss_size = memory_.size()};
    is_lent_ = sigaltstack(&lent, &own_) == 0;
  }
  SignalsOnLoan(const SignalsOnLoan&) = delete;
  SignalsOnLoan& operator=(const SignalsOnLoan&) = delete;
  ~SignalsOnLoan() {
    llvm::sys::unregisterHandlers();
    if (is_lent_) sigaltstack(&own_, nullptr);
  }

 private:
  /// Twice the margin that LLVM asks for.
  std::vector<char> memory_ = std::vector<char>(MINSIGSTKSZ + (128 << 10));
  stack_t own_ = {};
  bool is_lent_ = false;
};

}  // namespace

std::string link_shared_object(const std::string& object) {
  const TemporaryFolder folder;
  const std::string input = folder.file("code.o");
  const std::string output = folder.file("code.so");
  if (!(std::ofstream(input, std::ios::binary) << object << std::flush))
    refuse("{}: cannot write", input);

  std::string messages;
  llvm::raw_string_ostream stream(messages);
  static std::mutex lld_is_not_reentrant;
  const std::scoped_lock lock(lld_is_not_reentrant);
  const SignalsOnLoan signals;
  const lld::Result result = lld::lldMain(
      {"ld.lld", "-shared", "--no-undefined", "--threads=1", input.c_str(), "-o", output.c_str()},
      stream, stream, {{lld::Gnu, &lld::elf::link}});
  if (result.retCode != 0) refuse("linking failed: {}", messages);
  std::ifstream library(output, std::ios::binary);
  return {std::istreambuf_iterator<char>(library), {}};
}

}  // namespace braze
