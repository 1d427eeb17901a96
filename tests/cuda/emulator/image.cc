#include "image.h"

#include <charconv>
#include <cstring>
#include <string_view>

#include "failure.h"

namespace braze::emulator {
namespace {

constexpr std::string_view kCubin = "// emulated cubin for sm_";
constexpr std::string_view kPtx = "// emulated PTX for sm_";

}  // namespace

std::string Image::encode() const {
  std::string line = fmt::format("{}{} ", is_ptx ? kPtx : kCubin, architecture);
  for (const unsigned char byte : source) {
    line += "0123456789ABCDEF"[byte / 16];
    line += "0123456789ABCDEF"[byte % 16];
  }
  return line + '\n';
}

Image Image::decode(const char* bytes) {
  const std::string_view line(bytes, std::strcspn(bytes, "\n"));
  Image image = {.is_ptx = line.starts_with(kPtx), .architecture = 0, .source = {}};
  require(image.is_ptx || line.starts_with(kCubin), CUDA_ERROR_INVALID_IMAGE,
          "the image did not come from the emulator's NVRTC");

  const char* const end = bytes + line.size();
  const char* next = bytes + (image.is_ptx ? kPtx : kCubin).size();
  next = std::from_chars(next, end, image.architecture).ptr;
  require(*end == '\n' && (end - next) % 2 == 1, CUDA_ERROR_INVALID_IMAGE,
          "the image is cut short");
  for (++next; next != end; next += 2) {
    unsigned char byte = 0;
    require(std::from_chars(next, next + 2, byte, 16).ptr == next + 2, CUDA_ERROR_INVALID_IMAGE,
            "the image is damaged");
    image.source += static_cast<char>(byte);
  }
  return image;
}

bool Image::runs_on(int card_architecture) const {
  return architecture <= card_architecture &&
         (is_ptx || architecture / 10 == card_architecture / 10);
}

}  // namespace braze::emulator
