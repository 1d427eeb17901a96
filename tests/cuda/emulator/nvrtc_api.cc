// The NVRTC shim: checks programs with the real compiler, and passes their source to the driver.

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "failure.h"
#include "image.h"
#include "real_nvrtc.h"

struct _nvrtcProgram {
  std::string name;
  std::string source;
  std::string log;
  std::string ptx;
  std::string cubin;
};

namespace braze::emulator {
namespace {

constexpr int kAlwaysChecked[] = {80, 90};

bool names_architecture(std::string_view option) {
  return option.starts_with("-arch=") || option.starts_with("--gpu-architecture=");
}

bool skips_real_nvrtc() {
  const char* value = std::getenv("BRAZE_EMULATOR_SKIP_NVRTC");
  return value && std::string_view(value) == "1";
}

nvrtcResult compile(_nvrtcProgram& program, std::vector<std::string> options) {
  program.log = program.ptx = program.cubin = "";
  const auto target = std::ranges::find_if(options, names_architecture);
  if (target == options.end()) {
    program.log = "the emulator needs an option such as --gpu-architecture=sm_90";
    return NVRTC_ERROR_INVALID_OPTION;
  }
  const bool wants_cubin = target->find("=sm_") != std::string::npos;
  const int architecture = static_cast<int>(
      std::strtol(target->c_str() + (target->rfind('_') + 1), nullptr, /*base=*/10));

  NvrtcOutput output;
  if (!skips_real_nvrtc()) {
    output = compile_with_real_nvrtc(program.name, program.source, options);
    for (const int other : kAlwaysChecked) {
      if (output.result != NVRTC_SUCCESS || (wants_cubin && other == architecture)) continue;
      *target = fmt::format("--gpu-architecture=sm_{}", other);
      NvrtcOutput check = compile_with_real_nvrtc(program.name, program.source, options);
      if (check.result != NVRTC_SUCCESS) output = std::move(check);
    }
  }
  program.log = output.log;
  if (output.result != NVRTC_SUCCESS) return output.result;
  program.ptx = Image{true, architecture, program.source}.encode() + output.ptx;
  if (wants_cubin)
    program.cubin = Image{false, architecture, program.source}.encode() + output.cubin;
  return NVRTC_SUCCESS;
}

using OutputField = std::string _nvrtcProgram::*;

/// The size of the log or the PTX includes a final NUL, and that of a cubin does not.
size_t size_of(nvrtcProgram program, OutputField field) {
  return (program->*field).size() + (field == &_nvrtcProgram::cubin ? 0 : 1);
}

nvrtcResult get_size(nvrtcProgram program, OutputField field, size_t* size) {
  if (!program) return NVRTC_ERROR_INVALID_PROGRAM;
  if (!size) return NVRTC_ERROR_INVALID_INPUT;
  *size = size_of(program, field);
  return NVRTC_SUCCESS;
}

nvrtcResult get_bytes(nvrtcProgram program, OutputField field, char* bytes) {
  if (!program) return NVRTC_ERROR_INVALID_PROGRAM;
  if (!bytes) return NVRTC_ERROR_INVALID_INPUT;
  std::memcpy(bytes, (program->*field).c_str(), size_of(program, field));
  return NVRTC_SUCCESS;
}

}  // namespace
}  // namespace braze::emulator

using namespace braze::emulator;

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* name,
                               int header_count, const char* const*, const char* const*) {
  if (!program) return NVRTC_ERROR_INVALID_PROGRAM;
  if (!source || header_count != 0) return NVRTC_ERROR_INVALID_INPUT;
  *program = new _nvrtcProgram{name ? name : "default_program", source, "", "", ""};
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  if (!program || !*program) return NVRTC_ERROR_INVALID_PROGRAM;
  delete std::exchange(*program, nullptr);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  if (!program) return NVRTC_ERROR_INVALID_PROGRAM;
  try {
    return compile(*program, {options, options + count});
  } catch (const Failure& failure) {
    program->log = failure.message;
  } catch (const std::exception& error) {
    program->log = error.what();
  }
  return NVRTC_ERROR_INTERNAL_ERROR;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  return get_size(program, &_nvrtcProgram::log, size);
}
nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  return get_bytes(program, &_nvrtcProgram::log, log);
}
nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t* size) {
  return get_size(program, &_nvrtcProgram::ptx, size);
}
nvrtcResult nvrtcGetPTX(nvrtcProgram program, char* ptx) {
  return get_bytes(program, &_nvrtcProgram::ptx, ptx);
}
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  return get_size(program, &_nvrtcProgram::cubin, size);
}
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) {
  return get_bytes(program, &_nvrtcProgram::cubin, cubin);
}

nvrtcResult nvrtcVersion(int* major, int* minor) { return REAL_NVRTC(nvrtcVersion)(major, minor); }
nvrtcResult nvrtcGetNumSupportedArchs(int* count) {
  return REAL_NVRTC(nvrtcGetNumSupportedArchs)(count);
}
nvrtcResult nvrtcGetSupportedArchs(int* architectures) {
  return REAL_NVRTC(nvrtcGetSupportedArchs)(architectures);
}
const char* nvrtcGetErrorString(nvrtcResult result) {
  return REAL_NVRTC(nvrtcGetErrorString)(result);
}
