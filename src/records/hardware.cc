#include "records/hardware.h"

#include <fmt/format.h>

#include <array>
#include <fstream>
#include <map>

#include "runtime/cuda/driver.h"
#include "runtime/failure.h"

namespace braze {
namespace {

/// Includes the family and model numbers, as a virtual machine may give many processors one name.
std::string processor_model() {
  std::map<std::string, std::string> fields;
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line) && !line.empty();) {
    const size_t colon = line.find(": ");
    if (colon != std::string::npos)
      fields[line.substr(0, line.find('\t'))] = line.substr(colon + 2);
  }
  return fmt::format("{} (family {}, model {})", fields["model name"], fields["cpu family"],
                     fields["model"]);
}

std::string card_model() {
  using namespace runtime::cuda;
  try {
    std::array<char, 256> name = {};
    driver().get_device_name(name.data(), name.size(), find_device(0));
    return name.data();
  } catch (const runtime::Failure&) {
    return "";
  }
}

}  // namespace

std::string target_key(const Target& target) {
  return target.tuning == "native" ? "native" : target.name;
}

Hardware local_hardware(const Target& target, int threads) {
  if (target.is_gpu()) return {target_key(target), card_model(), 0};
  return {target_key(target), processor_model(), threads};
}

}  // namespace braze
